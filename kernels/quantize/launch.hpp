// The quantization kernels as the host sees them.
#pragma once

#include <kernels/quantization.hpp>

#include "kernels/formats/quantized_tensor.hpp"
#include "kernels/quantize/producer.hpp"

#include <array>
#include <cstdint>

namespace kernels::detail::quantize {

/// Row tiles and square tiles take scale blocks whose length is a power of two, from this one on.
inline constexpr int min_scale_block = 2 * vec_size;

inline constexpr int vecs_per_thread = 4;
/// The vectors of four threads are whole words at 6 bits too.
inline constexpr int min_row_tile_threads = 4;
/// The threads of a scale block must lie within one wavefront.
inline constexpr int max_row_scale_block = 32 * vec_size;

/// The most vectors that a thread of the long-row kernel holds, and so the longest row that one
/// thread block can.
inline constexpr int long_row_vecs = 8;
inline constexpr int max_resident_row = long_row_vecs * block_threads * vec_size;

/// Where a scale is chosen by least squared error: the length of NVFP4's scale block, and the most
/// elements of an FP8 one, which no more than a wavefront shares.
inline constexpr int nvfp4_mse_block = 2 * vec_size;
inline constexpr int max_fp8_mse_block = 1 << 20;

inline constexpr int tile_log2 = 7;
inline constexpr int tile_side = 1 << tile_log2;

enum class Direction : std::uint8_t { encode, decode };

// Encoding only reads the values, and decoding the codes and the scales.

/// The f16, bf16 or f32 tensor.
struct HighPrecisionTensor {
  DataType type = DataType::unset;
  /// Whether each whole vector along the first dim is contiguous and aligned.
  bool aligned = false;
  void* data = nullptr;
  /// The elements from the first to the last, or 0 if the first dim is not contiguous.
  int64_t span = 0;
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

/// Rows that are cut into runs, and each run into tiles. A group of adjacent threads takes one
/// tile.
struct LongRowTiling {
  /// The tiles, which are fewer than 2^31.
  int count = 0;
  int threads_log2 = 0;
  /// The vectors of each thread.
  int vecs = 0;
  SmallDivider tiles_per_row;
  SmallDivider tiles_per_run;
  /// Whether each row lies `row_step` after the one before, which spares a walk through the dims.
  bool has_even_rows = false;
  Offsets row_step;
  int64_t row_length = 0;
  /// A scale block's length. With short scale blocks, the whole row's.
  int64_t run_length = 0;
};

/// A vector as long as a row. Where the pass has none, its type is unset and its data null.
struct RowVector : HighPrecisionTensor {
  int64_t stride = 0;
};

/// A tensor with one such vector for each row.
struct RowMatrix : RowVector {
  TileIndexer row_offset;
};

/// Of one tile of a row: the mean, and the sum of the squared deviations from it. RMSNorm takes the
/// mean to be 0.
struct Moments {
  float mean;
  float m2;
};

/// Like ScaleStage, for a norm whose rows take several tiles.
enum class MomentStage : std::uint8_t {
  compute,  ///< A tile is a row.
  store,    ///< Each tile stores its moments, and nothing is quantized.
  load,     ///< The moments of a row's tiles are merged.
};

struct ProducerArgs {
  Producer kind = Producer::none;
  MomentStage stage = MomentStage::compute;
  // Which tensors it has. A launch that reads fewer lines of its arguments starts sooner.
  bool has_weight = false;
  bool has_bias = false;
  bool has_second = false;
  bool has_residual_sum = false;
  bool has_unquantized = false;
  /// Whether the weight and the bias are f32 rather than of x's type.
  bool has_f32_parameters = false;
  /// The cache lines of each of the two, or 0 where they are strided.
  int prefetched_lines = 0;
  float inverse_length = 0;
  float epsilon = 0;
  float weight_offset = 0;
  /// The tiles in a row, and their length, in the stage `store`.
  int moments_per_row = 0;
  int moments_length = 0;
  Moments* moments = nullptr;
  RowVector weight;
  RowVector bias;
  /// The residual, or the half of x that SiLU-mul calls up.
  RowMatrix second;
  RowMatrix residual_sum;
  RowMatrix unquantized;

  std::array<RowVector*, 5> tensors() {
    return {&weight, &bias, &second, &residual_sum, &unquantized};
  }
};

/// The arguments of the long-row kernel. Scale blocks and codes both run along the first dim.
struct LongRowArgs {
  int grid_size = 0;
  /// The lanes that share a scale, as a power of two, or 0 where a whole tile does.
  int scale_block_lanes_log2 = 0;
  /// Whether every vector of every tensor is whole, contiguous and aligned.
  bool aligned = false;
  LongRowTiling tiling;
  HighPrecisionTensor high_precision;
  ProducerArgs producer;
  QuantizedTensor quantized;
};

/// How scale blocks lie in a square tile, which spans the first two dims. Unless the tile computes
/// the scales, these may be equal parts of larger scale blocks.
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
  Divider scales;
  /// A scale block is `runs` runs along the dim `run`, and a group of adjacent threads shares each
  /// run.
  int run = 0;
  int64_t runs = 1;
  int threads_log2 = 0;
  /// How many groups share out a scale block's runs, and how many each run.
  Divider groups_across;
  int64_t groups_along = 1;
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

/// The pass that writes f32 scales of least squared error. One group of lanes has a scale block.
struct Fp8MseScaleArgs : ScaleArgs {};

/// The pass that writes e4m3 scales of least squared error, with a thread for each.
struct Nvfp4MseScaleArgs {
  int grid_size = 0;
  int64_t scales = 0;
  /// The dim that scale blocks run along.
  int along = 0;
  HighPrecisionTensor high_precision;
  QuantizedTensor quantized;
};

struct TensorScaleArgs {
  int grid_size = 0;
  RowTiling tiling;
  /// The adjacent threads that are sure to have the same tensor scale.
  int threads_per_scale = 0;
  HighPrecisionTensor high_precision;
  float* tensor_scale = nullptr;
  Geometry geometry;
};

/// Sets every scale of a tensor, of 4 bytes or 1, to the same bits, or else to the given scales.
struct FillArgs {
  int grid_size = 0;
  DataType type = DataType::f32;
  std::uint32_t bits = 0;
  /// False where x is empty.
  bool has_successor = true;
  bool broadcasts_given = false;
  const float* given_scales = nullptr;
  void* scales = nullptr;
  int64_t count = 0;
  Indexer offset;
};

void launch(Direction direction, const RowArgs& args, void* stream);
void launch(Direction direction, const TileArgs& args, void* stream);
void launch(Direction direction, const ElementArgs& args, void* stream);
void launch(const ScaleArgs& args, void* stream);
void launch(const Fp8MseScaleArgs& args, void* stream);
void launch(const Nvfp4MseScaleArgs& args, void* stream);
void launch(const LongRowArgs& args, void* stream);
void launch(const TensorScaleArgs& args, void* stream);
void launch(const FillArgs& args, void* stream);

}  // namespace kernels::detail::quantize
