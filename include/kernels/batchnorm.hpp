// Batch normalization fused with an activation.
//
//   h = (x - mean) * inv_std      z = scale * h + bias [+ residual]      y = activation(z)
//
// Data tensors (x, y, the residual and their gradients) have rank 2 to 5, the same dims, and one
// type: f16, bf16 or f32. Planning a mix of those gives `not_supported`. Parameters (scale, bias
// and their gradients) and statistics may each have any of the three types, except that saved
// statistics are f32. Both have dims {C} or {1, C, 1, ...}, and for `per_activation` those of one
// sample, {1, C, H, ...}, row-major unless given strides. Scale is 1 and bias 0 where they are left
// out. Every tensor has strides of its own.
//
// In place, a data output takes the memory and the strides of a data input, and a next running
// statistic those of the previous one.
#pragma once

#include <kernels/plan.hpp>
#include <kernels/tensor.hpp>

#include <optional>
#include <string>

namespace kernels {

enum class KERNELS_API BatchnormMode {
  spatial,         ///< One statistic per channel (dim 1).
  per_activation,  ///< One statistic per element of a sample, over dim 0 alone.
};

enum class KERNELS_API ActivationMode {
  identity,
  relu,      ///< z <= lower: lower + slope * (z - lower); z > upper: upper; else z.
  elu,       ///< z > 0: z; else alpha * (e^z - 1).
  softplus,  ///< ln(1 + e^(beta z)) / beta.
  swish,     ///< z * sigmoid(beta z).
  sigmoid,
  tanh,
  abs,
  gelu,        ///< z * (1 + erf(z / sqrt(2))) / 2.
  gelu_tanh,   ///< Its approximation by tanh.
  hard_swish,  ///< z * clamp(z + 3, 0, 6) / 6.
};

/// NaN passes through every activation. A parameter that the mode lacks is `invalid_value`.
struct Activation {
  ActivationMode mode = ActivationMode::identity;
  std::optional<float> lower{};  ///< relu; 0 by default.
  std::optional<float> upper{};  ///< relu; none by default. Not below `lower`.
  std::optional<float> slope{};  ///< relu; 0 by default.
  std::optional<float> alpha{};  ///< elu; 1 by default.
  std::optional<float> beta{};   ///< softplus, where it is not 0, and swish; 1 by default.
};

KERNELS_API bool operator==(const Activation& a, const Activation& b);
inline bool operator!=(const Activation& a, const Activation& b) { return !(a == b); }

struct KERNELS_API BatchnormInferenceArguments {
  const void* x = nullptr;
  /// May be x.
  void* y = nullptr;
  const void* scale = nullptr;
  const void* bias = nullptr;
  const void* mean = nullptr;
  const void* variance = nullptr;
  const void* inv_std = nullptr;
  const void* residual = nullptr;
};

/// Normalizes with given statistics.
struct KERNELS_API BatchnormInferenceDescriptor {
  using Arguments = BatchnormInferenceArguments;

  BatchnormMode mode = BatchnormMode::spatial;
  TensorDescriptor x{};
  TensorDescriptor y{};
  OptionalTensor scale{};
  OptionalTensor bias{};
  TensorDescriptor mean{};
  /// Give one of these two. inv_std = 1 / sqrt(variance + epsilon).
  OptionalTensor variance{};
  OptionalTensor inv_std{};
  OptionalTensor residual{};
  /// 0, or positive and within the normal range of f32.
  double epsilon = 1e-5;
  Activation activation{};
  /// The caller's own label.
  std::string name{};
};

template <>
inline constexpr bool is_descriptor<BatchnormInferenceDescriptor> = true;
using BatchnormInferencePlan = Plan<BatchnormInferenceDescriptor>;

struct KERNELS_API BatchnormTrainingArguments {
  const void* x = nullptr;
  /// May be x.
  void* y = nullptr;
  const void* scale = nullptr;
  const void* bias = nullptr;
  void* saved_mean = nullptr;
  void* saved_inv_std = nullptr;
  void* running_mean = nullptr;
  void* running_variance = nullptr;
  void* next_running_mean = nullptr;
  void* next_running_variance = nullptr;
  const void* residual = nullptr;
  /// From 0 to 1: next = (1 - momentum) * previous + momentum * batch.
  double momentum = 0.1;
  void* num_batches_tracked = nullptr;
};

/// Normalizes with the batch's own mean and biased variance.
///
/// One element per statistic is `invalid_value`. An empty batch leaves the running statistics as
/// they were, and saves those of a mean and a variance of 0.
struct KERNELS_API BatchnormTrainingDescriptor {
  using Arguments = BatchnormTrainingArguments;

