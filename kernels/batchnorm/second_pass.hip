// The small kernels around the sweeps. They touch a few values for each channel.
#include "kernels/batchnorm/channel.hpp"
#include "kernels/batchnorm/grid_reduce.hpp"

#include <type_traits>

namespace kernels::detail::batchnorm {
namespace {

struct Words {
  std::uint64_t* first;
  int64_t count;
};

constexpr int cleared_per_thread = 8;

// This is a kernel because a captured memset has misbehaved on ROCm 7.0, and an epoch counter would
// freeze in a graph.
__global__ void __launch_bounds__(block_threads) clear(Words words, platform::Grid grid) {
  // The wait comes first, because the next kernel reads x before its own wait.
  platform::grid_dependency_wait();
  platform::launch_dependents();
  KERNELS_UNROLL
  for (int i = 0; i < cleared_per_thread; ++i) {
    const int64_t at =
        (int64_t{grid.block()} * cleared_per_thread + i) * block_threads + thread_index();
    if (at < words.count) words.first[at] = not_ready;
  }
}

/// A block merges one chunk of a split group's channels. The previous kernel has published every
/// partial, so nothing spins.
template <class Partial>
__global__ void __launch_bounds__(block_threads)
    merge_partials(KERNELS_PARAMETER Args args, platform::Grid grid) {
  const auto [tile, chunk] = args.config.partials.chunks.divide(grid.block());
  GridReduce<Partial> grid_reduce(args.config, {tile, 0});
  const ChannelGroup group = grid_reduce.group_in_chunk(chunk);
  const Channel<Specialization::generic_strided> channel(args.params, group.index);
  platform::grid_dependency_wait();
  if (args.followed) platform::launch_dependents();
  const Partial total = grid_reduce.merge_partials(group).merged;
  if (!group.is_owner()) return;
  if constexpr (std::is_same_v<Partial, WelfordState>) {
    channel.record(total);
  } else {
    channel.record(total, channel.statistics_of(channel.fetch()).inv_std);
  }
}

struct PartsArgs {
  Parts parts;
  Params params;
};

/// A thread merges one channel. Parts can differ in size by any factor, so it works in f64.
__global__ void __launch_bounds__(block_threads)
    merge_parts(KERNELS_PARAMETER PartsArgs args, platform::Grid grid) {
  const int64_t index = int64_t{grid.block()} * block_threads + thread_index();
  platform::grid_dependency_wait();
  if (index >= args.parts.channels) return;
  const Channel<Specialization::generic_strided> channel(args.params, index);
  double count = 0;
  double mean = 0;
  double m2 = 0;
  for (int64_t part = 0; part < args.parts.count; ++part) {
    const Totals next = channel.totals(part * args.parts.stride);
    if (next.count == 0) continue;
    const double gap = next.first - mean;
    const double step = gap * (next.count / (count + next.count));
    m2 += next.second + count * gap * step;
    mean += step;
    count += next.count;
  }
  const auto variance = static_cast<float>(count == 0 ? 0 : m2 / count);
  channel.record(static_cast<float>(count),
                 channel.statistics_of(static_cast<float>(mean), variance), variance);
}

}  // namespace

void launch_clear(std::uint64_t* words, int64_t count, void* stream) {
  platform::launch(
      clear,
      {.blocks = ceil_div(count, int64_t{cleared_per_thread} * block_threads), .stream = stream},
      Words{words, count});
}

void launch_merge(Pass pass, const Args& args, void* stream) {
  const LaunchConfig& config = args.config;
  const int64_t blocks =
      ceil_div(config.tiling.channels, config.partials.channels) * config.partials.chunks.divisor();
  platform::launch(
      pass == Pass::fold_statistics ? merge_partials<WelfordState> : merge_partials<GradientSums>,
      {.blocks = blocks, .stream = stream}, args);
}

void launch_merge(const Parts& parts, const Params& params, void* stream) {
  platform::launch(merge_parts,
                   {.blocks = ceil_div(parts.channels, block_threads), .stream = stream},
                   PartsArgs{parts, params});
}

}  // namespace kernels::detail::batchnorm
