// The backward kernels. A block folds x and dy to the sums of g and of g * (x - mean), merges those
// with the rest of its split group, and writes dx from what it has cached of its inputs. g is dy
// times the activation's derivative. A third input is the residual, or y.
#pragma once

#include "kernels/batchnorm/broadcast.hpp"
#include "kernels/batchnorm/channel.hpp"
#include "kernels/batchnorm/grid_reduce.hpp"
#include "kernels/batchnorm/statistics.hpp"
#include "kernels/batchnorm/with_activation.hpp"

namespace kernels::detail::batchnorm {

/// The fast paths take only saved statistics, which are f32.
template <class Iterator>
using BackwardChannel = Channel<Iterator::specialization, is_fast_path(Iterator::specialization)>;

template <class Iterator>
struct Terms {
  FloatPack<Iterator::width> g;
  /// The deviation is x - mean.
  FloatPack<Iterator::width> deviation;
};

template <class Iterator, class Fragment, class With>
KERNELS_DEVICE Terms<Iterator> terms_at(const Params& params, const Fragment& fragment, int step,
                                        const With& with,
                                        const Affine (&affine)[Iterator::channels]) {
  Terms<Iterator> terms{fragment.read(1, step), fragment.read(0, step)};
  FloatPack<Iterator::width> z;
  KERNELS_UNROLL
  for (int j = 0; j < Iterator::width; ++j) {
    const Affine& mine = affine[j % Iterator::channels];
    terms.deviation[j] -= mine.mean;
    z[j] = mine.of_deviation(terms.deviation[j]);
  }
  if constexpr (!is_fast_path(Iterator::specialization)) {
    if (params.reads_y) {
      z = fragment.read(2, step);
    } else if (params.input_count > 2) {
      z += fragment.read(2, step);
    }
  }
  with([&](const auto& activation) KERNELS_INLINE_LAMBDA {
    KERNELS_UNROLL
    for (int j = 0; j < Iterator::width; ++j) terms.g[j] = activation.gradient(terms.g[j], z[j]);
  });
  return terms;
}

/// Folds the block's part of a tile to each channel's sums, which the channel's owner gets.
/// `prepare()` fills in `affine` while the first loads are in flight.
template <class Iterator, class Loader, class Prepare>
KERNELS_DEVICE GradientSums fold_gradients(const Args& args, const Iterator& iter,
                                           const ChannelGroup& group, const Loader& loader,
                                           const Prepare& prepare,
                                           const Affine (&affine)[Iterator::channels]) {
  constexpr int channels = Iterator::channels;
  CompensatedSum<float> g[channels];
  CompensatedSum<float> g_deviation[channels];
  loader.fold(prepare, [&](const auto& fragment) KERNELS_INLINE_LAMBDA {
    for_each_activated<Iterator::specialization>(
        args.params.activation, fragment, [&](int step, const auto& with) KERNELS_INLINE_LAMBDA {
          Terms<Iterator> terms = terms_at<Iterator>(args.params, fragment, step, with, affine);
          if (iter.needs_mask(step)) [[unlikely]] {
            const Mask mask = iter.mask(platform::opaque(step));
            KERNELS_UNROLL
            for (int j = 0; j < Iterator::width; ++j) {
              if (!mask.has(j)) terms.g[j] = terms.deviation[j] = 0;
            }
          }
          KERNELS_UNROLL
          for (int c = 0; c < channels; ++c) {
            g[c].pending +=
                tree_sum<Iterator::elements_per_channel>([&](int i) { return terms.g[c + i]; });
            g_deviation[c].pending += tree_sum<Iterator::elements_per_channel>(
                [&](int i) { return terms.g[c + i] * terms.deviation[c + i]; });
          }
        });
    if (!flushes_after(fragment.first)) return;
    KERNELS_UNROLL
    for (int c = 0; c < channels; ++c) {
      g[c].flush();
      g_deviation[c].flush();
    }
  });

  GradientSums sums[channels];
  KERNELS_UNROLL
  for (int c = 0; c < channels; ++c) sums[c] = {g[c].times(1), g_deviation[c].times(1)};
  return block_reduce_channels<Loader::cache>(args.config.pipeline, iter, group, sums);
}

/// Writes dx. `prepare()` fills in `affine` if that is still to do. Each channel's owner calls
/// `coefficients_of_group()`.
template <class Iterator, class Loader, class Prepare, class CoefficientsOfGroup>
KERNELS_DEVICE void write_dx(const Params& params, const Iterator& iter, const ChannelGroup& group,
                             const Loader& loader, const Prepare& prepare,
                             const Affine (&affine)[Iterator::channels],
                             const CoefficientsOfGroup& coefficients_of_group) {
  constexpr bool fast_path = is_fast_path(Iterator::specialization);
  const PredicatedAccessor<Iterator> dx(params, params.out, iter);
  DxCoefficients coefficients[Iterator::channels] = {};
  const auto prepare_both = [&]() KERNELS_INLINE_LAMBDA {
    prepare();
    if (!params.frozen) broadcast(iter, group, coefficients_of_group, coefficients);
  };
  loader.apply(prepare_both, [&](const auto& fragment) KERNELS_INLINE_LAMBDA {
    for_each_activated<Iterator::specialization>(
        params.activation, fragment, [&](int step, const auto& with) KERNELS_INLINE_LAMBDA {
          Terms<Iterator> terms = terms_at<Iterator>(params, fragment, step, with, affine);
          if (!fast_path && params.dresidual.base != nullptr)
            PredicatedAccessor<Iterator>(params, params.dresidual, iter).write(step, terms.g);
          if (fast_path || !params.frozen) {
            KERNELS_UNROLL
            for (int j = 0; j < Iterator::width; ++j) {
              const DxCoefficients& mine = coefficients[j % Iterator::channels];
              terms.g[j] = std::fma(-mine.projection, terms.deviation[j], terms.g[j] - mine.mean_g);
            }
          }
          KERNELS_UNROLL
          for (int j = 0; j < Iterator::width; ++j)
            terms.g[j] *= affine[j % Iterator::channels].gain;
          dx.write(step, terms.g);
        });
  });
}

template <class Iterator>
KERNELS_DEVICE void broadcast_affine(const Params& params, const Iterator& iter,
                                     const ChannelGroup& group, const ChannelParams& channel_params,
                                     Affine (&affine)[Iterator::channels]) {
  const BackwardChannel<Iterator> channel(params, group.index);
  broadcast(
      iter, group,
      [&] { return channel.affine_of(channel.statistics_of(channel_params), channel_params); },
      affine);
}

template <class Iterator, InputCache cache>
__global__ void __launch_bounds__(block_threads,
                                  min_blocks_of<Iterator>(Pass::input_gradient, cache))
    input_gradient(KERNELS_PARAMETER Args passed, platform::Grid grid) {
  // A fast path is short, and gains from loading its parameters early.
  const Args& args = is_fast_path(Iterator::specialization) ? passed : platform::parameters(passed);
  const BlockIndex block = block_index_of(args.config, grid.block());
  const Iterator iter(args.config, block);
  const ChannelGroup group = channel_group_in(args.config.tiling, block.tile);
  const BackwardChannel<Iterator> channel(args.params, group.index);
  platform::grid_dependency_wait();

  const ChannelParams channel_params = group.is_owner() ? channel.fetch() : ChannelParams{};
  const Totals totals = group.is_owner() && !args.params.frozen ? channel.totals() : Totals{};
  Affine affine[Iterator::channels] = {};
  const auto prepare = [&]() KERNELS_INLINE_LAMBDA {
    broadcast_affine(args.params, iter, group, channel_params, affine);
  };
  using Loader =
      std::conditional_t<is_fast_path(Iterator::specialization), SingleFragmentLoader<Iterator, 2>,
                         LoaderFor<cache, Iterator, max_inputs>>;
  write_dx(args.params, iter, group, Loader(args, iter), prepare, affine, [&] {
    const Totals loaded = platform::opaque(totals);
    return dx_coefficients_of(static_cast<float>(loaded.count), static_cast<float>(loaded.first),
                              static_cast<float>(loaded.second),
                              channel.statistics_of(channel_params).inv_std);
  });
}

template <class Iterator, InputCache cache>
__global__ void __launch_bounds__(block_threads,
                                  min_blocks_of<Iterator>(Pass::fold_gradients, cache))
    backward(KERNELS_PARAMETER Args passed, platform::Grid grid) {
  const auto& args = platform::parameters(passed);
  using Loader = LoaderFor<cache, Iterator, max_inputs>;
  const Params& params = args.params;
  const BlockIndex block = block_index_of(args.config, grid.block());
  const ChannelGroup group = channel_group_in(args.config.tiling, block.tile);
  const BackwardChannel<Iterator> channel(params, group.index);
  begin_fold<GradientSums>(args.config, block);
  if (args.followed) platform::launch_dependents();

  ChannelParams channel_params = group.is_owner() ? channel.fetch() : ChannelParams{};
  // Without saved statistics, an unsplit tile computes its own. For split tiles an earlier kernel
  // has done that.
  if constexpr (!is_fast_path(Iterator::specialization)) {
    if (params.mean.base == nullptr) {
      const Iterator iter(args.config, block);
      const Statistics own = channel.statistics_of(
          fold_statistics(args, iter, group, LoaderFor<Loader::cache, Iterator, 1>(args, iter)));
      channel_params.mean = bits_in(own.mean);
      channel_params.inv_std_or_variance = bits_in(own.inv_std);
    }
  }
  Affine affine[Iterator::channels] = {};
  RegisterStages<cache, Iterator, max_inputs> registers;
  const TileTotal<GradientSums> folded =
      fold_tile<GradientSums, can_wait(Iterator::specialization, cache)>(
          args.config, block,
          [&](const BlockIndex& folded_block, const ChannelGroup& its_group) KERNELS_INLINE_LAMBDA {
            const Args& afresh = platform::parameters(passed);
            const Iterator iter(afresh.config, folded_block);
            const auto prepare = [&]() KERNELS_INLINE_LAMBDA {
              ChannelParams its = channel_params;
              if (folded_block.tile != block.tile && its_group.is_owner())
                its = BackwardChannel<Iterator>(afresh.params, its_group.index).fetch();
              broadcast_affine(afresh.params, iter, its_group, its, affine);
            };
            return fold_gradients(afresh, iter, its_group, Loader(afresh, iter, &registers),
                                  prepare, affine);
          });
  if (!folded.known) return;
  const float inv_std = channel.statistics_of(channel_params).inv_std;
  if (writes_channel_outputs(block, group)) channel.record(folded.total, inv_std);
  if (params.out.base == nullptr) return;

  const Iterator iter(args.config, block);
  const auto prepare = [&]() KERNELS_INLINE_LAMBDA {
    // Without a pipeline, the registers are too few to keep `affine` through the merge. After the
    // fallback it may be another tile's.
    if (!is_pipelined(cache) || !folded.cached)
      broadcast_affine(params, iter, group, channel_params, affine);
  };
  write_dx(params, iter, group, Loader(args, iter, &registers, folded.cached), prepare, affine,
           [&] {
             return dx_coefficients_of(static_cast<float>(params.count), folded.total.g,
                                       folded.total.g_deviation * inv_std, inv_std);
           });
}

/// Caches a whole tile in registers, so it reads x and dy once, and waits for no other block.
template <class Iterator>
__global__ void __launch_bounds__(block_threads, 1)
    backward_in_registers(KERNELS_PARAMETER Args passed, platform::Grid grid) {
  if constexpr (platform::accumulation_packs > 0) {
    const auto& args = platform::parameters(passed);
    const Params& params = args.params;
    const BlockIndex block = block_index_of(args.config, grid.block());
    const Iterator iter(args.config, block);
    const ChannelGroup group = channel_group_in(args.config.tiling, block.tile);
    const BackwardChannel<Iterator> channel(params, group.index);
    platform::grid_dependency_wait();

    const ChannelParams channel_params = group.is_owner() ? channel.fetch() : ChannelParams{};
    const RegisterCachedLoader<Iterator, 2> inputs(params, iter);
    Affine affine[Iterator::channels] = {};
    broadcast_affine(params, iter, group, channel_params, affine);
    const GradientSums sums = fold_gradients(args, iter, group, inputs, [] {}, affine);
    const float inv_std = channel.statistics_of(channel_params).inv_std;
    if (group.is_owner()) channel.record(sums, inv_std);
    write_dx(
        params, iter, group, inputs, [] {}, affine,
        [&] {
          return dx_coefficients_of(static_cast<float>(params.count), sums.g,
                                    sums.g_deviation * inv_std, inv_std);
        });
  }
}

}  // namespace kernels::detail::batchnorm
