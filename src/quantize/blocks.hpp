// What a descriptor says of its blocks, for validation, scheduling and the references alike.
#pragma once

#include <kernels/quantization.hpp>

#include <cstdint>
#include <optional>
#include <vector>

namespace kernels::detail {

struct FormatParts {
  DataType element;
  DataType scale;
  std::int64_t block;
};

FormatParts parts_of(BlockFormat format);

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

  /// The blocks along each of a tensor's dims.
  Dims counts(const Dims& dims) const;
};

/// A tensor of values with one set of codes and scales, in either direction.
struct BlockScaled {
  const TensorDescriptor& values;
  const TensorDescriptor& codes;
  const TensorDescriptor& scales;
  const char* values_name;
  const char* codes_name;
  const char* scales_name;
  BlockFormat format;
  const BlockShape& block;
  ScaleLayout scale_layout;
  DataType compute_type;
  /// Whether `block` is transposed, to run down the columns.
  bool column_wise = false;

  Blocks blocks(int rank) const;
  /// The scale tensor's, for elements with these dims.
  Dims scale_dims(const Dims& dims) const;

  // These two need complete tensors.

  /// The dim that the codes are packed along.
  int pack_dim() const;
  /// Refuses what neither the kernels nor the references compute.
  void require_computable() const;
};

BlockScaled input_of(const DequantizeDescriptor& descriptor);
/// y with its scale, and then column_y with its own where the descriptor has them.
std::vector<BlockScaled> outputs_of(const QuantizeDescriptor& descriptor);

}  // namespace kernels::detail
