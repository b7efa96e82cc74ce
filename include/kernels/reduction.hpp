// y = alpha * reduce(x) + beta * y
#pragma once

#include <kernels/plan.hpp>
#include <kernels/sequence.hpp>
#include <kernels/tensor.hpp>

#include <cstdint>
#include <string>
#include <vector>

namespace kernels {

enum class KERNELS_API ReduceMode {
  unset,
  add,           ///< The sum. Of nothing, 0.
  mul,           ///< The product. Of nothing, 1.
  min,           ///< The least element; of bool, `all`. Of nothing, +inf.
  max,           ///< The greatest element; of bool, `any`. Of nothing, -inf.
  amax,          ///< The greatest magnitude, unlike torch.amax. Of nothing, 0.
  avg,           ///< The sum over the count. Of nothing, NaN.
  norm1,         ///< The sum of magnitudes. Of nothing, 0.
  norm2,         ///< The root of the sum of squares, which never overflows on the way.
  mul_no_zeros,  ///< The product of the elements that are not zero. Of nothing, 1.
  sum_squares,   ///< The sum of squares. Of nothing, 0.
  logsumexp,     ///< log(sum(exp(x))), which never overflows on the way. Of nothing, -inf.
  variance,      ///< sum((x - mean)^2) / max(count - correction, 0). Of nothing, NaN.
};

/// What `min`, `max` and `amax` do with NaN. The other modes always propagate it.
enum class KERNELS_API NanPolicy {
  propagate,  ///< The result is NaN, with the first NaN's index.
  ignore,     ///< NaN is skipped. If nothing is left, the result is that of nothing, at index 0.
};

struct KERNELS_API ReductionArguments {
  const void* x = nullptr;
  void* y = nullptr;
  void* indices = nullptr;
  /// Both apply to y alone. They are rounded to the arithmetic's type, and must be finite in it.
  /// Unless they are 1 and 0, an integer result passes through f64.
  double alpha = 1;
  /// With 0, y is not read.
  double beta = 0;
  void* mean = nullptr;
};

struct KERNELS_API ReductionDescriptor {
  using Arguments = ReductionArguments;

  ReduceMode mode = ReduceMode::unset;
  /// f16, bf16, f32, f64, or an integer: bool, u8, i8, i32 or i64.
  TensorDescriptor x{};
  /// x's rank, with extent 1 on the reduced axes. Any of x's types, but bool only for a bool x; by
  /// default x's own. For an integer x, every mode but `min` and `max` needs it to be given: i64
  /// holds the result, or f64 for `avg`, `norm2`, `logsumexp` and `variance`. An integer y is
  /// stored rounded and saturated.
  TensorDescriptor y{};
  /// The reduced axes; negative ones count from the end. If empty, they are read off y's dims.
  std::vector<int> axes{};
  /// For `min`, `max` and `amax`: the winner's row-major position within the reduced axes, whatever
  /// the strides. Ties take the lowest. It has y's dims, and is i32 or i64 (the default).
  OptionalTensor indices{};
  /// Writes the indices and no y.
  bool indices_only = false;
  NanPolicy nan = NanPolicy::propagate;
  /// The arithmetic's type: f32, f64, or i64, which is exact and wraps past 64 bits. By default it
  /// is i64 for an integer result in an integer y, except that products and squares need y to be
  /// i64. Otherwise it is f32 if that holds x and y, and else f64. f16, bf16 and f32 give the
  /// default.
  DataType compute_type = DataType::unset;
  /// The caller's own label.
  std::string name{};
  /// For `variance`: what is taken from the count. With 1 the variance is unbiased, and with 0 it
  /// is the population's. It must be finite.
  double correction = 1;
  /// For `variance`: the mean, with y's type and dims.
  OptionalTensor mean{};
};

template <>
inline constexpr bool is_descriptor<ReductionDescriptor> = true;
using ReductionPlan = Plan<ReductionDescriptor>;

struct KERNELS_API SeqReductionArguments {
  const void* x = nullptr;
  /// `SeqTensorDescriptor::device_table()` on the device. Entries are clamped to x's lens.
  const std::int32_t* table = nullptr;
  void* y = nullptr;
  void* indices = nullptr;
  double alpha = 1;
  double beta = 0;
  void* mean = nullptr;
};

/// A reduction over time, each sample over its own length. Padding never reaches the result.
/// The fields mean what they do in ReductionDescriptor.
struct KERNELS_API SeqReductionDescriptor {
  using Arguments = SeqReductionArguments;

  ReduceMode mode = ReduceMode::unset;
  SeqTensorDescriptor x{};
  /// [batch, 1, vector dims...]
  TensorDescriptor y{};
  /// The winner's time step.
  OptionalTensor indices{};
  bool indices_only = false;
  NanPolicy nan = NanPolicy::propagate;
  DataType compute_type = DataType::unset;
  /// x's `device_table()`, packed i32. Set it only to give the table a uid.
  TensorDescriptor table{};
  std::string name{};
  double correction = 1;
  OptionalTensor mean{};
};

template <>
inline constexpr bool is_descriptor<SeqReductionDescriptor> = true;
using SeqReductionPlan = Plan<SeqReductionDescriptor>;

}  // namespace kernels
