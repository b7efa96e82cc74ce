// The forward kernels. Inference reads x and writes y. Training folds x, merges the statistics with
// the rest of its split group, and writes y from what it has cached of x. The residual is read
// once.
#pragma once

#include "kernels/batchnorm/broadcast.hpp"
#include "kernels/batchnorm/channel.hpp"
#include "kernels/batchnorm/grid_reduce.hpp"
#include "kernels/batchnorm/statistics.hpp"
#include "kernels/batchnorm/with_activation.hpp"

namespace kernels::detail::batchnorm {

/// Writes y. Each channel's owner calls `affine_of_group()`, and the result is broadcast to the
/// threads that have that channel.
template <class Iterator, class Group, class Loader, class AffineOfGroup>
KERNELS_DEVICE void write_y(const Params& params, const Iterator& iter, const Group& group,
                            const Loader& loader, const AffineOfGroup& affine_of_group) {
  const PredicatedAccessor<Iterator> y(params, params.out, iter);
  Affine affine[Iterator::channels] = {};
  const auto prepare = [&]() KERNELS_INLINE_LAMBDA {
    broadcast(iter, group, affine_of_group, affine);
  };
  loader.apply(prepare, [&](const auto& fragment) KERNELS_INLINE_LAMBDA {
    for_each_activated<Iterator::specialization>(
        params.activation, fragment, [&](int step, const auto& with) KERNELS_INLINE_LAMBDA {
          auto z = fragment.read(0, step);
          KERNELS_UNROLL
          for (int j = 0; j < Iterator::width; ++j) {
            const Affine& mine = affine[j % Iterator::channels];
            z[j] = mine.of_deviation(z[j] - mine.mean);
          }
          if constexpr (!is_fast_path(Iterator::specialization)) {
            if (params.input_count > 1) z += fragment.read(1, step);
          }
          with([&](const auto& activation) KERNELS_INLINE_LAMBDA {
            KERNELS_UNROLL
            for (float& value : z.at) value = activation.value(value);
          });
          y.write(step, z);
        });
  });
}

template <class Iterator, InputCache cache>
__global__ void __launch_bounds__(block_threads, min_blocks_of<Iterator>(Pass::normalize, cache))
    normalize(KERNELS_PARAMETER Args passed, platform::Grid grid) {
  // A fast path is short, and gains from loading its parameters early.
  const Args& args = is_fast_path(Iterator::specialization) ? passed : platform::parameters(passed);
  const BlockIndex block = block_index_of(args.config, grid.block());
  const Iterator iter(args.config, block);
  const auto group = elementwise_group_in<Iterator>(args.config.tiling, block.tile);
  const Channel<Iterator::specialization> channel(args.params, group.index);
  platform::grid_dependency_wait();
  const ChannelParams channel_params = group.is_owner() ? channel.fetch() : ChannelParams{};
  using Loader =
      std::conditional_t<is_fast_path(Iterator::specialization), SingleFragmentLoader<Iterator, 1>,
                         LoaderFor<cache, Iterator, 2, 1>>;
  write_y(args.params, iter, group, Loader(args, iter),
          [&] { return channel.affine_of(channel.statistics_of(channel_params), channel_params); });
}

template <class Iterator, InputCache cache>
__global__ void __launch_bounds__(block_threads,
                                  min_blocks_of<Iterator>(Pass::fold_statistics, cache))
    train(KERNELS_PARAMETER Args passed, platform::Grid grid) {
  const auto& args = platform::parameters(passed);
  const BlockIndex block = block_index_of(args.config, grid.block());
  const ChannelGroup group = channel_group_in(args.config.tiling, block.tile);
  const Channel<Iterator::specialization> channel(args.params, group.index);
  begin_fold<WelfordState<float>>(args.config, block);
  if (args.followed) platform::launch_dependents();

  const ChannelParams channel_params = group.is_owner() ? channel.fetch() : ChannelParams{};
  if (writes_channel_outputs(block, group)) channel.prefetch_running_statistics();
  RegisterStages<cache, Iterator, 1> registers;
  const TileTotal<WelfordState<float>> folded =
      fold_tile<WelfordState<float>, can_wait(Iterator::specialization, cache)>(
          args.config, block,
          [&](const BlockIndex& folded_block, const ChannelGroup& its_group) KERNELS_INLINE_LAMBDA {
            const Iterator iter(args.config, folded_block);
            return fold_statistics(args, iter, its_group,
                                   LoaderFor<cache, Iterator, 1>(args, iter, &registers));
          });
  if (!folded.known) return;
  if (args.params.out.base != nullptr) {
    const Iterator iter(args.config, block);
    write_y(args.params, iter, group,
            LoaderFor<cache, Iterator, 2, 1>(args, iter, &registers, folded.cached),
            [&] { return channel.affine_of(channel.statistics_of(folded.total), channel_params); });
  }
  if (writes_channel_outputs(block, group)) channel.record(folded.total);
}

/// Caches a whole tile in registers, so it reads x once, and waits for no other block.
template <class Iterator>
__global__ void __launch_bounds__(block_threads, 1)
    train_in_registers(KERNELS_PARAMETER Args passed, platform::Grid grid) {
  if constexpr (platform::accumulation_packs > 0) {
    const auto& args = platform::parameters(passed);
    const BlockIndex block = block_index_of(args.config, grid.block());
    const Iterator iter(args.config, block);
    const ChannelGroup group = channel_group_in(args.config.tiling, block.tile);
    const Channel<Iterator::specialization> channel(args.params, group.index);
    platform::grid_dependency_wait();

    const ChannelParams channel_params = group.is_owner() ? channel.fetch() : ChannelParams{};
    const RegisterCachedLoader<Iterator, 1> x(args.params, iter);
    const WelfordState<float> welford = fold_statistics(args, iter, group, x);
    write_y(args.params, iter, group, x,
            [&] { return channel.affine_of(channel.statistics_of(welford), channel_params); });
    if (group.is_owner()) channel.record(welford);
  }
}

}  // namespace kernels::detail::batchnorm
