// The pass that copies an input of another layout into the output, as the host sees it.
#pragma once

#include "kernels/batchnorm/extents.hpp"
#include "kernels/common/loads.hpp"

namespace kernels::detail::batchnorm {

/// The most packs that a tile touches in either tensor, and that it takes in shared memory.
inline constexpr int transposed_tile_packs = loads_per_thread * block_threads;
inline constexpr int staged_tile_packs = transposed_tile_packs * 5 / 4;

/// Each of the two tensors is contiguous along an axis of its own. A tile is a rectangle over those
/// two axes, and all others are the batch.
struct Transpose {
  /// One of the tensors. Its rows lie along its contiguous axis.
  struct Side {
    void* base = nullptr;
    /// The elements from the tensor's first to its last.
    int64_t span = 0;
    /// The length of its rows, and how the tiles cut them.
    int64_t extent = 0;
    SmallDivider tile_extent{};
    SmallDivider tiles{};
    /// From a row to the next, which is along the other tensor's contiguous axis.
    int64_t pitch = 0;
    int64_t batch_strides[max_data_rank] = {};
    /// Whether a tile's rows follow each other without a gap. They then count as one.
    bool dense = false;
    /// The most aligned packs that a tile's row can touch.
    SmallDivider packs_per_row{};
  };

  Side from;
  Side to;
  /// The pitch of the source's rows in shared memory. Each keeps its place within a pack there.
  int staged_pitch = 0;
  Extents batch{};
  int blocks = 0;
};

void launch_transpose(const Transpose& args, int element_bytes, void* stream);

}  // namespace kernels::detail::batchnorm
