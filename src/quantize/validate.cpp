// What makes a quantization valid, and the tensors that follow from x and the format.
#include "kernels/quantize/launch.hpp"
#include "src/core/exports.hpp"
#include "src/quantize/blocks.hpp"
#include "src/quantize/fields.hpp"
#include "src/quantize/validate_producer.hpp"

#include <algorithm>
#include <limits>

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
  if (format.scale == f32 && p.dequantizes) {
    require_type("scale", p.scales.data_type(), {f32, f16, bf16, e8m0});
  } else {
    require_type("scale", p.scales.data_type(), {format.scale});
  }
  if (format.scale == f32 && format.element == e4m3) {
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
  require(!is_per_tensor(p.format) || (!block.size && block.extents.empty()), "block is ", block,
          ", but the format ", p.format, " has one block for all of x");
  require(parts_of(p.format).block != whole_dim || p.scale_layout == ScaleLayout::linear,
          "scale_layout is ", p.scale_layout, ", but the format ", p.format, " needs linear");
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
void check_tensor_scale(const Descriptor& d, const BlockScaled& p, const char* name,
                        const OptionalTensor& tensor) {
  if (!tensor) return;
  require_scale(d, true, name, e4m3);
  const int rank = d.x.rank();
  if (tensor->rank() == 0 || tensor->element_count() == 1 || rank == 0) return;

  require(rank > 2, name, " has dims ", tensor->dims(), ", but must be one element");
  const Dims batch(d.x.dims().begin(), d.x.dims().end() - 2);
  Dims padded = batch;
  padded.resize(rank, 1);
  require(tensor->dims() == batch || tensor->dims() == padded, name, " has dims ", tensor->dims(),
          ", but must be one element, or have one for each matrix: ", batch);
  const Dims extents = p.blocks(rank).extents;
  require(std::count(extents.begin(), extents.end() - 2, 1) == rank - 2, name,
          " has one element for each matrix, but a block spans several matrices");
}

void check_mse_scale(const QuantizeDescriptor& d) {
  require(type_or(d.scale, parts_of(d.format).scale) != e8m0,
          "mse_scale is set, but it is for e4m3 and f32 scales, and these are e8m0");
  require(!d.power_of_two_scale && !d.amax_upper_bound && !d.given_scale,
          "mse_scale is set, so power_of_two_scale, amax_upper_bound and given_scale must not be");
}

/// The settings that only f32 scales have.
void check_f32_scaling(const QuantizeDescriptor& d, const BlockScaled& output) {
  require_scale(d, d.power_of_two_scale, "power_of_two_scale", f32);
  require_scale(d, d.given_scale.has_value(), "given_scale", f32);
  require_scale(d, d.amax_upper_bound.has_value(), "amax_upper_bound", f32);
  using Limits = std::numeric_limits<float>;
  const double bound = d.amax_upper_bound.value_or(1);
  require(bound >= Limits::min() && bound <= Limits::max(), "amax_upper_bound is ", bound,
          ", but must be positive and within the normal range of f32");
  if (d.max_value) {
    const DataType element = type_or(d.y, parts_of(d.format).element);
    require(element == e4m3_fnuz,
            "max_value is set, but it is for e4m3_fnuz elements, and these are ", element);
    require(d.max_value == 224 || d.max_value == 240, "max_value is ", d.max_value,
            ", but must be 224 or 240");
  }
  if (!d.given_scale) return;

  const auto excludes = [](bool is_set, const char* field) {
    require(!is_set, "given_scale is set, so ", field, " must not be");
  };
  excludes(d.power_of_two_scale, "power_of_two_scale");
  excludes(d.amax_upper_bound.has_value(), "amax_upper_bound");
  excludes(d.scale_layout != ScaleLayout::linear, "scale_layout");
  excludes(d.column_y.has_value(), "column_y");
  if (d.x.rank() > 0 && d.given_scale->element_count() != 1) {
    require_dims("given_scale", *d.given_scale, output.scale_dims(output.values.dims()),
                 "unless it is one element");
  }
}

void check_given_scale_support(const TensorDescriptor& given, const TensorDescriptor& scale) {
  require_supported_type("given_scale", given.data_type(), {f32});
  if (given.size_bytes() <= sizeof(float)) return;
  for (int d = 0; d < scale.rank(); ++d) {
    require_support(scale.dims()[d] == 1 || given.strides()[d] == scale.strides()[d],
                    "given_scale has strides ", given.strides(), ", and only the scale's ",
                    scale.strides(), " are supported");
  }
}

void check_mse_support(const QuantizeDescriptor& d, const BlockScaled& output) {
  require_support(d.producer == Producer::none, "mse_scale is set, and the producer ", d.producer,
                  " is not supported with it");
  const Dims extents = output.blocks(d.x.rank()).extents;
  if (d.scale.data_type() == f32) {
    require_support(d.y.data_type() == e4m3, "mse_scale is set, and under f32 scales it takes ",
                    "e4m3 elements alone, not ", d.y.data_type());
    int64_t elements = 1;
    for (int dim = 0; dim < d.x.rank(); ++dim) elements *= std::min(extents[dim], d.x.dims()[dim]);
    require_support(elements <= quantize::max_fp8_mse_block, "a block has ", elements,
                    " elements, and with mse_scale the limit is ", quantize::max_fp8_mse_block);
    return;
  }
  require_support(std::ranges::count(extents, quantize::nvfp4_mse_block) == 1 &&
                      std::ranges::count(extents, 1) == d.x.rank() - 1,
                  "the blocks are ", extents, ", and with mse_scale only ",
                  quantize::nvfp4_mse_block, " along one axis is supported");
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
  if (output.has_producer) return row_major_order(d.x.rank());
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
  if (d.mse_scale) check_mse_scale(d);
  check_f32_scaling(d, outputs[0]);
  check_producer(d, outputs[0]);
  check_tensor_scale(d, outputs[0], "tensor_scale", d.tensor_scale);
  check_tensor_scale(d, outputs[0], "computed_tensor_scale", d.computed_tensor_scale);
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
  for (const BlockScaled& output : outputs) check_dims(output, output.values.dims());
}

template <>
void check(const DequantizeDescriptor& descriptor) {
  require_set(descriptor.x != TensorDescriptor(), "x");
  const BlockScaled input = input_of(descriptor);
  check_types(input);
  check_block(input);
  check_tensor_scale(descriptor, input, "tensor_scale", descriptor.tensor_scale);
  require_two_levels(descriptor.format, descriptor.tensor_scale.has_value(), "tensor_scale");
  check_dims(input, descriptor.x.dims());
}

template <>
void check_support(const QuantizeDescriptor& descriptor) {
  const std::vector<BlockScaled> outputs = outputs_of(descriptor);
  for (const BlockScaled& output : outputs) output.require_computable();
  check_producer_support(descriptor, outputs[0]);
  if (descriptor.mse_scale) check_mse_support(descriptor, outputs[0]);
  if (descriptor.given_scale) check_given_scale_support(*descriptor.given_scale, descriptor.scale);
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
    complete_tensor(codes, element, output.values.dims(), order);
    complete_scale(scale, scale_type, output, output.values.dims(), order);
  };
  const std::vector<BlockScaled> outputs = outputs_of(d);
  complete_output(outputs[0], d.y, d.scale);
  if (d.column_y && d.column_scale) complete_output(outputs[1], *d.column_y, *d.column_scale);
  complete_tensor_scale(d.tensor_scale);
  complete_tensor_scale(d.computed_tensor_scale);
  if (OptionalTensor& given = d.given_scale) {
    if (given->dims() == d.scale.dims() && given->strides().empty())
      given->set_stride(d.scale.strides());
    complete_tensor(*given, f32, {1}, {0});
  }
  complete_producer(d);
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
