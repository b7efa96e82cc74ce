// How a grid covers batchnorm's data tensors. The host fills these in.
//
// Kernels see the data in x's stride order and without gaps, as [samples, channels, plane]. With
// channels last the plane is 1, and every pixel is a sample. A slice is a range of channels, and so
// one run of elements in each sample. The blocks of its team take its packs in steps of one per
// lane.
//
// Packs are counted from the tensor's start, so a run can begin or end inside one. Such a cut is
// ragged: a lane loads the whole pack, and uses only its own part.
//
// Slices that share sectors of memory are slow. Where the count of channels makes them, a row can
// be several laps instead: samples whose channels are sliced as if they were different ones. All
// slices are then one team.
#pragma once

#include "kernels/common/indexer.hpp"
#include "kernels/common/shapes.hpp"

#include <cstdint>

namespace kernels::detail::batchnorm {

/// One thread does each channel's arithmetic.
inline constexpr int max_tile_channels = block_threads;
inline constexpr int step_bytes = 16 * block_threads;
inline constexpr int fragment_bytes = loads_per_thread * step_bytes;
/// The shared memory that hands several channels' coefficients to the lanes.
inline constexpr int coefficient_table_bytes = 16 * max_tile_channels;
/// Of a team.
inline constexpr int max_splits = 1 << 16;
/// x, dy, and the residual or y.
inline constexpr int max_inputs = 3;

struct Tiling {
  int64_t elements = 0;
  int64_t channels = 0;
  int64_t plane = 1;
  /// A row is `repeats` samples. It is several only where one slice has all channels, and that
  /// makes whole packs of them.
  int samples_per_tile_row = 1;
  /// Or it is `laps` samples, of `lap_channels` each.
  int coalesced_samples = 1;
  SmallDivider sample_channels;
  int64_t rows = 0;
  int64_t row_length = 0;
  /// A slice's elements in a row. The last slice's can be fewer.
  int64_t tile_columns = 0;

  SmallDivider tiles;
  SmallDivider tile_channels;
  /// `plane` again, in slices of several channels.
  SmallDivider short_plane;
  /// The most packs that a slice touches in a row.
  SmallDivider packs_per_row;
  bool unaligned = false;
  /// In slices of one channel, the `whole_packs` from `first_whole_pack` on are whole in every row.
  int first_whole_pack = 0;
  int whole_packs = 0;
  /// The threads that take packs. With several channels they cover `step_rows` rows, so that each
  /// element of a lane's pack has the same channel in every step.
  int active_threads = block_threads;
  int rows_per_step = 0;
  /// Threads for each channel when they merge, as a power of two.
  int group_size_log2 = 0;
};

/// How the blocks share each slice's steps.
struct Splits {
  SmallDivider count;
  /// The first `longer` members take one more.
  int steps = 0;
  int longer_splits = 0;
  /// A slice's last step has packs for only these threads.
  int last_step = 0;
  int last_step_threads = 0;
  /// Whether the members take steps in turn, or each a range of them.
  bool interleaved = false;
  /// Whether a team's blocks follow each other in the grid, or the slices' do.
  bool splits_adjacent = false;
  /// Starts at the end, which is what the cache still holds after an earlier pass.
  bool backwards = false;

  constexpr int max_steps() const { return steps + (longer_splits > 0 ? 1 : 0); }
};

/// The inputs pass through a ring in shared memory, whose slots hold a batch of steps of each.
struct Pipeline {
  SmallDivider stages;
  int stage_bytes = 0;
  /// The batches that are fetched ahead of the one in use: 0 to 2.
  int prefetch_distance = 0;
  /// Going forward, no fold needs the residual. It has just enough slots of its own, from here on.
  int residual_offset = 0;
  int residual_stage_mask = 0;
  /// A kernel without a ring has just the table that its lanes merge through.
  int bytes = 0;
};

/// Where each team posts its partials: [teams, rows + 1, words, channels]. It has a row for each
/// member of a slice and each lap, and a last one for totals.
struct PartialsBuffer {
  std::uint64_t* words = nullptr;
  int rows = 1;
  int channels = 0;
  /// The channels are merged in this many groups. With one, every member merges all partials.
  SmallDivider chunks;
  int chunk_channels = 0;
  int group_size_log2 = 0;
  /// Without waiting, the kernel ends with its post, and another one merges.
  bool single_pass = false;
  /// The looks that a block takes before it computes what is missing.
  int max_spins = 0;
};

struct LaunchConfig {
  Tiling tiling;
  Splits splits;
  Pipeline pipeline;
  PartialsBuffer partials;

  /// Whether each block has its channels to itself, and so needs no board.
  constexpr bool is_unsplit() const { return partials.rows == 1; }
  constexpr int64_t blocks() const {
    return int64_t{tiling.tiles.divisor()} * splits.count.divisor();
  }
};

}  // namespace kernels::detail::batchnorm
