// Holds a problem's outputs to the rules in comparison.hpp.
#include "tools/harness/check.hpp"

#include "src/reduce/modes.hpp"
#include "tools/harness/comparison.hpp"
#include "tools/harness/visit.hpp"

#include <cmath>
#include <limits>

namespace kernels::tools {
namespace {

template <class Descriptor>
  requires requires(Descriptor d) { d.indices; }
Verdict compare_outputs(const Call<Descriptor>& call, const Comparison& comparison) {
  const Descriptor& d = call.descriptor();
  Verdict verdict = comparison.exact("indices");
  if (d.indices_only) return verdict;

  Tensor magnitudes;
  const bool cancels = d.mode == ReduceMode::add || d.mode == ReduceMode::avg;
  if (cancels) {
    Descriptor norm = d;
    norm.mode = ReduceMode::norm1;
    magnitudes = std::move(
        Problem(norm, {}, {.logged = false}).precise_reference(comparison.inputs).at("y"));
  }

  const bool is_f64 = d.compute_type == DataType::f64;
  const double epsilon =
      is_f64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
  const double least =
      is_f64 ? std::numeric_limits<double>::denorm_min() : std::numeric_limits<float>::denorm_min();
  const double alpha = call.scalars.alpha;
  const double beta = call.scalars.beta;
  verdict.include(comparison.within("y", [&](int64_t output, int64_t offset) {
    const auto reduce_size = static_cast<double>(reduce_size_of(d, output));
    const double prior = beta == 0 ? 0 : std::fabs(beta * comparison.inputs.at("y").at(offset));
    double size = std::fabs(comparison.expected.at("y").at(offset)) + prior;
    if (cancels)
      size =
          std::fabs(alpha) * magnitudes.at(offset) / (d.mode == ReduceMode::avg ? reduce_size : 1);

    double epsilons = sum_epsilons;
    if (d.mode == ReduceMode::mul || d.mode == ReduceMode::mul_no_zeros) epsilons = reduce_size;
    if (detail::selects(d.mode)) epsilons = 0;
    const double blending = alpha == 1 && beta == 0 ? 0 : formula_epsilons;
    return epsilons * (epsilon * size + least) + blending * (epsilon * (size + prior) + least);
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
