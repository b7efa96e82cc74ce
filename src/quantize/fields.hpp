#pragma once

#include <kernels/quantization.hpp>

#include "src/core/descriptor.hpp"

#include <tuple>

namespace kernels::detail {

template <>
struct Fields<BlockShape> {
  using D = BlockShape;
  static constexpr std::tuple all{Setting{"size", &D::size}, Setting{"axis", &D::axis},
                                  Setting{"extents", &D::extents}};
};

template <>
struct Fields<QuantizeDescriptor> {
  using D = QuantizeDescriptor;
  using A = D::Arguments;
  static constexpr std::tuple all{
      Setting{"format", &D::format},
      Operand{"x", &D::x, &A::x, Access::read, InPlace::data},
      Operand{"y", &D::y, &A::y, Access::write},
      Operand{"scale", &D::scale, &A::scale, Access::write, InPlace::scale},
      Setting{"block", &D::block},
      Setting{"transpose", &D::transpose},
      Setting{"rounding", &D::rounding},
      Setting{"power_of_two_scale", &D::power_of_two_scale},
      Setting{"mse_scale", &D::mse_scale},
      Setting{"scale_layout", &D::scale_layout},
      Operand{"tensor_scale", &D::tensor_scale, &A::tensor_scale, Access::read},
      Operand{"computed_tensor_scale", &D::computed_tensor_scale, &A::computed_tensor_scale,
              Access::write},
      Operand{"column_y", &D::column_y, &A::column_y, Access::write},
      Operand{"column_scale", &D::column_scale, &A::column_scale, Access::write},
      Operand{"given_scale", &D::given_scale, &A::given_scale, Access::read, InPlace::scale},
      Setting{"amax_upper_bound", &D::amax_upper_bound},
      Setting{"max_value", &D::max_value},
      Setting{"producer", &D::producer},
      Operand{"weight", &D::weight, &A::weight, Access::read},
      Operand{"bias", &D::bias, &A::bias, Access::read},
      Setting{"zero_centered_weight", &D::zero_centered_weight},
      Setting{"epsilon", &D::epsilon},
      Operand{"residual", &D::residual, &A::residual, Access::read, InPlace::residual},
      Operand{"residual_sum", &D::residual_sum, &A::residual_sum, Access::write, InPlace::residual},
      Operand{"unquantized", &D::unquantized, &A::unquantized, Access::write, InPlace::data},
      Setting{"compute_type", &D::compute_type},
      Setting{"name", &D::name}};
};

template <>
struct Fields<DequantizeDescriptor> {
  using D = DequantizeDescriptor;
  using A = D::Arguments;
  static constexpr std::tuple all{
      Setting{"format", &D::format},
      Operand{"x", &D::x, &A::x, Access::read},
      Operand{"scale", &D::scale, &A::scale, Access::read},
      Operand{"y", &D::y, &A::y, Access::write},
      Setting{"block", &D::block},
      Setting{"scale_layout", &D::scale_layout},
      Operand{"tensor_scale", &D::tensor_scale, &A::tensor_scale, Access::read},
      Setting{"compute_type", &D::compute_type},
      Setting{"name", &D::name}};
};

KERNELS_DECLARE_DESCRIPTOR(QuantizeDescriptor);
KERNELS_DECLARE_DESCRIPTOR(DequantizeDescriptor);

}  // namespace kernels::detail
