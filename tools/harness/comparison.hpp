// Every tolerance is derived from three rules:
//
//   a sum is within 64 epsilons of the sum of its terms' magnitudes;
//   a product of n factors is within n epsilons;
//   selections, indices, integer arithmetic and quantized bytes are exact.
#pragma once

#include "tools/harness/comparator.hpp"
#include "tools/harness/problem.hpp"

#include <string>

namespace kernels::tools {

inline constexpr double sum_epsilons = 64;
/// For the few roundings of a short formula.
inline constexpr double formula_epsilons = 4;

/// A problem's tensors: as given, as computed, and as the reference computed them.
struct Comparison {
  const Tensors& inputs;
  const Tensors& actual;
  Tensors expected;

  Comparator comparator(const std::string& name) const {
    return {name, actual.at(name), expected.at(name)};
  }

  /// `bound(position, offset)`. A tensor that the problem lacks passes.
  template <class Bound>
  Verdict within(const std::string& name, const Bound& bound) const {
    if (!expected.contains(name)) return {};
    Comparator output = comparator(name);
    expected.at(name).elements().for_all(
        [&](int64_t position, const auto& at) { output.examine(at[0], bound(position, at[0])); });
    return output.verdict();
  }

  Verdict exact(const std::string& name) const {
    return expected.contains(name) ? compare_bytes(name, actual.at(name), expected.at(name))
                                   : Verdict{};
  }
};

// In check_batchnorm.cpp.
Verdict compare_outputs(const Call<BatchnormInferenceDescriptor>& call,
                        const Comparison& comparison);
Verdict compare_outputs(const Call<BatchnormTrainingDescriptor>& call,
                        const Comparison& comparison);
Verdict compare_outputs(const Call<BatchnormBackwardDescriptor>& call,
                        const Comparison& comparison);
Verdict compare_outputs(const Call<BatchnormStatisticsDescriptor>& call,
                        const Comparison& comparison);
Verdict compare_outputs(const Call<BatchnormMergeDescriptor>& call, const Comparison& comparison);
Verdict compare_outputs(const Call<BatchnormGradientSumsDescriptor>& call,
                        const Comparison& comparison);

// In check_quantization.cpp.
Verdict compare_outputs(const Call<QuantizeDescriptor>& call, const Comparison& comparison);
Verdict compare_outputs(const Call<DequantizeDescriptor>& call, const Comparison& comparison);

}  // namespace kernels::tools