  BatchnormMode mode = BatchnormMode::spatial;
  TensorDescriptor x{};
  TensorDescriptor y{};
  OptionalTensor scale{};
  OptionalTensor bias{};
  /// Both or neither: the batch's statistics, for the backward pass.
  OptionalTensor saved_mean{};
  OptionalTensor saved_inv_std{};
  /// Both or neither. They move toward the batch's mean and unbiased variance.
  OptionalTensor running_mean{};
  OptionalTensor running_variance{};
  /// Both or neither. With them the running statistics are only read; else they change in place.
  OptionalTensor next_running_mean{};
  OptionalTensor next_running_variance{};
  OptionalTensor residual{};
  double epsilon = 1e-5;
  Activation activation{};
  std::string name{};
  /// PyTorch's count of batches: one i64 that each call adds 1 to, with no extra launch. It needs
  /// the running statistics.
  OptionalTensor num_batches_tracked{};
};

template <>
inline constexpr bool is_descriptor<BatchnormTrainingDescriptor> = true;
using BatchnormTrainingPlan = Plan<BatchnormTrainingDescriptor>;

struct KERNELS_API BatchnormBackwardArguments {
  const void* x = nullptr;
  const void* dy = nullptr;
  /// May be dy.
  void* dx = nullptr;
  const void* scale = nullptr;
  const void* bias = nullptr;
  const void* saved_mean = nullptr;
  const void* saved_inv_std = nullptr;
  void* dscale = nullptr;
  void* dbias = nullptr;
  const void* residual = nullptr;
  /// May be dy, where dx is not.
  void* dresidual = nullptr;
  const void* y = nullptr;
  const void* frozen_mean = nullptr;
  const void* frozen_variance = nullptr;
  const void* frozen_inv_std = nullptr;
  const void* sums = nullptr;
};

/// The gradients of training. With m elements per statistic and g = dy * activation'(z):
///
///   dbias = sum(g)    dscale = sum(g * h)    dx = scale * inv_std * (g - dbias/m - h * dscale/m)
///
/// Where the activation is flat, g is 0 whatever dy holds. A `relu` is flat wherever the stored y
/// equals a bound that it clips to. z is recomputed as the forward pass computed it, so give the
/// same scale, bias and activation.
struct KERNELS_API BatchnormBackwardDescriptor {
  using Arguments = BatchnormBackwardArguments;

  BatchnormMode mode = BatchnormMode::spatial;
  TensorDescriptor x{};
  TensorDescriptor dy{};
  TensorDescriptor dx{};
  OptionalTensor scale{};
  OptionalTensor bias{};
  /// Both or neither. Without them the statistics are recomputed, which reads x once more.
  OptionalTensor saved_mean{};
  OptionalTensor saved_inv_std{};
  OptionalTensor dscale{};
  OptionalTensor dbias{};
  OptionalTensor residual{};
  /// It is g. It needs the residual or y, unless the activation is the identity.
  OptionalTensor dresidual{};
  /// The forward pass's output, in place of the residual and the bias, for a `relu` whose slope is
  /// not negative. The derivative is read off it.
  OptionalTensor y{};
  /// In place of the saved statistics, those of inference: the mean and one of the other two. They
  /// are constants, so dx = scale * inv_std * g.
  OptionalTensor frozen_mean{};
  OptionalTensor frozen_variance{};
  OptionalTensor frozen_inv_std{};
  /// The sums of a whole batch, of which x is a part: see batchnorm_parts.hpp. They need the saved
  /// statistics, and go without dscale and dbias.
  OptionalTensor sums{};
  double epsilon = 1e-5;
  Activation activation{};
  std::string name{};
};

template <>
inline constexpr bool is_descriptor<BatchnormBackwardDescriptor> = true;
using BatchnormBackwardPlan = Plan<BatchnormBackwardDescriptor>;

}  // namespace kernels
