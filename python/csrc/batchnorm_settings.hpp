// A call of `batch_norm_act`, and whether the kernels can serve it.
#pragma once

#include "batchnorm.hpp"

#include <c10/core/MemoryFormat.h>
#include <c10/util/strides.h>

#include <limits>
#include <string_view>

namespace libkernels {

/// The arguments that have no gradient.
struct Settings {
  MaybeTensor running_mean;
  MaybeTensor running_var;
  MaybeTensor num_batches_tracked;
  bool training;
  double momentum;
  double eps;
  std::string_view activation;
  Coefficients coefficients;
  /// The name of the process group that shares the batch. Empty for one process.
  std::string_view group;
};

/// Whether there are kernels for these tensors, and PyTorch would not refuse them.
inline bool kernels_take(const Tensor& x, const MaybeTensor& weight, const MaybeTensor& bias,
                         const Settings& settings) {
  const at::ScalarType type = x.scalar_type();
  const bool takes_x = runs_on(x.device()) && x.layout() == at::kStrided && !x.is_nested() &&
                       (type == at::kHalf || type == at::kBFloat16 || type == at::kFloat) &&
                       2 <= x.dim() && x.dim() <= 5;
  if (!takes_x) return false;

  const c10::SymInt channels = x.sym_size(1);
  const auto fits = [&](const MaybeTensor& vector) {
    return !vector || (vector->device() == x.device() && vector->layout() == at::kStrided &&
                       (vector->scalar_type() == at::kFloat || vector->scalar_type() == type) &&
                       vector->dim() == 1 && vector->sym_size(0) == channels);
  };
  const auto is_statistic = [&](const MaybeTensor& vector) {
    return vector && fits(vector) && !vector->requires_grad();
  };
  const bool takes_statistics =
      settings.running_mean || settings.running_var
          ? is_statistic(settings.running_mean) && is_statistic(settings.running_var)
          : settings.training;
  const bool has_enough_elements =
      !settings.group.empty() || x.sym_numel() > (settings.training ? channels : 0);
  return fits(weight) && fits(bias) && takes_statistics && has_enough_elements;
}

/// Whether x has exactly the strides of a new contiguous tensor, or else of a new channels-last
/// one. For any other x, the strides of PyTorch's result depend on its backend, or on whether the
/// activation is in place.
inline bool has_standard_strides(const Tensor& x) {
  if (x.is_contiguous()) return x.strides().equals(c10::contiguous_strides(x.sizes()));
  return (x.dim() == 4 && x.strides().equals(c10::get_channels_last_strides_2d(x.sizes()))) ||
         (x.dim() == 5 && x.strides().equals(c10::get_channels_last_strides_3d(x.sizes())));
}

/// Whether the kernels would do just as PyTorch does, which takes any momentum and more values of
/// eps.
inline bool kernels_match_pytorch(const Tensor& x, const Settings& settings) {
  using Float = std::numeric_limits<float>;
  return (has_standard_strides(x) || !settings.group.empty()) && 0 <= settings.momentum &&
         settings.momentum <= 1 && Float::min() <= settings.eps && settings.eps <= Float::max();
}

/// Whether the training kernel can add to `num_batches_tracked`, which saves a launch.
inline bool kernel_can_count(const Tensor& x, const Settings& settings) {
  const Tensor& count = or_undefined(settings.num_batches_tracked);
  return settings.training && settings.group.empty() && settings.running_mean &&
         count.device() == x.device() && count.scalar_type() == at::kLong && count.dim() == 0;
}

}  // namespace libkernels
