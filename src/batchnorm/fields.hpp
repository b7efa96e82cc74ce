#pragma once

#include <kernels/batchnorm.hpp>
#include <kernels/batchnorm_parts.hpp>

#include "src/core/descriptor.hpp"

#include <tuple>

namespace kernels::detail {

template <class D>
concept BatchnormDescriptor = requires(D d) { d.activation; } || requires(D d) { d.statistics; } ||
                              requires(D d) { d.parts; };

template <>
struct Fields<Activation> {
  using D = Activation;
  static constexpr std::tuple all{Setting{"mode", &D::mode},   Setting{"lower", &D::lower},
                                  Setting{"upper", &D::upper}, Setting{"slope", &D::slope},
                                  Setting{"alpha", &D::alpha}, Setting{"beta", &D::beta}};
};

// The fields that several descriptors have.

template <class D, class A = typename D::Arguments>
constexpr std::tuple data_fields{Setting{"mode", &D::mode},
                                 Operand{"x", &D::x, &A::x, Access::read, InPlace::data}};

template <class D, class A = typename D::Arguments>
constexpr std::tuple layer_fields{
    Operand{"scale", &D::scale, &A::scale, Access::read},
    Operand{"bias", &D::bias, &A::bias, Access::read},
    Operand{"residual", &D::residual, &A::residual, Access::read, InPlace::data},
    Setting{"activation", &D::activation}};

template <class D, class A = typename D::Arguments>
constexpr std::tuple recording_fields{
    Operand{"saved_mean", &D::saved_mean, &A::saved_mean, Access::write},
    Operand{"saved_inv_std", &D::saved_inv_std, &A::saved_inv_std, Access::write},
    Operand{"running_mean", &D::running_mean, &A::running_mean, Access::update,
            InPlace::running_mean},
    Operand{"running_variance", &D::running_variance, &A::running_variance, Access::update,
            InPlace::running_variance},
    Operand{"next_running_mean", &D::next_running_mean, &A::next_running_mean, Access::write,
            InPlace::running_mean},
    Operand{"next_running_variance", &D::next_running_variance, &A::next_running_variance,
            Access::write, InPlace::running_variance},
    Setting{"epsilon", &D::epsilon}};

template <class D, class A = typename D::Arguments>
constexpr auto gradient_fields = std::tuple_cat(
    data_fields<D>, std::tuple{Operand{"dy", &D::dy, &A::dy, Access::read, InPlace::data}},
    layer_fields<D>,
    std::tuple{Operand{"y", &D::y, &A::y, Access::read, InPlace::data},
               Operand{"saved_mean", &D::saved_mean, &A::saved_mean, Access::read},
               Operand{"saved_inv_std", &D::saved_inv_std, &A::saved_inv_std, Access::read},
               Operand{"dscale", &D::dscale, &A::dscale, Access::write},
               Operand{"dbias", &D::dbias, &A::dbias, Access::write}});

template <>
struct Fields<BatchnormInferenceDescriptor> {
  using D = BatchnormInferenceDescriptor;
  using A = D::Arguments;
  static constexpr auto all =
      std::tuple_cat(data_fields<D>, layer_fields<D>,
                     std::tuple{Operand{"mean", &D::mean, &A::mean, Access::read},
                                Operand{"variance", &D::variance, &A::variance, Access::read},
                                Operand{"inv_std", &D::inv_std, &A::inv_std, Access::read},
                                Operand{"y", &D::y, &A::y, Access::write, InPlace::data},
                                Setting{"epsilon", &D::epsilon}, Setting{"name", &D::name}});
};

template <>
struct Fields<BatchnormTrainingDescriptor> {
  using D = BatchnormTrainingDescriptor;
  using A = D::Arguments;
  static constexpr auto all =
      std::tuple_cat(data_fields<D>, layer_fields<D>,
                     std::tuple{Operand{"y", &D::y, &A::y, Access::write, InPlace::data}},
                     recording_fields<D>, std::tuple{Setting{"name", &D::name}});
};

template <>
struct Fields<BatchnormBackwardDescriptor> {
  using D = BatchnormBackwardDescriptor;
  using A = D::Arguments;
  static constexpr auto all = std::tuple_cat(
      gradient_fields<D>,
      std::tuple{Operand{"frozen_mean", &D::frozen_mean, &A::frozen_mean, Access::read},
                 Operand{"frozen_variance", &D::frozen_variance, &A::frozen_variance, Access::read},
                 Operand{"frozen_inv_std", &D::frozen_inv_std, &A::frozen_inv_std, Access::read},
                 Operand{"sums", &D::sums, &A::sums, Access::read},
                 Operand{"dx", &D::dx, &A::dx, Access::write, InPlace::data},
                 Operand{"dresidual", &D::dresidual, &A::dresidual, Access::write, InPlace::data},
                 Setting{"epsilon", &D::epsilon}, Setting{"name", &D::name}});
};

template <>
struct Fields<BatchnormStatisticsDescriptor> {
  using D = BatchnormStatisticsDescriptor;
  using A = D::Arguments;
  static constexpr auto all = std::tuple_cat(
      data_fields<D>,
      std::tuple{Operand{"statistics", &D::statistics, &A::statistics, Access::write},
                 Setting{"name", &D::name}});
};

template <>
struct Fields<BatchnormMergeDescriptor> {
  using D = BatchnormMergeDescriptor;
  using A = D::Arguments;
  static constexpr auto all =
      std::tuple_cat(std::tuple{Operand{"parts", &D::parts, &A::parts, Access::read}},
                     recording_fields<D>, std::tuple{Setting{"name", &D::name}});
};

template <>
struct Fields<BatchnormGradientSumsDescriptor> {
  using D = BatchnormGradientSumsDescriptor;
  using A = D::Arguments;
  static constexpr auto all = std::tuple_cat(
      gradient_fields<D>,
      std::tuple{Operand{"sums", &D::sums, &A::sums, Access::write}, Setting{"name", &D::name}});
};

KERNELS_DECLARE_DESCRIPTOR(BatchnormInferenceDescriptor);
KERNELS_DECLARE_DESCRIPTOR(BatchnormTrainingDescriptor);
KERNELS_DECLARE_DESCRIPTOR(BatchnormBackwardDescriptor);
KERNELS_DECLARE_DESCRIPTOR(BatchnormStatisticsDescriptor);
KERNELS_DECLARE_DESCRIPTOR(BatchnormMergeDescriptor);
KERNELS_DECLARE_DESCRIPTOR(BatchnormGradientSumsDescriptor);
template <>
void check_scalars(const BatchnormTrainingDescriptor& descriptor,
                   const BatchnormTrainingArguments& arguments);
template <>
void check_scalars(const BatchnormMergeDescriptor& descriptor,
                   const BatchnormMergeArguments& arguments);

inline void check_momentum(double momentum) {
  require(momentum >= 0 && momentum <= 1, "momentum is ", momentum, ", but must be from 0 to 1");
}

enum class BatchnormRole : std::uint8_t { data, parameter, statistic, totals };

/// What a tensor of any phase is, by its name.
inline BatchnormRole role_of(std::string_view name) {
  if (name.ends_with("scale") || name.ends_with("bias")) return BatchnormRole::parameter;
  if (name == "statistics" || name == "parts" || name == "sums") return BatchnormRole::totals;
  const bool statistic =
      name.ends_with("mean") || name.ends_with("variance") || name.ends_with("inv_std");
  return statistic ? BatchnormRole::statistic : BatchnormRole::data;
}

/// {1, C, 1, ...}, or for per-activation statistics {1, C, H, ...}. Empty while x's dims are.
inline Dims statistic_dims(const TensorDescriptor& x, BatchnormMode mode) {
  Dims dims = x.dims();
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (axis == 0 || (axis > 1 && mode == BatchnormMode::spatial)) dims[axis] = 1;
  }
  return dims;
}

}  // namespace kernels::detail
