// How a grid covers a tensor that has kept axes (one output each) and reduced axes (the depth).
// The host fills these in; rows.hpp and columns.hpp walk them. Offsets count
// elements.
#pragma once

#include "kernels/common/indexer.hpp"
#include "kernels/common/sequences.hpp"
#include "kernels/platform/launch.hpp"

#include <cstdint>

namespace kernels::detail {

using platform::block_threads;

/// A lane issues this many packs' loads before it uses any.
inline constexpr int loads_per_thread = 4;

/// The elements in a pack: 16 bytes, but no more than the 8 that a lane has registers to fold.
constexpr int pack_width(int element_bytes) { return element_bytes == 1 ? 8 : 16 / element_bytes; }

/// A tile is the outputs of one block. The depth is cut into steps, and `splits` blocks share a
/// tile's steps in turn, so that the grid as a whole sweeps memory once.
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
  /// Lanes per output, as a power of two.
  int threads_per_row_log2 = 0;
  int64_t outputs = 0;
  int64_t segments = 0;
  int64_t length = 0;
  int64_t stride = 0;
  /// Whether every segment is whole packs, given an aligned pointer.
  bool whole_packs = false;

  /// Whether a lane's loads take one cache line in several parts. Told of a last use, the cache can
  /// drop the line between them, and x is then read twice.
  bool splits_cache_lines = false;

  // The next four depend on the call's pointer.
  /// Elements from the last pack boundary to the tensor's start.
  int misalignment = 0;
  /// The most whole packs in a segment, and the most elements outside them.
  Divider packs;
  Divider peeled;
  /// The batches of packs in a lane's depth.
  int steps = 0;

  int64_t index_stride = 0;
  Indexer output_offset;
  Indexer segment_offset;
  Indexer segment_index;
};

/// The fastest axis is kept: lines of `width` outputs, each output over `depth` elements.
struct Columns {
  Partition partition;
  /// A block is `rows` x `lanes` threads. A lane owns one pack of a line.
  SmallDivider block_width;
  int block_height = 1;
  int64_t outer_size = 0;
  int64_t width = 0;
  int64_t stride = 0;
  int64_t reduce_size = 0;
  Divider packs_in_width;
  /// `lanes` again, to divide a position in a line by.
  Divider gather_width;
  /// Whether every pack is whole and aligned. Otherwise it is moved element by element.
  bool whole_packs = false;
  /// For sequences, which have a depth of their own each.
  Sequences sequences;
  Divider outer_per_sample;
  Indexer outer_offset;
  Indexer reduced_offset;
};

}  // namespace kernels::detail
