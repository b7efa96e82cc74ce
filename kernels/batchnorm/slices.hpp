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
inline constexpr int max_slice_channels = block_threads;
inline constexpr int step_bytes = 16 * block_threads;
inline constexpr int batch_bytes = loads_per_thread * step_bytes;
/// The shared memory that hands several channels' coefficients to the lanes.
inline constexpr int coefficient_table_bytes = 16 * max_slice_channels;
/// Of a team.
inline constexpr int max_members = 1 << 16;
/// x, dy, and the residual or y.
inline constexpr int max_inputs = 3;

struct Slices {
  int64_t elements = 0;
  int64_t channels = 0;
  int64_t plane = 1;
  /// A row is `repeats` samples. It is several only where one slice has all channels, and that
  /// makes whole packs of them.
  int repeats = 1;
  /// Or it is `laps` samples, of `lap_channels` each.
  int laps = 1;
  SmallDivider lap_channels;
  int64_t rows = 0;
  int64_t row_length = 0;
  /// A slice's elements in a row. The last slice's can be fewer.
  int64_t run = 0;

  SmallDivider count;
  SmallDivider slice_channels;
  /// `plane` again, in slices of several channels.
  SmallDivider short_plane;
  /// The most packs that a slice touches in a row.
  SmallDivider packs;
  bool ragged = false;
  /// In slices of one channel, the `whole_packs` from `first_whole_pack` on are whole in every row.
  int first_whole_pack = 0;
  int whole_packs = 0;
  /// The threads that take packs. With several channels they cover `step_rows` rows, so that each
  /// element of a lane's pack has the same channel in every step.
  int lanes = block_threads;
  int step_rows = 0;
  /// Threads for each channel when they merge, as a power of two.
  int sharing_log2 = 0;
};

/// How the blocks share each slice's steps.
struct Shares {
  SmallDivider members;
  /// The first `longer` members take one more.
  int steps = 0;
  int longer = 0;
  /// A slice's last step has packs for only these threads.
  int last_step = 0;
  int last_step_lanes = 0;
  /// Whether the members take steps in turn, or each a range of them.
  bool in_turn = false;
  /// Whether a team's blocks follow each other in the grid, or the slices' do.
  bool teams_together = false;
  /// Starts at the end, which is what the cache still holds after an earlier pass.
  bool backwards = false;

  constexpr int max_steps() const { return steps + (longer > 0 ? 1 : 0); }
};

/// The inputs pass through a ring in shared memory, whose slots hold a batch of steps of each.
struct Ring {
  SmallDivider slots;
  int slot_bytes = 0;
  /// The batches that are fetched ahead of the one in use: 0 to 2.
  int lookahead = 0;
  /// Going forward, no fold needs the residual. It has just enough slots of its own, from here on.
  int residual_offset = 0;
  int residual_slot_mask = 0;
  /// A kernel without a ring has just the table that its lanes merge through.
  int bytes = 0;
};

/// Where each team posts its partials: [teams, rows + 1, words, channels]. It has a row for each
/// member of a slice and each lap, and a last one for totals.
struct Board {
  std::uint64_t* words = nullptr;
  int rows = 1;
  int channels = 0;
  /// The channels are merged in this many groups. With one, every member merges all partials.
  SmallDivider groups;
  int group_channels = 0;
  int sharing_log2 = 0;
  /// Without waiting, the kernel ends with its post, and another one merges.
  bool waits = false;
  /// The looks that a block takes before it computes what is missing.
  int wait_limit = 0;
};

struct Sweep {
  Slices slices;
  Shares shares;
  Ring ring;
  Board board;

  /// Whether each block has its channels to itself, and so needs no board.
  constexpr bool is_lone() const { return board.rows == 1; }
  constexpr int64_t blocks() const {
    return int64_t{slices.count.divisor()} * shares.members.divisor();
  }
};

}  // namespace kernels::detail::batchnorm
