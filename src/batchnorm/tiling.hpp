// Cuts a batchnorm's channels into tiles.
#pragma once

#include "src/batchnorm/arrangement.hpp"
#include "src/batchnorm/tuning.hpp"

#include <optional>

namespace kernels::detail::batchnorm {

/// What a kernel pays for beside its bytes.
struct Overheads {
  const Tuning& tuning;
  int compute_units;
  bool may_join;
  /// The size of a channel's partial, in a kernel that folds.
  int partial_bytes = 0;
  /// In a single-pass kernel: the most steps that a tile can have and stay unsplit.
  int unsplit_steps = 0;
  /// In a single-pass kernel: the most steps that all the device's blocks can cache together.
  int device_steps = 0;
  /// Whether it pays to cache a part of a tile that is larger than that.
  bool caches_part = false;
  /// As in Problem.
  bool aligned = true;
  bool compute_bound = false;
};

/// The blocks that it takes to keep a compute unit busy.
inline int least_blocks(const Tuning& tuning, bool compute_bound) {
  return compute_bound ? tuning.single_pass_blocks : 1;
}

/// The tiling whose estimated time is the least.
Tiling best_tiling(const Arrangement& data, const Overheads& overheads);

/// The best tiling whose tiles have at most `unsplit_steps`, and give every compute unit a block.
/// There is none where two passes would be quicker.
std::optional<Tiling> unsplit_tiling(const Arrangement& data, const Overheads& overheads);

int max_joined_samples(int element_bytes);

/// The steps in one tile.
int64_t steps_of(const Tiling& tiling);

inline bool has_several_channels(const Tiling& tiling) {
  return tiling.tile_channels.divisor() > 1;
}

/// Whether neighbouring tiles have so many sectors of memory in common that they must run together.
bool shares_many_sectors(const Tiling& tiling, int element_bytes, const Tuning& tuning);

/// The threads in each ChannelGroup, as a power of two, when a block merges this many channels.
int group_size_log2(int channels);

}  // namespace kernels::detail::batchnorm
