// What makes a quantization valid, and the tensors that follow from x and the format.
#include "src/core/exports.hpp"
#include "src/quantize/blocks.hpp"
#include "src/quantize/fields.hpp"

#include <algorithm>

namespace kernels::detail {
namespace {

using enum DataType;

DataType type_or(const TensorDescriptor& tensor, DataType otherwise) {
  return tensor.data_type() == unset ? otherwise : tensor.data_type();
}

void check_types(const BlockScaled& p) {
  if (p.format == BlockFormat::unset) {
    require_set(p.codes.data_type() != unset, "format or ", p.codes_name, ".data_type");
    require_set(p.scales.data_type() != unset, "format or scale.data_type");
    return;
  }
  const FormatParts format = parts_of(p.format);
  require_type("scale", p.scales.data_type(), {format.scale});
  if (format.scale == f32) {
    require_type(p.codes_name, p.codes.data_type(), {e4m3, e5m2, e4m3_fnuz, e5m2_fnuz});
  } else {
    require_type(p.codes_name, p.codes.data_type(), {format.element});
  }
}

void check_block(const BlockScaled& p) {
  const BlockShape& block = p.block;
  require_set(block.size || !block.extents.empty() || p.format != BlockFormat::unset, "block.size");
  require(block.size.value_or(1) > 0, "block.size is ", block.size, ", but must be positive");
  require(block.extents.empty() || (!block.size && !block.axis),
          "block.extents is set, so block.size and block.axis must not be");
  for (const int64_t extent : block.extents) {
    require(extent > 0, "block.extents are ", block.extents, ", but must be positive");
  }
}

bool is_row_major(const TensorDescriptor& tensor) {
  if (tensor.strides().empty() || tensor.element_count() == 0) return true;
  const Dims packed =
      strides_in_order(tensor.data_type(), tensor.dims(), row_major_order(tensor.rank()));
  for (int d = 0; d < tensor.rank(); ++d) {
    if (tensor.dims()[d] != 1 && tensor.strides()[d] != packed[d]) return false;
  }
  return true;
}

void check_dims(const BlockScaled& p, const Dims& x_dims) {
  if (x_dims.empty()) return;
  require_dims(p.values_name, p.values, x_dims, "to match x");
  require_dims(p.codes_name, p.codes, x_dims, "to match x");
  const bool linear = p.scale_layout == ScaleLayout::linear;
  require_dims(p.scales_name, p.scales, p.scale_dims(x_dims),
               linear ? "for x's blocks" : "for x's blocks in padded tiles");
  require(linear || is_row_major(p.scales), p.scales_name, " has strides ", p.scales.strides(),
          ", but the scale_layout ", p.scale_layout, " needs a packed tensor");
}

/// For a setting that has a meaning with one type of scale only.
template <class Descriptor>
void require_scale(const Descriptor& d, bool is_set, const char* setting, DataType needed) {
  const DataType type = type_or(d.scale, parts_of(d.format).scale);
  require(!is_set || type == needed, setting, " is set, but it is for ", needed,
          " scales, and these are ", type);
}

template <class Descriptor>
void check_tensor_scale(const Descriptor& d, const char* name, const OptionalTensor& tensor) {
  if (!tensor) return;
  require_scale(d, true, name, e4m3);
  require(tensor->rank() == 0 || tensor->element_count() == 1, name, " has dims ", tensor->dims(),
          ", but must be one element");
}

void check_tensor_scale_support(const char* name, const OptionalTensor& tensor) {
  if (tensor) require_supported_type(name, tensor->data_type(), {f32});
}

/// Without a tensor scale, NVFP4 spans only 2^-7 to 2688, which erases or clips ordinary weights.
void require_two_levels(BlockFormat format, bool has_tensor_scale, const char* fields) {
  if (format != BlockFormat::nvfp4 || has_tensor_scale) return;
  refuse(StatusCode::attribute_not_set, fields,
         " is not set, and the format nvfp4 needs it: for block scales alone, give the types e2m1 "
         "and e4m3 and block.size 16 instead of a format");
}

void complete_tensor_scale(OptionalTensor& tensor) {
  if (tensor) complete_tensor(*tensor, f32, {1}, {0});
}

/// `order` is for the linear layout.
void complete_scale(TensorDescriptor& scale, DataType type, const BlockScaled& p,
                    const Dims& x_dims, const Order& order) {
  const Dims dims = p.scale_dims(x_dims);
  const bool linear = p.scale_layout == ScaleLayout::linear;
  complete_tensor(scale, type, dims,
                  linear ? order : row_major_order(static_cast<int>(dims.size())));
}

Order output_order(const QuantizeDescriptor& d, const BlockScaled& output) {
  Order order = stride_order(d.x);
  if (d.transpose) {
    const auto axis = std::find(order.begin(), order.end(), output.blocks(d.x.rank()).axis);
    std::rotate(order.begin(), axis + 1, order.end());
  }
  return order;
}

}  // namespace

template <>
void check(const QuantizeDescriptor& descriptor) {
  const QuantizeDescriptor& d = descriptor;
  require_set(d.x.data_type() != unset, "x.data_type");
  const std::vector<BlockScaled> outputs = outputs_of(d);
  check_types(outputs[0]);
  check_block(outputs[0]);

  require_scale(d, d.rounding != ScaleRounding::rceil, "rounding", e8m0);
  require_scale(d, d.power_of_two_scale, "power_of_two_scale", f32);
  check_tensor_scale(d, "tensor_scale", d.tensor_scale);
  check_tensor_scale(d, "computed_tensor_scale", d.computed_tensor_scale);
  require(!d.tensor_scale || !d.computed_tensor_scale,
          "tensor_scale is set, so computed_tensor_scale must not be");
  require_two_levels(d.format, d.tensor_scale || d.computed_tensor_scale,
                     "tensor_scale or computed_tensor_scale");

  if (d.column_y || d.column_scale) {
    require_set(d.column_y.has_value(), "column_y");
    require_set(d.column_scale.has_value(), "column_scale");
    const FormatParts format = parts_of(d.format);
    require_type("column_y", outputs[1].codes.data_type(), {type_or(d.y, format.element)});
    require_type("column_scale", outputs[1].scales.data_type(), {type_or(d.scale, format.scale)});
  }
  for (const BlockScaled& output : outputs) check_dims(output, d.x.dims());
}

template <>
void check(const DequantizeDescriptor& descriptor) {
  require_set(descriptor.x != TensorDescriptor(), "x");
  const BlockScaled input = input_of(descriptor);
  check_types(input);
  check_block(input);
  check_tensor_scale(descriptor, "tensor_scale", descriptor.tensor_scale);
  require_two_levels(descriptor.format, descriptor.tensor_scale.has_value(), "tensor_scale");
  check_dims(input, descriptor.x.dims());
}

template <>
void check_support(const QuantizeDescriptor& descriptor) {
  outputs_of(descriptor)[0].require_computable();
  check_tensor_scale_support("tensor_scale", descriptor.tensor_scale);
  check_tensor_scale_support("computed_tensor_scale", descriptor.computed_tensor_scale);
}

template <>
void check_support(const DequantizeDescriptor& descriptor) {
  input_of(descriptor).require_computable();
  check_tensor_scale_support("tensor_scale", descriptor.tensor_scale);
}

template <>
void complete(QuantizeDescriptor& descriptor) {
  QuantizeDescriptor& d = descriptor;
  complete_input("x", d.x);
  const DataType element = type_or(d.y, parts_of(d.format).element);
  const DataType scale_type = type_or(d.scale, parts_of(d.format).scale);
  const auto complete_output = [&](const BlockScaled& output, TensorDescriptor& codes,
                                   TensorDescriptor& scale) {
    const Order order = output_order(d, output);
    complete_tensor(codes, element, d.x.dims(), order);
    complete_scale(scale, scale_type, output, d.x.dims(), order);
  };
  const std::vector<BlockScaled> outputs = outputs_of(d);
  complete_output(outputs[0], d.y, d.scale);
  if (d.column_y && d.column_scale) complete_output(outputs[1], *d.column_y, *d.column_scale);
  complete_tensor_scale(d.tensor_scale);
  complete_tensor_scale(d.computed_tensor_scale);
}

template <>
void complete(DequantizeDescriptor& descriptor) {
  DequantizeDescriptor& d = descriptor;
  if (d.x.data_type() == unset) d.x.set_data_type(parts_of(d.format).element);
  complete_input("x", d.x);
  const Order order = stride_order(d.x);
  complete_tensor(d.y, f32, d.x.dims(), order);
  complete_scale(d.scale, parts_of(d.format).scale, input_of(d), d.x.dims(),
                 d.scale.dims().empty() ? order : row_major_order(d.x.rank()));
  complete_tensor_scale(d.tensor_scale);
}

}  // namespace kernels::detail

namespace kernels {

bool operator==(const BlockShape& a, const BlockShape& b) { return detail::equal_fields(a, b); }
std::string to_string(const BlockShape& block) { return detail::print_fields(block); }

KERNELS_EXPORT_DESCRIPTOR(QuantizeDescriptor);
KERNELS_EXPORT_DESCRIPTOR(DequantizeDescriptor);

}  // namespace kernels
