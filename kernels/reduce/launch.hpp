// The reduction kernels as the host sees them.
#pragma once

#include <kernels/tensor.hpp>

#include "kernels/common/shapes.hpp"
#include "kernels/platform/launch.hpp"

#include <cstddef>
#include <cstdint>

namespace kernels::detail::reduce {

enum class FoldKind : std::uint8_t { sum, norm2, product, extreme, indexed_extreme };

/// The compile-time choices that pick a kernel.
struct Variant {
  DataType input = DataType::f32;
  /// Whether the arithmetic is f64 with 64-bit indices, rather than f32 with 32-bit ones.
  bool accumulate_f64 = false;
  FoldKind fold = FoldKind::sum;

  constexpr std::size_t partial_bytes() const {
    const std::size_t real = accumulate_f64 ? 8 : 4;
    if (fold == FoldKind::product) return 16;
    return fold == FoldKind::sum || fold == FoldKind::extreme ? real : 2 * real;
  }
};

enum class TraversalKind : std::uint8_t { rows, columns, tiles, periodic };

/// Tiles size their boxes for this many resident blocks per compute unit.
inline constexpr int tile_blocks = 5;

/// The resident blocks per compute unit on NVIDIA: the most that leave a thread enough registers.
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

/// The options that turn the five folds into the nine modes.
struct FoldOptions {
  bool magnitude = false;
  bool negate = false;
  bool skip_zeros = false;
  bool ignore_nan = false;
};

/// What turns a fold's result into y and the indices. Outputs are numbered in x's memory order.
struct Epilogue {
  /// Either pointer may be null.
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

/// A thread of the second pass has this many loads in flight at once.
inline constexpr int merge_loads = 8;

/// The partial results of a split reduction, as [splits, outputs], and the grid of the second pass
/// that merges them. They take a few megabytes at most, so an int counts them.
struct Partials {
  void* data = nullptr;
  int outputs = 0;
  int splits = 1;
  /// A block of the second pass is `rows` x `columns` threads, with a column for each output. Both
  /// counts are powers of two.
  int rows = 1;
  int columns_log2 = 0;

  constexpr int blocks() const { return ceil_div(outputs, 1 << columns_log2); }
};

/// The arguments that every traversal takes.
struct Params {
  const void* x = nullptr;
  FoldOptions options;
  /// With more than one split, blocks write here and skip the epilogue.
  Partials partials;
  Epilogue epilogue;
};

/// Tiles only copy their packs, so those have this size for every type.
inline constexpr int tile_pack_bytes = 16;
constexpr int tile_width(int element_bytes) { return tile_pack_bytes / element_bytes; }

/// How x is cut into boxes that pass through shared memory. A box is a multidimensional tile, as in
/// TMA. It holds x's fastest axes whole, and a chunk of each of two more: a kept one and a reduced
/// one.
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
  /// Whether each position along `reduced` is a contiguous segment of its own, or the whole box is
  /// contiguous.
  bool segmented = false;
  /// The stride of `reduced` in shared memory. It keeps the alignment that each segment has in x.
  int pitch = 0;
  SmallDivider packs_per_segment;
  int packs_per_box = 0;
  /// The dynamic shared memory that a box takes.
  int box_bytes = 0;
  /// Whether x is loaded with the streaming hint.
  bool streaming = true;

  /// An output's elements in the box form `rows` of `row_length`, along the box's longest reduced
  /// axis. The block is `row_threads` x `column_threads` x `output_threads`: the last picks the
  /// output, and the first two divide its elements.
  SmallDivider output_threads;
  SmallDivider column_threads;
  int row_threads = 1;
  bool rows_along_chunks = false;
  /// These two leave out the chunk of `reduced`, which is the row if `rows_along_chunks`, and
  /// otherwise multiplies the count of rows.
  int row_length = 1;
  int rows = 1;
  int column_stride = 0;
  int64_t column_index_stride = 0;
  int64_t reduced_index_stride = 0;

  SmallIndexer output_smem_offset;
  SmallIndexer row_smem_offset;
  TileIndexer row_index;
  /// These three index the kept and the reduced axes outside the box.
  TileIndexer tile_offset;
  TileIndexer step_offset;
  TileIndexer step_index;

  constexpr int outputs() const { return kept.chunk * inner_outputs; }
  /// The threads that share an output.
  constexpr int threads_per_output() const { return column_threads.divisor() * row_threads; }
};

/// The bytes that span all the banks of shared memory.
inline constexpr int bank_row_bytes = 128;

/// Tiles for a small reduce size: a box holds whole outputs, and each thread folds its own.
struct SmallTiles : Tiles {
  static constexpr int max_elements = 64;

  /// The elements of an output, and each one's byte offset from the first, in the order of their
  /// indices.
  int elements = 0;
  int offsets[max_elements] = {};
  /// Where an output is contiguous, the greatest power of two that divides its bytes, up to
  /// `bank_row_bytes`.
  int alignment = 1;
};

/// Boxes of at most one pack per thread. A step is a series of boxes: every `period`-th chunk of
/// `reduced`, which puts them a whole number of packs apart.
struct PeriodicTiles : Tiles {
  SmallDivider period;
};

void launch(const Variant& variant, const Rows& shape, const Params& params, void* stream);
void launch(const Variant& variant, const Columns& shape, const Params& params, void* stream);
void launch(const Variant& variant, const Tiles& shape, const Params& params, void* stream);
void launch(const Variant& variant, const SmallTiles& shape, const Params& params, void* stream);
void launch(const Variant& variant, const PeriodicTiles& shape, const Params& params, void* stream);
/// Launches the second pass, which follows any traversal that had more than one split.
void launch_merge(const Variant& variant, const Params& params, void* stream);

}  // namespace kernels::detail::reduce
