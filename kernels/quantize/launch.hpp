// The quantization kernels as the host sees them.
#pragma once

#include <kernels/quantization.hpp>

#include "kernels/formats/quantized_tensor.hpp"

#include <cstdint>

namespace kernels::detail::quantize {

/// Row tiles and square tiles take scale blocks whose length is a power of two, from this one on.
inline constexpr int min_scale_block = 2 * vec_size;

inline constexpr int vecs_per_thread = 4;
/// The vectors of four threads are whole words at 6 bits too.
inline constexpr int min_row_tile_threads = 4;
/// The threads of a scale block must lie within one wavefront.
inline constexpr int max_row_scale_block = 32 * vec_size;

inline constexpr int tile_log2 = 7;
inline constexpr int tile_side = 1 << tile_log2;

enum class Direction : std::uint8_t { encode, decode };

// Encoding only reads the values, and decoding the codes and the scales.

/// The f16, bf16 or f32 tensor.
struct HighPrecisionTensor {
  DataType type = DataType::f32;
  /// Whether each whole vector along the first dim is contiguous and aligned.
  bool aligned = false;
  void* data = nullptr;
};

/// The rows along a geometry's first dim. A group of adjacent threads takes one tile of one row.
struct RowTiling {
  int64_t rows = 0;
  int threads_log2 = 0;
};

// `grid_size` counts the thread blocks that have elements. In encoding, further ones write the
// scales' padding.

/// The arguments of the row kernels. Scale blocks and codes both run along the first dim.
struct RowArgs {
  int grid_size = 0;
  RowTiling tiling;
  /// The lanes that share a scale, as a power of two.
  int scale_block_lanes_log2 = 0;
  HighPrecisionTensor high_precision;
  QuantizedTensor quantized;
};

/// How scale blocks lie in a square tile, which spans the first two dims.
struct ScaleBlockShape {
  /// The dim that scale blocks run along. The kernels call that direction a row, whichever dim it
  /// is.
  int along = 0;
  int length_log2 = 0;
  /// The rows in a scale block, as a power of two: 1, or a multiple of 8.
  int rows_log2 = 0;
  /// Whether adjacent threads take adjacent rows, rather than the scale blocks of one row.
  bool rows_fastest = true;
};

struct TileArgs {
  static constexpr int max_tensors = 2;

  int grid_size = 0;
  int count = 1;
  HighPrecisionTensor high_precision;
  ScaleBlockShape shapes[max_tensors];
  QuantizedTensor tensors[max_tensors];
};

/// The general path's first pass, which writes the scales.
struct ScaleArgs {
  int grid_size = 0;
  int64_t scales = 0;
  /// A scale block is `runs` runs along the dim `run`, and a group of adjacent threads shares each
  /// run.
  int run = 0;
  int64_t runs = 1;
  int threads_log2 = 0;
  HighPrecisionTensor high_precision;
  QuantizedTensor quantized;
};

/// The general path's second pass, which reads the scales and converts the elements.
struct ElementArgs {
  int grid_size = 0;
  int64_t vecs = 0;
  HighPrecisionTensor high_precision;
  QuantizedTensor quantized;
};

struct TensorScaleArgs {
  int grid_size = 0;
  RowTiling tiling;
  HighPrecisionTensor high_precision;
  float* tensor_scale = nullptr;
  Geometry geometry;
};

void launch(Direction direction, const RowArgs& args, void* stream);
void launch(Direction direction, const TileArgs& args, void* stream);
void launch(Direction direction, const ElementArgs& args, void* stream);
void launch(const ScaleArgs& args, void* stream);
/// Launches two kernels, or one for an empty tensor.
void launch(const TensorScaleArgs& args, void* stream);

}  // namespace kernels::detail::quantize
