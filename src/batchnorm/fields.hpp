#pragma once

#include <kernels/batchnorm.hpp>
#include <kernels/batchnorm_parts.hpp>

#include "src/batchnorm/roles.hpp"
#include "src/core/descriptor.hpp"

#include <concepts>
#include <tuple>

namespace kernels::detail {

template <class D>
concept BatchnormDescriptor =
    std::same_as<D, BatchnormInferenceDescriptor> || std::same_as<D, BatchnormTrainingDescriptor> ||
    std::same_as<D, BatchnormBackwardDescriptor> ||
    std::same_as<D, BatchnormStatisticsDescriptor> || std::same_as<D, BatchnormMergeDescriptor> ||
    std::same_as<D, BatchnormGradientSumsDescriptor>;

template <>
struct Fields<Activation> {
  using D = Activation;
  static constexpr std::tuple all{Setting{"mode", &D::mode},   Setting{"lower", &D::lower},
                                  Setting{"upper", &D::upper}, Setting{"slope", &D::slope},
                                  Setting{"alpha", &D::alpha}, Setting{"beta", &D::beta}};
};

// The fields that several descriptors have.

template <class D, class A = typename D::Arguments>
constexpr std::tuple data_fields{
    Setting{"mode", &D::mode},
    as(BatchnormRole::input, Operand{"x", &D::x, &A::x, Access::read, InPlace::data})};

template <class D, class A = typename D::Arguments>
constexpr std::tuple layer_fields{
    as(BatchnormRole::scale, Operand{"scale", &D::scale, &A::scale, Access::read}),
    as(BatchnormRole::bias, Operand{"bias", &D::bias, &A::bias, Access::read}),
    as(BatchnormRole::input,
       Operand{"residual", &D::residual, &A::residual, Access::read, InPlace::data}),
    Setting{"activation", &D::activation}};

template <class D, class A = typename D::Arguments>
constexpr std::tuple recording_fields{
    as(BatchnormRole::saved_mean,
       Operand{"saved_mean", &D::saved_mean, &A::saved_mean, Access::write}),
    as(BatchnormRole::saved_inv_std,
       Operand{"saved_inv_std", &D::saved_inv_std, &A::saved_inv_std, Access::write}),
    as(BatchnormRole::running_mean, Operand{"running_mean", &D::running_mean, &A::running_mean,
                                            Access::update, InPlace::running_mean}),
    as(BatchnormRole::running_variance,
       Operand{"running_variance", &D::running_variance, &A::running_variance, Access::update,
               InPlace::running_variance}),
    as(BatchnormRole::next_running_mean,
       Operand{"next_running_mean", &D::next_running_mean, &A::next_running_mean, Access::write,
               InPlace::running_mean}),
    as(BatchnormRole::next_running_variance,
       Operand{"next_running_variance", &D::next_running_variance, &A::next_running_variance,
               Access::write, InPlace::running_variance}),
    Setting{"epsilon", &D::epsilon}};

template <class D, class A = typename D::Arguments>
constexpr auto gradient_fields = std::tuple_cat(
    data_fields<D>,
    std::tuple{
        as(BatchnormRole::input, Operand{"dy", &D::dy, &A::dy, Access::read, InPlace::data})},
    layer_fields<D>,
    std::tuple{as(BatchnormRole::input, Operand{"y", &D::y, &A::y, Access::read, InPlace::data}),
               as(BatchnormRole::mean,
                  Operand{"saved_mean", &D::saved_mean, &A::saved_mean, Access::read}),
               as(BatchnormRole::inv_std,
                  Operand{"saved_inv_std", &D::saved_inv_std, &A::saved_inv_std, Access::read}),
               as(BatchnormRole::dscale, Operand{"dscale", &D::dscale, &A::dscale, Access::write}),
               as(BatchnormRole::dbias, Operand{"dbias", &D::dbias, &A::dbias, Access::write})});

template <>
struct Fields<BatchnormInferenceDescriptor> {
  using D = BatchnormInferenceDescriptor;
  using A = D::Arguments;
  static constexpr auto all = std::tuple_cat(
      data_fields<D>, layer_fields<D>,
      std::tuple{
          as(BatchnormRole::mean, Operand{"mean", &D::mean, &A::mean, Access::read}),
          as(BatchnormRole::variance,
             Operand{"variance", &D::variance, &A::variance, Access::read}),
          as(BatchnormRole::inv_std, Operand{"inv_std", &D::inv_std, &A::inv_std, Access::read}),
          as(BatchnormRole::output, Operand{"y", &D::y, &A::y, Access::write, InPlace::data}),
          Setting{"epsilon", &D::epsilon}, Setting{"name", &D::name}});
};

template <>
struct Fields<BatchnormTrainingDescriptor> {
  using D = BatchnormTrainingDescriptor;
  using A = D::Arguments;
  static constexpr auto all =
      std::tuple_cat(data_fields<D>, layer_fields<D>,
                     std::tuple{as(BatchnormRole::output,
                                   Operand{"y", &D::y, &A::y, Access::write, InPlace::data})},
                     recording_fields<D>,
                     std::tuple{as(BatchnormRole::num_batches_tracked,
                                   Operand{"num_batches_tracked", &D::num_batches_tracked,
                                           &A::num_batches_tracked, Access::update}),
                                Setting{"name", &D::name}});
};

template <>
struct Fields<BatchnormBackwardDescriptor> {
  using D = BatchnormBackwardDescriptor;
  using A = D::Arguments;
  static constexpr auto all = std::tuple_cat(
      gradient_fields<D>,
      std::tuple{
          as(BatchnormRole::mean,
             Operand{"frozen_mean", &D::frozen_mean, &A::frozen_mean, Access::read}),
          as(BatchnormRole::variance,
             Operand{"frozen_variance", &D::frozen_variance, &A::frozen_variance, Access::read}),
          as(BatchnormRole::inv_std,
             Operand{"frozen_inv_std", &D::frozen_inv_std, &A::frozen_inv_std, Access::read}),
          as(BatchnormRole::totals, Operand{"sums", &D::sums, &A::sums, Access::read}),
          as(BatchnormRole::output, Operand{"dx", &D::dx, &A::dx, Access::write, InPlace::data}),
          as(BatchnormRole::dresidual,
             Operand{"dresidual", &D::dresidual, &A::dresidual, Access::write, InPlace::data}),
          Setting{"epsilon", &D::epsilon}, Setting{"name", &D::name}});
};

template <>
struct Fields<BatchnormStatisticsDescriptor> {
  using D = BatchnormStatisticsDescriptor;
  using A = D::Arguments;
  static constexpr auto all = std::tuple_cat(
      data_fields<D>, std::tuple{as(BatchnormRole::totals, Operand{"statistics", &D::statistics,
                                                                   &A::statistics, Access::write}),
                                 Setting{"name", &D::name}});
};

template <>
struct Fields<BatchnormMergeDescriptor> {
  using D = BatchnormMergeDescriptor;
  using A = D::Arguments;
  static constexpr auto all = std::tuple_cat(
      std::tuple{as(BatchnormRole::totals, Operand{"parts", &D::parts, &A::parts, Access::read})},
      recording_fields<D>, std::tuple{Setting{"name", &D::name}});
};

template <>
struct Fields<BatchnormGradientSumsDescriptor> {
  using D = BatchnormGradientSumsDescriptor;
  using A = D::Arguments;
  static constexpr auto all = std::tuple_cat(
      gradient_fields<D>,
      std::tuple{as(BatchnormRole::totals, Operand{"sums", &D::sums, &A::sums, Access::write}),
                 Setting{"name", &D::name}});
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

/// {1, C, 1, ...}, or for per-activation statistics {1, C, H, ...}. Empty while x's dims are.
inline Dims statistic_dims(const TensorDescriptor& x, BatchnormMode mode) {
  Dims dims = x.dims();
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (axis == 0 || (axis > 1 && mode == BatchnormMode::spatial)) dims[axis] = 1;
  }
  return dims;
}

}  // namespace kernels::detail
