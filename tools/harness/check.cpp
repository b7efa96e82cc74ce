// Holds a problem's outputs to the rules in comparison.hpp.
#include "tools/harness/check.hpp"

#include "src/reduce/modes.hpp"
#include "tools/harness/comparison.hpp"
#include "tools/harness/visit.hpp"

#include <cmath>
#include <limits>
#include <vector>

namespace kernels::tools {
namespace {

/// The sums of magnitudes, for the same outputs.
template <class Descriptor>
Tensor norm1_of(Descriptor d, const Tensors& inputs) {
  d.mode = ReduceMode::norm1;
  d.correction = 1;
  d.mean.reset();
  return std::move(Problem(d, {}, {.logged = false}).precise_reference(inputs).at("y"));
}

template <class Descriptor>
  requires requires(Descriptor d) { d.indices; }
Verdict compare_outputs(const Call<Descriptor>& call, const Comparison& comparison) {
  const Descriptor& d = call.descriptor();
  Verdict verdict = comparison.exact("indices");
  if (d.indices_only) return verdict;

  const double alpha = call.scalars.alpha;
  const double beta = call.scalars.beta;
  const bool blends = alpha != 1 || beta != 0;
  const bool is_exact = d.compute_type == DataType::i64 || detail::selects(d.mode);
  // The precise reference is f64, which does not hold every i64.
  if (is_exact && !blends && d.y.data_type() == DataType::i64) {
    const Tensors expected = Problem(d, {}, {.logged = false}).reference(comparison.inputs);
    verdict.include(compare_bytes("y", comparison.actual.at("y"), expected.at("y")));
    return verdict;
  }

  const bool cancels = !is_exact && (d.mode == ReduceMode::add || d.mode == ReduceMode::avg);
  const Tensor magnitudes = cancels || d.mean ? norm1_of(d, comparison.inputs) : Tensor();
  const bool is_f32 = d.compute_type == DataType::f32;
  const double epsilon =
      is_f32 ? std::numeric_limits<float>::epsilon() : std::numeric_limits<double>::epsilon();
  const double least =
      is_f32 ? std::numeric_limits<float>::denorm_min() : std::numeric_limits<double>::denorm_min();
  verdict.include(comparison.within("y", [&](int64_t output, int64_t offset) {
    const auto reduce_size = static_cast<double>(reduce_size_of(d, output));
    const double prior = beta == 0 ? 0 : std::fabs(beta * comparison.inputs.at("y").at(offset));
    double size = std::fabs(comparison.expected.at("y").at(offset)) + prior;
    if (cancels)
      size =
          std::fabs(alpha) * magnitudes.at(offset) / (d.mode == ReduceMode::avg ? reduce_size : 1);
    // The relative error of its sum is the absolute error of a logarithm.
    if (d.mode == ReduceMode::logsumexp) size += std::fabs(alpha);

    double epsilons = detail::multiplies(d.mode) ? reduce_size : sum_epsilons;
    if (is_exact) epsilons = 0;
    const double blending = blends ? formula_epsilons : 0;
    return epsilons * (epsilon * size + least) + blending * (epsilon * (size + prior) + least);
  }));
  const std::vector<double> norms = d.mean ? magnitudes.values() : std::vector<double>();
  verdict.include(comparison.within("mean", [&](int64_t output, int64_t /*offset*/) {
    const auto reduce_size = static_cast<double>(reduce_size_of(d, output));
    return sum_epsilons * (epsilon * norms[output] / reduce_size + least);
  }));
  return verdict;
}

}  // namespace

Verdict check(const Problem& problem, const Tensors& inputs, const Tensors& outputs) {
  const Comparison comparison{inputs, outputs, problem.precise_reference(inputs)};
  Verdict verdict =
      with_call(problem, [&](const auto& call) { return compare_outputs(call, comparison); });
  for (const auto& [name, output] : outputs) {
    const TensorDescriptor& shape = output.descriptor;
    const int bits = bits_of(shape.data_type());
    if (bits < 8 || shape.element_count() * (bits / 8) == std::ssize(output.bytes)) continue;
    verdict.include(
        compare_gaps(name, output, inputs.contains(name) ? inputs.at(name) : Tensor(shape)));
  }
  return verdict;
}

}  // namespace kernels::tools
