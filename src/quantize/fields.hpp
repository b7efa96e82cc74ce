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
  static constexpr std::tuple all{Setting{"format", &D::format},
                                  Operand{"x", &D::x, &A::x, Access::read},
                                  Operand{"y", &D::y, &A::y, Access::write},
                                  Operand{"scale", &D::scale, &A::scale, Access::write},
                                  Setting{"block", &D::block},
                                  Setting{"transpose", &D::transpose},
                                  Setting{"rounding", &D::rounding},
                                  Setting{"scale_layout", &D::scale_layout},
                                  Setting{"name", &D::name}};
};

template <>
struct Fields<DequantizeDescriptor> {
  using D = DequantizeDescriptor;
  using A = D::Arguments;
  static constexpr std::tuple all{Setting{"format", &D::format},
                                  Operand{"x", &D::x, &A::x, Access::read},
                                  Operand{"scale", &D::scale, &A::scale, Access::read},
                                  Operand{"y", &D::y, &A::y, Access::write},
                                  Setting{"block", &D::block},
                                  Setting{"scale_layout", &D::scale_layout},
                                  Setting{"name", &D::name}};
};

KERNELS_DECLARE_DESCRIPTOR(QuantizeDescriptor);
KERNELS_DECLARE_DESCRIPTOR(DequantizeDescriptor);

/// Either direction, with its tensors named by what they hold.
struct BlockScaled {
  BlockScaled(const QuantizeDescriptor& d) : BlockScaled(d, d.x, "x", d.y, "y") {}
  BlockScaled(const DequantizeDescriptor& d) : BlockScaled(d, d.y, "y", d.x, "x") {}

  const TensorDescriptor& values;
  const TensorDescriptor& codes;
  const TensorDescriptor& scales;
  const char* values_name;
  const char* codes_name;
  BlockFormat format;
  const BlockShape& block;
  ScaleLayout scale_layout;

  /// The block's extent in each of `rank` dims.
  Dims block_extents(int rank) const;
  /// What neither the kernels nor the references compute.
  void require_computable() const;

 private:
  template <class Descriptor>
  BlockScaled(const Descriptor& d, const TensorDescriptor& wide, const char* wide_name,
              const TensorDescriptor& narrow, const char* narrow_name)
      : values(wide),
        codes(narrow),
        scales(d.scale),
        values_name(wide_name),
        codes_name(narrow_name),
        format(d.format),
        block(d.block),
        scale_layout(d.scale_layout) {}
};

}  // namespace kernels::detail
