// The kernel that merges the partials, where blocks do not wait for each other.
#include "kernels/batchnorm/channel.hpp"
#include "kernels/batchnorm/grid_reduce.hpp"

#include <type_traits>

namespace kernels::detail::batchnorm {
namespace {

/// A block merges one chunk of a split group's channels. The previous kernel has published every
/// partial, so nothing spins.
template <class Partial>
__global__ void __launch_bounds__(block_threads)
    merge_partials(KERNELS_PARAMETER Args args, platform::Grid grid) {
  const auto [split_group, chunk] = args.config.partials.chunks.divide(grid.block());
  GridReduce<Partial> grid_reduce(args.config, {split_group, 0});
  const ChannelGroup group = grid_reduce.group_in_chunk(chunk);
  const Channel<Specialization::generic_strided> channel(args.params, group.index);
  platform::grid_dependency_wait();
  if (args.followed) platform::launch_dependents();
  const Partial total = grid_reduce.merge_partials(group).merged;
  if (!group.is_owner()) return;
  if constexpr (std::is_same_v<Partial, WelfordState<float>>) {
    channel.record(total);
  } else {
    channel.record(total, channel.statistics_of(channel.fetch()).inv_std);
  }
}

}  // namespace

void launch_merge(Pass pass, const Args& args, void* stream) {
  const LaunchConfig& config = args.config;
  const int64_t blocks =
      ceil_div(config.tiling.channels, config.partials.channels) * config.partials.chunks.divisor();
  platform::launch(pass == Pass::fold_statistics ? merge_partials<WelfordState<float>>
                                                 : merge_partials<GradientSums>,
                   {.blocks = blocks, .stream = stream}, args);
}

}  // namespace kernels::detail::batchnorm
