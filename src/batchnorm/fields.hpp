#pragma once

#include <kernels/batchnorm.hpp>

#include "src/core/descriptor.hpp"

#include <tuple>

namespace kernels::detail {

template <>
struct Fields<Activation> {
  using D = Activation;
  static constexpr std::tuple all{Setting{"mode", &D::mode},   Setting{"lower", &D::lower},
                                  Setting{"upper", &D::upper}, Setting{"slope", &D::slope},
                                  Setting{"alpha", &D::alpha}, Setting{"beta", &D::beta}};
};

template <class D, class... Own>
constexpr auto batchnorm_fields(const Own&... own) {
  using A = typename D::Arguments;
  return std::tuple{Setting{"mode", &D::mode},
                    Operand{"x", &D::x, &A::x, Access::read},
                    Operand{"scale", &D::scale, &A::scale, Access::read},
                    Operand{"bias", &D::bias, &A::bias, Access::read},
                    Operand{"residual", &D::residual, &A::residual, Access::read},
                    own...,
                    Setting{"epsilon", &D::epsilon},
                    Setting{"activation", &D::activation},
                    Setting{"name", &D::name}};
}

template <>
struct Fields<BatchnormInferenceDescriptor> {
  using D = BatchnormInferenceDescriptor;
  using A = D::Arguments;
  static constexpr auto all =
      batchnorm_fields<D>(Operand{"mean", &D::mean, &A::mean, Access::read},
                          Operand{"variance", &D::variance, &A::variance, Access::read},
                          Operand{"inv_std", &D::inv_std, &A::inv_std, Access::read},
                          Operand{"y", &D::y, &A::y, Access::write});
};

template <>
struct Fields<BatchnormTrainingDescriptor> {
  using D = BatchnormTrainingDescriptor;
  using A = D::Arguments;
  static constexpr auto all = batchnorm_fields<D>(
      Operand{"y", &D::y, &A::y, Access::write},
      Operand{"saved_mean", &D::saved_mean, &A::saved_mean, Access::write},
      Operand{"saved_inv_std", &D::saved_inv_std, &A::saved_inv_std, Access::write},
      Operand{"running_mean", &D::running_mean, &A::running_mean, Access::update},
      Operand{"running_variance", &D::running_variance, &A::running_variance, Access::update},
      Operand{"next_running_mean", &D::next_running_mean, &A::next_running_mean, Access::write},
      Operand{"next_running_variance", &D::next_running_variance, &A::next_running_variance,
              Access::write});
};

template <>
struct Fields<BatchnormBackwardDescriptor> {
  using D = BatchnormBackwardDescriptor;
  using A = D::Arguments;
  static constexpr auto all = batchnorm_fields<D>(
      Operand{"dy", &D::dy, &A::dy, Access::read},
      Operand{"saved_mean", &D::saved_mean, &A::saved_mean, Access::read},
      Operand{"saved_inv_std", &D::saved_inv_std, &A::saved_inv_std, Access::read},
      Operand{"dx", &D::dx, &A::dx, Access::write},
      Operand{"dscale", &D::dscale, &A::dscale, Access::write},
      Operand{"dbias", &D::dbias, &A::dbias, Access::write},
      Operand{"dresidual", &D::dresidual, &A::dresidual, Access::write});
};

KERNELS_DECLARE_DESCRIPTOR(BatchnormInferenceDescriptor);
KERNELS_DECLARE_DESCRIPTOR(BatchnormTrainingDescriptor);
KERNELS_DECLARE_DESCRIPTOR(BatchnormBackwardDescriptor);
template <>
void check_scalars(const BatchnormTrainingDescriptor& descriptor,
                   const BatchnormTrainingArguments& arguments);

enum class BatchnormRole : std::uint8_t { data, parameter, statistic };

/// What a tensor of any phase is, by its name.
inline BatchnormRole role_of(std::string_view name) {
  if (name.ends_with("scale") || name.ends_with("bias")) return BatchnormRole::parameter;
  const bool statistic =
      name.ends_with("mean") || name.ends_with("variance") || name.ends_with("inv_std");
  return statistic ? BatchnormRole::statistic : BatchnormRole::data;
}

/// What neither the kernels nor the references compute.
template <class Descriptor>
void require_computable(const Descriptor& d) {
  require_support(d.mode == BatchnormMode::spatial, "the mode ", d.mode, " is not supported");
  require_support(
      d.activation.mode == ActivationMode::identity || d.activation.mode == ActivationMode::relu,
      "the activation ", d.activation.mode, " is not supported; identity and relu are");
  require_support(!d.residual, "a residual is not supported");
}

}  // namespace kernels::detail
