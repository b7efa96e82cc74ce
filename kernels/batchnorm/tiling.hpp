// How a grid covers batchnorm's data tensors. The host fills these structs in. Start reading here.
//
// Kernels see the data in the output's stride order and without gaps, as [samples, channels,
// plane]. With channels last the plane is 1, and every pixel is a sample. A row is usually one
// sample. A tile is a range of channels, and so a range of columns in every row. A block goes
// through its tile in steps, and in each step a thread takes one pack of 16 bytes. The examples
// have blocks of 4 threads and packs of 8 elements, and show the thread that takes each pack.
//
// A tile of one channel, as in NCHW. Its packs are numbered row after row, and dealt out in that
// order. A thread has one accumulator.
//
//              tile 0: channel 0    tile 1: channel 1
//   sample 0   [t0] [t1] [t2]       [t0] [t1] [t2]        step 0 is the first four packs,
//   sample 1   [t3] [t0] [t1]       [t3] [t0] [t1]        and step 1 the next four
//   sample 2   [t2] [t3] [t0]       [t2] [t3] [t0]
//
// A tile of several channels, as in NHWC or with a short plane. A step is whole rows, so a thread
// stays in the same columns. It has one accumulator for each element of its pack.
//
//              tile 0: channels 0-15    tile 1: channels 16-31
//   pixel 0    [t0] [t1]                [t0] [t1]         step 0
//   pixel 1    [t2] [t3]                [t2] [t3]
//   pixel 2    [t0] [t1]                [t0] [t1]         step 1
//   pixel 3    [t2] [t3]                [t2] [t3]
//
// Where tiles are too few to fill the device, several blocks split each tile's steps (split-K). The
// blocks whose partial statistics are merged are a split group; see grid_reduce.hpp. With 3
// interleaved splits:
//
//   step of the tile     0  1  2  3  4  5  6
//   split                0  1  2  0  1  2  0
//   step of that block   0  0  0  1  1  1  2
//
// Packs are counted from the tensor's start, so a tile's columns can begin or end inside one. Such
// a tiling is unaligned: a thread loads the whole pack, and masks off what belongs to other tiles.
//
// An odd count of channels would make most tilings unaligned, so a row can be several samples, in
// one of two ways. With few channels, one tile has all of them, and its row is enough samples to
// make whole packs. With 6 channels, a to f:
//
//   row 0      [a b c d e f a b] [c d e f a b c d] [e f a b c d e f]      4 samples
//
// With many channels, such a row is too long for one tile. Its joined samples are then cut into
// tiles as if all their channels were different ones. A channel recurs in several tiles, so all
// blocks of the grid are one split group:
//
//   row 0      |-------- sample 0 --------|-------- sample 1 --------|
//              |-- tile 0 --|-- tile 1 --|-- tile 2 --|-- tile 3 --|--|
#pragma once

#include "kernels/common/indexer.hpp"
#include "kernels/common/loads.hpp"

#include <cstdint>

namespace kernels::detail::batchnorm {

/// A tile has at most one channel for each thread, since one thread does each channel's arithmetic.
inline constexpr int max_tile_channels = block_threads;
inline constexpr int step_bytes = 16 * block_threads;
inline constexpr int fragment_bytes = loads_per_thread * step_bytes;
/// The shared memory through which broadcast() hands several channels' coefficients to the threads.
inline constexpr int coefficient_table_bytes = 16 * max_tile_channels;
/// The most blocks in a split group.
inline constexpr int max_splits = 1 << 16;
/// The data inputs are x, dy, and the residual or y.
inline constexpr int max_inputs = 3;

/// How the channels are cut into tiles, and how a block's threads cover a tile.
struct Tiling {
  int64_t elements = 0;
  int64_t channels = 0;
  int64_t plane = 1;
  /// A row is several samples in two cases, which exclude each other. In the first, a single tile
  /// has all channels, and this many samples make whole packs.
  int samples_per_tile_row = 1;
  /// In the second, this many samples of `sample_channels` each are joined, and cut into tiles
  /// together.
  int joined_samples = 1;
  SmallDivider sample_channels{};
  int64_t rows = 0;
  int64_t row_length = 0;
  /// A tile's elements in one row. The last tile can have fewer.
  int64_t tile_columns = 0;

