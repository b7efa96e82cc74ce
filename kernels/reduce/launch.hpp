// The reduction kernels as the host sees them.
#pragma once

#include <kernels/tensor.hpp>

#include "kernels/common/shapes.hpp"
#include "kernels/platform/launch.hpp"

#include <cstddef>
#include <cstdint>

namespace kernels::detail::reduce {

enum class FoldKind : std::uint8_t { sum, norm2, product, extreme, indexed_extreme };

/// Picks a kernel.
struct Variant {
  DataType input = DataType::f32;
  /// Arithmetic in f64 with 64-bit indices, rather than f32 with 32-bit ones.
  bool accumulate_f64 = false;
  FoldKind fold = FoldKind::sum;

  constexpr std::size_t partial_bytes() const {
    const std::size_t real = accumulate_f64 ? 8 : 4;
    if (fold == FoldKind::product) return 16;
    return fold == FoldKind::sum || fold == FoldKind::extreme ? real : 2 * real;
  }
};

enum class TraversalKind : std::uint8_t { rows, columns, tiles, periodic };

/// Tiles size their boxes for this many blocks in a compute unit.
inline constexpr int tile_blocks = 5;

/// The blocks that an NVIDIA compute unit holds at once: the most that leave a lane enough
/// registers.
constexpr int resident_blocks(TraversalKind traversal, int element_bytes, bool accumulate_f64,
                              FoldKind fold) {
  const bool widened = accumulate_f64 && element_bytes < 8;
  if (traversal == TraversalKind::tiles) return accumulate_f64 ? tile_blocks - 1 : tile_blocks;
  if (widened) return 2;

  const bool large_state =
      fold == FoldKind::norm2 || fold == FoldKind::product ||
      (fold == FoldKind::indexed_extreme && traversal == TraversalKind::columns);
  return traversal != TraversalKind::rows && element_bytes == 2 && large_state ? 3 : 4;
}

/// Turns the five folds into the nine modes.
struct FoldOptions {
  bool magnitude = false;
  bool negate = false;
  bool skip_zeros = false;
  bool ignore_nan = false;
};

/// Where results go. Outputs are numbered in x's memory order.
struct Epilogue {
  /// Either may be null.
  void* y = nullptr;
  void* indices = nullptr;
  DataType y_type = DataType::f32;
  bool indices_are_i64 = false;
  bool average = false;
  /// The common case: y has x's type, y and the indices hold the outputs in their order, beta is 0,
  /// and all outputs have the same count.
  bool plain = false;
  double alpha = 1;
  double beta = 0;
  /// What an average divides by, unless each sample has a length of its own.
  double count = 0;
  Sequences sequences;
  Divider outputs_per_sample;
  Indexer y_offset;
  Indexer indices_offset;
};

/// A merging thread has this many loads in flight at once.
inline constexpr int merge_loads = 8;

/// The results of a split pass, as [splits, outputs], and the grid that merges them. They take a
/// few megabytes at most, so an int counts them.
struct Partials {
  void* data = nullptr;
  int outputs = 0;
  int splits = 1;
  /// A merging block has `rows` threads for each of its outputs. Both counts are powers of two.
  int rows = 1;
  int columns_log2 = 0;

  constexpr int blocks() const { return ceil_div(outputs, 1 << columns_log2); }
};

/// What every traversal is given.
struct Params {
  const void* x = nullptr;
  FoldOptions options;
  /// With more than one split, blocks write here instead of to `results`.
  Partials partials;
  Epilogue epilogue;
};

/// No lane folds a pack of a tile whole, so it has this size for every type.
inline constexpr int tile_pack_bytes = 16;
constexpr int tile_width(int element_bytes) { return tile_pack_bytes / element_bytes; }

/// A box of x that passes through shared memory. Its fastest axes lie in it whole, and two more are
/// cut into chunks: a kept one and a reduced one. "Places" are offsets in shared memory.
struct Tiles {
  /// An axis cut into chunks. Its extent is 1 where the box needs no such axis.
  struct ChunkedAxis {
    int64_t extent = 1;
    int64_t stride = 0;
    int chunk = 1;
    SmallDivider chunks;
  };

  Partition partition;
  ChunkedAxis kept;
  ChunkedAxis reduced;
  int steps = 1;
  /// Elements from x's first to its last, and from the last 16-byte boundary to its first.
  int64_t span = 0;
  int misalignment = 0;

  /// The span of the whole axes, and the outputs among them.
  int inner_span = 1;
  int inner_outputs = 1;
  /// Whether each position of `depth` is a run of memory of its own, or all make one.
  bool segmented = false;
  /// The stride of `depth` in shared memory. It keeps each segment's alignment.
  int pitch = 0;
  SmallDivider packs_per_segment;
  int packs_per_box = 0;
  /// The shared memory that tiles take.
  int box_bytes = 0;
  /// Whether the cache is told to drop x first.
  bool streaming = true;

  /// A block is `line_parts` x `along_parts` x `lanes` threads, and a lane owns an output. Its
  /// elements form lines along the longest reduced axis of the box, which may be `depth`.
  SmallDivider output_threads;
  SmallDivider column_threads;
  int row_threads = 1;
  bool rows_along_chunks = false;
  /// Not counting `depth`, which multiplies one or the other.
  int row_length = 1;
  int rows = 1;
  int column_stride = 0;
  int64_t column_index_stride = 0;
  int64_t reduced_index_stride = 0;

  SmallIndexer output_smem_offset;
  SmallIndexer row_smem_offset;
  TileIndexer row_index;
  /// The kept and the reduced axes outside the box.
  TileIndexer tile_offset;
  TileIndexer step_offset;
  TileIndexer step_index;

  constexpr int outputs() const { return kept.chunk * inner_outputs; }
  /// The threads that share an output.
  constexpr int threads_per_output() const { return column_threads.divisor() * row_threads; }
};

/// Shared memory's banks come round again after this.
inline constexpr int bank_row_bytes = 128;

/// A box with the whole depth, in which no two lanes share an output.
struct SmallTiles : Tiles {
  static constexpr int max_elements = 64;

  /// Of an output, and the bytes from its first to each, in the order of their indices.
  int elements = 0;
  int offsets[max_elements] = {};
  /// Where an output is one run of memory, the power of two that divides its bytes, up to a row of
  /// banks.
  int alignment = 1;
};

/// Boxes of at most a pack for each thread. A step is a stack: every `stacks`-th chunk of `depth`,
/// which puts its boxes a whole number of packs apart.
struct PeriodicTiles : Tiles {
  SmallDivider period;
};

void launch(const Variant& variant, const Rows& shape, const Params& params, void* stream);
void launch(const Variant& variant, const Columns& shape, const Params& params, void* stream);
void launch(const Variant& variant, const Tiles& shape, const Params& params, void* stream);
void launch(const Variant& variant, const SmallTiles& shape, const Params& params, void* stream);
void launch(const Variant& variant, const PeriodicTiles& shape, const Params& params, void* stream);
/// Follows any of those when it had more than one split.
void launch_merge(const Variant& variant, const Params& params, void* stream);

}  // namespace kernels::detail::reduce
