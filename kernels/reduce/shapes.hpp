// How a grid covers a tensor that has kept axes, with one output for each position among them, and
// reduced axes. The host fills these in, and rows.hpp, columns.hpp and matrix_tiles.hpp traverse
// them. Offsets count elements.
#pragma once

#include "kernels/common/indexer.hpp"
#include "kernels/common/loads.hpp"
#include "kernels/reduce/sequences.hpp"

#include <cstdint>

namespace kernels::detail::reduce {

/// A tile is the outputs of one block. The reduced axes are cut into steps, and `splits` blocks
/// take a tile's steps in turn (split-K), so that the grid as a whole passes over memory once.
struct Partition {
  SmallDivider tiles;
  int splits = 1;

  struct BlockIndex {
    int tile;
    int split;
  };

  constexpr int64_t blocks() const { return int64_t{tiles.divisor()} * splits; }
  constexpr BlockIndex block_index(int block) const {
    const auto [split, tile] = tiles.divide(block);
    return {tile, split};
  }
};

/// The fastest axis is reduced: each output has `segments` runs of `length` elements.
struct Rows {
  Partition partition;
  /// The threads that share an output, as a power of two.
  int threads_per_row_log2 = 0;
  int64_t outputs = 0;
  int64_t segments = 0;
  int64_t length = 0;
  int64_t stride = 0;
  /// Whether every segment is whole packs, given an aligned pointer.
  bool whole_packs = false;

  /// Whether a thread's loads take one cache line in several parts. With a streaming hint the cache
  /// could drop the line between them, and x would be read twice.
  bool splits_cache_lines = false;

  // The next four fields depend on the call's pointer.
  int misalignment = 0;
  /// The most whole packs in a segment, and the most peeled elements.
  Divider packs;
  Divider peeled;
  /// The steps in an output's packs. In each, a thread loads one fragment.
  int steps = 0;

  int64_t index_stride = 0;
  Indexer output_offset;
  Indexer segment_offset;
  Indexer segment_index;
};

/// The fastest axis is kept: the outputs are `outer_size` x `width`, and each reduces `reduce_size`
/// elements.
struct Columns {
  Partition partition;
  /// A block is `block_height` x `block_width` threads. A thread owns one pack of outputs.
  SmallDivider block_width;
  int block_height = 1;
  int64_t outer_size = 0;
  int64_t width = 0;
  int64_t stride = 0;
  int64_t reduce_size = 0;
  Divider packs_in_width;
  /// `block_width` again, as a divider for 64-bit positions.
  Divider gather_width;
  /// Whether every pack is whole and aligned. Otherwise it is moved element by element.
  bool whole_packs = false;
  /// In a batch of sequences, each sample has a reduce size of its own.
  Sequences sequences;
  Divider outer_per_sample;
  Indexer outer_offset;
  Indexer reduced_offset;
};

/// For the single pass: the rows of one matrix, or the columns of a batch of matrices. A row has no
/// gaps, and an int holds every offset.
struct Matrices {
  /// A block of columns is one cache line of packs wide.
  static constexpr int block_width = cache_line_bytes / 16;
  static constexpr int block_height = block_threads / block_width;

  Partition partition{};
  SmallDivider tiles_per_matrix{};
  /// Whether each row gives an output, rather than each column.
  bool reduces_rows = false;
  int rows = 0;
  int columns = 0;
  int row_stride = 0;
  int matrix_stride = 0;
  /// Of the call's pointer. Columns need it to be 0.
  int misalignment = 0;
};

}  // namespace kernels::detail::reduce
