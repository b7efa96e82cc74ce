// The pass that copies an input of another layout into the output, as the host sees it.
#pragma once

#include "kernels/batchnorm/extents.hpp"
#include "kernels/common/loads.hpp"

namespace kernels::detail::batchnorm {

inline constexpr int transposed_tile_bytes = 16 * loads_per_thread * block_threads;

/// Each of the two tensors is contiguous along an axis of its own. All other axes are the batch.
struct Transpose {
  struct Side {
    void* base = nullptr;
    /// The extent of the tensor's contiguous axis, and how the tiles cut it.
    int64_t extent = 0;
    int tile_log2 = 0;
    SmallDivider tiles;
    /// Its stride along the other tensor's contiguous axis.
    int64_t pitch = 0;
    int64_t batch_strides[max_data_rank] = {};
    /// Whether a tile's rows are whole, aligned packs.
    bool by_packs = false;
  };

  Side from;
  Side to;
  Extents batch{};
  int blocks = 0;
};

void launch_transpose(const Transpose& args, int element_bytes, void* stream);

}  // namespace kernels::detail::batchnorm
