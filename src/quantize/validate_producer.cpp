#include "src/quantize/validate_producer.hpp"

#include "src/core/errors.hpp"
#include "src/core/tensors.hpp"

#include <algorithm>

namespace kernels::detail {
namespace {

/// Each thread merges the moments of its row's tiles, which are then 64 at most.
constexpr int64_t max_norm_length = 1 << 20;

void check_norm(const QuantizeDescriptor& d) {
  const auto only_for_norms = [&](bool is_set, const char* field) {
    require(!is_set || is_norm(d.producer), field,
            " is set, but it is for rms_norm and layer_norm, and the producer is ", d.producer);
  };
  only_for_norms(d.weight.has_value(), "weight");
  only_for_norms(d.bias.has_value(), "bias");
  only_for_norms(d.zero_centered_weight, "zero_centered_weight");
  only_for_norms(d.epsilon != QuantizeDescriptor().epsilon, "epsilon");
  only_for_norms(d.residual.has_value(), "residual");
  only_for_norms(d.residual_sum.has_value(), "residual_sum");

  check_epsilon(d.epsilon);
  if (d.zero_centered_weight)
    require_set(d.weight.has_value(), "zero_centered_weight is set, but weight");
  if (d.residual) require_set(d.residual_sum.has_value(), "residual_sum");
  if (d.residual_sum) require_set(d.residual.has_value(), "residual");
  if (d.x.rank() == 0) return;
  if (d.weight) require_dims("weight", *d.weight, {d.x.dims().back()}, "for x's rows");
  if (d.bias) require_dims("bias", *d.bias, {d.x.dims().back()}, "for x's rows");
}

void check_like_values(const char* name, const OptionalTensor& tensor, const BlockScaled& output) {
  if (!tensor) return;
  require_type(name, tensor->data_type(), {output.values.data_type()});
  require_dims(name, *tensor, output.values.dims(), "for the producer's rows");
}

/// A row's bytes must not depend on the other rows.
void check_row_wise(const QuantizeDescriptor& d, const BlockScaled& output) {
  const auto spans_rows = [&](bool is_set, const char* field, const char* advice = "") {
    require(!is_set, field, " depends on other rows, so it does not go with the producer ",
            d.producer, advice);
  };
  spans_rows(d.column_y.has_value(), "column_y");
  spans_rows(d.computed_tensor_scale.has_value(), "computed_tensor_scale", ": give a tensor_scale");
  spans_rows(is_per_tensor(d.format) && !d.given_scale, "a scale per tensor",
             " unless it is given");
  const int last = d.x.rank() - 1;
  if (last < 0) return;
  const Blocks blocks = output.blocks(last + 1);
  require(blocks.axis == last, "the blocked axis is ", blocks.axis, ", but the producer ",
          d.producer, " needs the last");
  spans_rows(
      !d.given_scale && std::count(blocks.extents.begin(), blocks.extents.end() - 1, 1) < last,
      "a block of several rows");
}

}  // namespace

void check_producer(const QuantizeDescriptor& d, const BlockScaled& output) {
  check_norm(d);
  if (d.producer == Producer::none) {
    require(!d.unquantized, "unquantized is set, but there is no producer");
    return;
  }
  require(d.producer != Producer::silu_mul || d.x.rank() == 0 || d.x.dims().back() % 2 == 0,
          "x has dims ", d.x.dims(), ", but silu_mul needs rows of two equal halves");
  check_like_values("residual", d.residual, output);
  check_like_values("residual_sum", d.residual_sum, output);
  check_like_values("unquantized", d.unquantized, output);
  check_row_wise(d, output);
}

void complete_producer(QuantizeDescriptor& d) {
  const DataType type = d.x.data_type();
  const Dims row = {d.x.dims().back()};
  if (d.weight) complete_tensor(*d.weight, type, row, {0});
  if (d.bias) complete_tensor(*d.bias, d.weight ? d.weight->data_type() : type, row, {0});
  for (OptionalTensor* matrix : {&d.residual, &d.residual_sum, &d.unquantized}) {
    if (*matrix) complete_tensor(**matrix, type, d.y.dims(), row_major_order(d.x.rank()));
  }
}

void check_producer_support(const QuantizeDescriptor& d, const BlockScaled& output) {
  if (d.producer == Producer::none) return;
  const DataType type = d.x.data_type();
  if (d.weight) require_supported_type("weight", d.weight->data_type(), {type, DataType::f32});
  if (d.bias) require_supported_type("bias", d.bias->data_type(), {type, DataType::f32});
  if (d.bias && d.weight)
    require_supported_type("bias", d.bias->data_type(), {d.weight->data_type()});

  const int64_t length = d.y.dims().back();
  require_support(!is_norm(d.producer) || length <= max_norm_length, "x has rows of ", length,
                  " elements, and a norm supports ", max_norm_length, " at most");
  const int bits = bits_of(d.y.data_type());
  const int64_t block = output.blocks(d.x.rank()).extents.back();
  require_support(block >= length || block * bits % 8 == 0, "block has ", block, " elements of ",
                  d.y.data_type(), ", and a producer supports only whole bytes");
  if (d.y.element_count() == 0) return;
  const bool packed_along_rows =
      length > 1 ? d.y.strides().back() == 1 : bits == 8 || d.y.dims()[output.pack_dim()] == 1;
  require_support(packed_along_rows, "y has strides ", d.y.strides(),
                  ", and a producer supports only packing along the last dim");
}

}  // namespace kernels::detail
