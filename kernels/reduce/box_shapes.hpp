// How a grid covers x in the tiled traversals. The host fills these in.
#pragma once

#include "kernels/reduce/shapes.hpp"

namespace kernels::detail::reduce {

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

}  // namespace kernels::detail::reduce
