// The kernels for tensors of up to about a million elements, as the host sees them.
//
// Such a call takes as long as one thread's instructions do, so these kernels have the fewest. A
// thread has a single channel, and holds a few of its positions in registers. A position is an
// index over all the other dims. A block has a tile of channels, and the threads that share one are
// its slots. With 8 threads and a tile of 2 channels:
//
//   thread                     0   1   2   3   4   5   6   7
//   channels last, channel     0   1   0   1   0   1   0   1
//                  slot        0   0   1   1   2   2   3   3
//   channels first, channel    0   0   0   0   1   1   1   1
//                   slot       0   1   2   3   0   1   2   3
//
// A channel's positions are dealt out to the slots, `run` at a time. Where they are too many for
// one block, each split takes a range of them, and the splits wait for each other.
#pragma once

#include "kernels/batchnorm/launch.hpp"

namespace kernels::detail::batchnorm {

/// The run of a thread whose positions come in vectors. Otherwise it is 1.
inline constexpr int small_vector_run = 4;
/// The positions that a thread holds.
constexpr int small_thread_positions(int run) { return run == 1 ? 16 : 32; }
/// The splits' partials that a thread merges.
inline constexpr int small_thread_partials = 2;
/// The blocks that a compute unit has the registers for.
constexpr int small_resident_blocks(int run) { return run == 1 ? 2 : 1; }
/// A tile's channels fit the smallest wavefront.
inline constexpr int max_small_tile_channels = 32;

struct SmallTensorRef {
  void* base = nullptr;
  unsigned channel_stride = 0;
  /// From a position to the next, and what is added to that after each `inner_positions`.
  unsigned position_stride = 0;
  unsigned wrap_stride = 0;
  /// Whether each run is contiguous and aligned.
  bool by_vectors = false;
};

struct SmallConfig {
  int channels = 0;
  int positions = 0;
  /// The positions have two axes, and this is the faster one's extent.
  SmallDivider inner_positions;
  int run = 1;
  int tile_channels_log2 = 0;
  /// Whether adjacent threads have adjacent channels.
  bool channels_last = false;

  /// As in Params.
  SmallTensorRef inputs[max_inputs];
  SmallTensorRef out;
  SmallTensorRef dresidual;
};

struct SmallArgs {
  /// For the order of the blocks and their partials. It says nothing of steps or packs.
  LaunchConfig config;
  SmallConfig small;
  LayerParams params;
};

void launch_small(Pass pass, DataType type, const SmallArgs& args, void* stream);

}  // namespace kernels::detail::batchnorm
