// Quantized bytes are exact. With a producer, its result has a bound, and the bytes must be the
// reference's for that very result.
#include "tools/harness/comparison.hpp"
#include "tools/harness/device.hpp"

#include <cmath>
#include <limits>

namespace kernels::tools {
namespace {

constexpr PlanOptions unlogged{.logged = false};
constexpr double float_epsilon = std::numeric_limits<float>::epsilon();
constexpr double least_normal = std::numeric_limits<float>::min();

double exactly(int64_t /*position*/, int64_t /*offset*/) { return 0; }

Tensors scales_in(const Tensors& inputs) {
  Tensors scales;
  for (const char* name : {"tensor_scale", "given_scale"}) {
    if (inputs.contains(name)) scales[name] = inputs.at(name);
  }
  return scales;
}

Verdict compare_quantized(const Tensors& actual, const Tensors& expected) {
  Verdict verdict;
  for (const char* name : {"computed_tensor_scale", "scale", "y", "column_scale", "column_y"}) {
    if (expected.contains(name))
      verdict.include(compare_bytes(name, actual.at(name), expected.at(name)));
  }
  return verdict;
}

/// The exponential's error grows with its argument, and a subnormal sigmoid may be 0.
Verdict compare_silu_mul(Comparison& comparison) {
  const Tensor& x = comparison.inputs.at("x");
  const int64_t length = x.descriptor.dims().back() / 2;
  Tensor& expected = comparison.expected.at("unquantized");
  // That 0 times an infinity is NaN. Either spoils its block alike.
  expected.elements().for_all([&](int64_t /*position*/, const auto& at) {
    const double actual =
        std::isinf(expected.at(at[0])) ? comparison.actual.at("unquantized").at(at[0]) : 0;
    if (std::isnan(actual)) expected.set(at[0], actual);
  });
  return comparison.within("unquantized", [&](int64_t position, int64_t offset) {
    const int64_t in_x = position + position / length * length;
    const double gate = std::fabs(x.at(in_x));
    const double up = std::fabs(x.at(in_x + length));
    return (2 * formula_epsilons + 2 * gate) * float_epsilon * std::fabs(expected.at(offset)) +
           least_normal * (1 + gate) * (1 + up);
  });
}

struct RowSizes {
  double mean = 0;
  double mean_magnitude = 0;
  double deviation = 0;
};

RowSizes sizes_of_row(const QuantizeDescriptor& d, const Tensor& x, int64_t row) {
  const int64_t length = d.x.dims().back();
  const auto mean_of = [&](const auto& term) {
    double sum = 0;
    for (int64_t i = 0; i < length; ++i) sum += term(x.at(row * length + i));
    return sum / static_cast<double>(length);
  };
  RowSizes sizes;
  if (d.producer == Producer::layer_norm) {
    sizes.mean = mean_of([](double value) { return value; });
    sizes.mean_magnitude = mean_of([](double value) { return std::fabs(value); });
  }
  sizes.deviation =
      std::sqrt(mean_of([&](double value) { return (value - sizes.mean) * (value - sizes.mean); }) +
                d.epsilon);
  return sizes;
}

/// A sum's error, relative to the magnitudes that meet in each element.
Verdict compare_norm(const QuantizeDescriptor& d, const Comparison& comparison) {
  const Tensor& x = comparison.inputs.at("x");
  const int64_t length = d.x.dims().back();
  if (length == 0) return {};
  std::vector<RowSizes> rows(d.x.element_count() / length);
  reference::in_parallel(std::ssize(rows), reference::grain / length,
                         [&](int64_t row, int64_t end) {
                           for (; row < end; ++row) rows[row] = sizes_of_row(d, x, row);
                         });
  const auto parameter = [&](const char* name, double otherwise) {
    return comparison.inputs.contains(name) ? comparison.inputs.at(name).values()
                                            : std::vector(length, otherwise);
  };
  const std::vector<double> weight = parameter("weight", 1);
  const std::vector<double> bias = parameter("bias", 0);
  return comparison.within("unquantized", [&](int64_t position, int64_t /*offset*/) {
    const RowSizes& row = rows[position / length];
    const double factor = weight[position % length] + (d.zero_centered_weight ? 1 : 0);
    const double size = (std::fabs(x.at(position) - row.mean) + row.mean_magnitude) / row.deviation;
    return sum_epsilons * float_epsilon *
               (size * std::fabs(factor) + std::fabs(bias[position % length])) +
           least_normal;
  });
}

/// Against the reference in f32, from the rounded residual sum on. The two above take a row-major
/// x.
Verdict compare_unquantized(QuantizeDescriptor d, const Tensors& inputs, const Tensors& actual) {
  d.x = {DataType::f32, d.x.dims()};
  Tensors given = scales_in(inputs);
  given["x"] = (d.residual ? actual.at("residual_sum") : inputs.at("x")).converted(d.x);
  for (const char* name : {"weight", "bias"}) {
    if (inputs.contains(name)) given[name] = inputs.at(name);
  }
  d.residual = d.residual_sum = std::nullopt;
  for (OptionalTensor* tensor : {&d.weight, &d.bias, &d.unquantized}) {
    if (*tensor) (*tensor)->set_data_type(DataType::f32);
  }
  Comparison precise{given, actual, Problem(d, {}, unlogged).reference(given)};
  return d.producer == Producer::silu_mul ? compare_silu_mul(precise) : compare_norm(d, precise);
}

QuantizeDescriptor without_producer(const QuantizeDescriptor& d, const TensorDescriptor& x) {
  return {.format = d.format,
          .x = x,
          .y = d.y,
          .scale = d.scale,
          .block = d.block,
          .rounding = d.rounding,
          .power_of_two_scale = d.power_of_two_scale,
          .scale_layout = d.scale_layout,
          .tensor_scale = d.tensor_scale,
          .given_scale = d.given_scale,
          .amax_upper_bound = d.amax_upper_bound,
          .max_value = d.max_value};
}

}  // namespace

Verdict compare_outputs(const Call<QuantizeDescriptor>& call, const Comparison& comparison) {
  QuantizeDescriptor d = call.descriptor();
  if (d.producer == Producer::none)
    return compare_quantized(comparison.actual, comparison.expected);
  Verdict verdict = comparison.within("residual_sum", exactly);

  // A problem that does not keep the result runs once more for it.
  Tensors rerun;
  const Tensors& with_result = d.unquantized ? comparison.actual : rerun;
  if (!d.unquantized) {
    d.unquantized = TensorDescriptor(d.x.data_type(), d.y.dims(), Layout::packed);
    rerun = run(Problem(d, {}, unlogged), comparison.inputs);
  }
  verdict.include(compare_unquantized(d, comparison.inputs, with_result));

  Tensors inputs = scales_in(comparison.inputs);
  inputs["x"] = with_result.at("unquantized");
  const Problem unfused(without_producer(d, inputs["x"].descriptor), {}, unlogged);
  verdict.include(compare_quantized(comparison.actual, unfused.reference(inputs)));
  return verdict;
}

/// By value rather than by bytes, as NaNs may differ.
Verdict compare_outputs(const Call<DequantizeDescriptor>& /*call*/, const Comparison& comparison) {
  return comparison.within("y", exactly);
}

}  // namespace kernels::tools
