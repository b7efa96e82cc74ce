// What a descriptor says of its blocks, for validation, scheduling and the references alike.
#pragma once

#include <kernels/quantization.hpp>

#include "kernels/quantize/producer.hpp"

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

namespace kernels::detail {

/// The extent of a block that spans its dim, however long that is.
inline constexpr std::int64_t whole_dim = std::numeric_limits<std::int64_t>::max();

struct FormatParts {
  DataType element;
  DataType scale;
  std::int64_t block;
};

FormatParts parts_of(BlockFormat format);

constexpr bool is_per_tensor(BlockFormat format) {
  return format == BlockFormat::fp8_per_tensor || format == BlockFormat::int8_per_tensor;
}

/// What a tiled layout pads the rows and the columns of a matrix of scales to multiples of.
struct ScaleTile {
  std::int64_t rows;
  std::int64_t columns;
};

ScaleTile tile_of(ScaleLayout layout);

struct Blocks {
  /// One for each dim.
  Dims extents;
  int axis = 0;
  /// A vector has none.
  std::optional<int> neighbour{};
  /// Whether a block that spans an empty dim has a scale, as in the formats per row and per tensor.
  bool may_be_empty = false;

  /// The blocks along each of a tensor's dims.
  Dims counts(const Dims& dims) const;
};

/// A tensor of values with one set of codes and scales, in either direction.
struct BlockScaled {
  /// Under SiLU-mul, the gate's half of x.
  TensorDescriptor values;
  const TensorDescriptor& codes;
  const TensorDescriptor& scales;
  const char* values_name;
  const char* codes_name;
  const char* scales_name;
  BlockFormat format;
  const BlockShape& block;
  ScaleLayout scale_layout;
  DataType compute_type;
  /// The one that is given or computed.
  const OptionalTensor& tensor_scale;
  bool dequantizes = false;
  bool has_producer = false;
  /// Whether `block` is transposed, to run down the columns.
  bool column_wise = false;

  Blocks blocks(int rank) const;
  /// The scale tensor's, for elements with these dims.
  Dims scale_dims(const Dims& dims) const;

  // The rest need complete tensors.

  /// Whether i8 codes are integers, rather than MX's sixty-fourths.
  bool has_integer_codes() const;
  /// What a step along each of the values' dims adds to the tensor scale's offset.
  Dims tensor_scale_strides() const;
  /// The dim that the codes are packed along.
  int pack_dim() const;
  /// Refuses what neither the kernels nor the references compute.
  void require_computable() const;
};

BlockScaled input_of(const DequantizeDescriptor& descriptor);
/// y with its scale, and then column_y with its own where the descriptor has them.
std::vector<BlockScaled> outputs_of(const QuantizeDescriptor& descriptor);

}  // namespace kernels::detail
