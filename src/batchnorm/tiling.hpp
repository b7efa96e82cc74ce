// Cuts a batchnorm's channels into slices.
#pragma once

#include "src/batchnorm/arrangement.hpp"

#include <optional>

namespace kernels::detail::batchnorm {

/// What a kernel pays for beside its bytes.
struct Overheads {
  int compute_units;
  bool may_coalesce;
  /// Of a channel, in a kernel that folds.
  int partial_bytes = 0;
  /// In one that holds its share: the most steps of a slice that can do without a team.
  int unsplit_steps = 0;
  /// And the most that a team as large as the device can keep.
  int device_steps = 0;
};

/// The slices whose estimated time is the least.
Tiling best_tiling(const Arrangement& data, const Overheads& overheads);

/// Likewise among those that have at most `lone_steps`, and give every compute unit a block. There
/// are none where two passes would be quicker.
std::optional<Tiling> unsplit_tiling(const Arrangement& data, const Overheads& overheads);

int max_coalesced_samples(int element_bytes);

/// Of one slice.
int64_t steps_of(const Tiling& tiling);

inline bool has_several_channels(const Tiling& tiling) {
  return tiling.tile_channels.divisor() > 1;
}

/// Whether neighbouring slices have so many sectors of memory in common that they must run
/// together.
bool shares_many_sectors(const Tiling& tiling, int element_bytes);

/// For seats of this many channels in a block.
int group_size_log2(int channels);

}  // namespace kernels::detail::batchnorm