  SmallDivider tiles;
  SmallDivider tile_channels;
  /// `plane` as a divider, for tiles of several channels.
  SmallDivider short_plane{};
  /// The most packs that a tile touches in one row.
  SmallDivider packs_per_row{};
  bool unaligned = false;
  /// In tiles of one channel, the `whole_packs` from `first_whole_pack` on need no mask in any row.
  int first_whole_pack = 0;
  int whole_packs = 0;
  /// The threads that take packs. In a tile of several channels they cover `rows_per_step` whole
  /// rows, and the block's other threads are idle. That is 256 / `packs_per_row`, rounded down, and
  /// in an unaligned tiling down again until each step starts at the same place in a pack.
  int active_threads = block_threads;
  int rows_per_step = 0;
  /// The log2 of the threads in a ChannelGroup. In a folding kernel that is the greatest power of
  /// two within 256 / `tile_channels`, and in an elementwise one it is 1.
  int group_size_log2 = 0;
};

/// How each tile's steps are split among `count` blocks, like CUB's GridEvenShare.
struct Splits {
  SmallDivider count;
  /// The steps of each split. The first `longer_splits` take one more.
  int steps = 0;
  int longer_splits = 0;
  /// The index of a tile's last step, and the threads that have a pack in it.
  int last_step = 0;
  int last_step_threads = 0;
  /// Whether split k takes the steps k, k + count, ..., or a contiguous range of them.
  bool interleaved = false;
  /// Whether consecutive blocks of the grid are the splits of one tile, or the same split of
  /// consecutive tiles.
  bool splits_adjacent = false;
  /// Whether the grid starts at the tensor's end, which the L2 cache still holds after an earlier
  /// pass.
  bool backwards = false;

  constexpr int max_steps() const { return steps + (longer_splits > 0 ? 1 : 0); }
};

/// The circular buffer of PipelinedLoader, in shared memory. Each stage holds one fragment, which
/// is `loads_per_thread` steps, of each input that is folded.
struct Pipeline {
  SmallDivider stages;
  int stage_bytes = 0;
  /// The fragments that are fetched ahead of the one in use: 0 to 2.
  int prefetch_distance = 0;
  /// Going forward, only the output needs the residual, so it is never cached. It has just enough
  /// stages of its own, from this offset on.
  int residual_offset = 0;
  int residual_stage_mask = 0;
  /// The launch's dynamic shared memory. Without a pipeline, that is only the table of
  /// reduce_in_rounds().
  int bytes = 0;
  /// Where the tiles take several rounds of resident blocks: the columns from a tile to the one
  /// that follows it, and the steps of that one to bring to the L2 cache early.
  int64_t round_columns = 0;
  int prefetched_steps = 0;
};

/// What marks the partials as not ready, for blocks that wait for them. See grid_reduce.hpp.
enum class Clearing : std::uint8_t {
  none,       ///< No block waits.
  by_kernel,  ///< The kernel of clear.hip, ahead of theirs.
  by_blocks,  ///< Each block, as it starts.
};

/// The global memory where blocks publish their partials, as [split groups, rows + 1, words of a
/// partial, channels]. These rows are not the data's: a split group has one for each split and
/// joined sample, and a last one for the totals.
struct PartialsBuffer {
  std::uint64_t* words = nullptr;
  int rows = 1;
  /// The channels of one split group.
  int channels = 0;
  /// The merge divides the channels into this many chunks of `chunk_channels`. With one chunk and
  /// no joined samples, every block merges all partials. Otherwise the merge has two levels.
  SmallDivider chunks{};
  int chunk_channels = 0;
  /// As in Tiling, for a block that merges one chunk. With one level the two must be equal, so that
  /// a channel has the same owner in both merges.
  int group_size_log2 = 0;
  Clearing clearing = Clearing::none;
  /// How often a thread polls before its block recomputes a late partial itself.
  int max_spins = 0;

  /// Whether the blocks wait for each other's partials. Otherwise the kernel ends once it has
  /// published them, and a second kernel merges.
  constexpr bool single_pass() const { return clearing != Clearing::none; }
};

/// The geometry of one launch.
struct LaunchConfig {
  Tiling tiling;
  Splits splits;
  Pipeline pipeline{};
  PartialsBuffer partials{};

  /// Whether each block has its channels to itself, and so needs no partials buffer.
  constexpr bool is_unsplit() const { return partials.rows == 1; }
  constexpr int64_t blocks() const {
    return int64_t{tiling.tiles.divisor()} * splits.count.divisor();
  }
};

}  // namespace kernels::detail::batchnorm
