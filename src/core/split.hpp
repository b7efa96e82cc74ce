// How many blocks share the reduction of one tile (split-K), where a second kernel merges their
// partials.
#pragma once

#include "kernels/common/divmod.hpp"
#include "kernels/platform/runtime.hpp"

#include <cstddef>

namespace kernels::detail {

/// The part of an operation's tuning that splits_for() reads.
struct SplitTuning {
  /// A split kernel takes at most this many rounds of resident blocks. More rounds end more evenly,
  /// but past this the uneven end is under 1% of the time.
  int max_rounds = 8;
  /// A tile of up to this many steps is not split: a second kernel takes as long, about 2
  /// microseconds.
  int max_unsplit_steps = 4;
  /// Replaces `max_unsplit_steps` where every compute unit has a block already, and further blocks
  /// gain less.
  int max_unsplit_steps_when_busy = 8;
  /// Partials are written and read again, so they stay small beside the input and within any cache.
  int max_partial_bytes = (4 << 20) - 64;
};

struct SplitHints {
  /// The kernel's blocks that a compute unit holds at once.
  int resident_blocks;
  /// The steps that each block must keep for a further round of blocks to pay.
  int steps_per_block;
};

/// The blocks of a streaming kernel that a compute unit holds at once.
inline int resident_per_unit(int on_nvidia, const platform::DeviceFacts& device) {
  return device.streaming_blocks > 0 ? device.streaming_blocks : on_nvidia;
}

/// The splits that keep the device busy, as far as their partials fit in `workspace_limit` bytes.
int splits_for(int64_t tiles, int64_t steps, std::size_t bytes_per_split,
               std::size_t workspace_limit, const SplitHints& hints,
               const platform::DeviceFacts& device, const SplitTuning& tuning);

}  // namespace kernels::detail
