// Training and backward of a small tensor, in one kernel. small.hpp says who holds which elements.
// Every thread does its channel's arithmetic for itself, so nothing is broadcast.
#include "kernels/batchnorm/channel.hpp"
#include "kernels/batchnorm/grid_reduce.hpp"
#include "kernels/batchnorm/small_thread.hpp"
#include "kernels/common/activations.hpp"

namespace kernels::detail::batchnorm {
namespace {

/// The per-channel tensors are dense, as in a fast path.
using SmallChannel = Channel<Specialization::relu_aligned>;

/// The statistics of a channel, in two passes. `moments(from)` gives the thread's share of the mean
/// of x - from, and of its square. `near` is within the range of x.
template <class Thread, class Moments>
KERNELS_DEVICE WelfordState<float> statistics_of(const Thread& thread, float count, float near,
                                                 const Moments& moments) {
  const float mean = near + thread.all_reduce(FloatPack<1>{moments(near)[0]})[0];
  // The mean was rounded, and the first moment is what it lacks.
  const FloatPack<2> sums = thread.all_reduce(moments(mean));
  const float variance = std::fma(-sums[0], sums[0], sums[1]);
  return {mean, sums[0], count, variance < 0 ? 0 : variance};
}

/// The partials that a thread reads: the first split's, and then its own share of them all.
template <class Partial>
using ReadPartials = Partial[1 + small_thread_partials];

/// Gives each thread its channel's total. `fold(split)` loads any split's elements into the
/// caller's registers, and gives their partial. The last call is for the block's own.
/// `merge(partials)` takes ReadPartials.
template <class Partial, class Thread, class Fold, class Merge>
KERNELS_DEVICE Partial fold_channels(const LaunchConfig& config, const BlockIndex& block,
                                     const Thread& thread, const Fold& fold, const Merge& merge) {
  GridReduce<Partial> grid_reduce(config, block);
  const auto group_if = [&](bool valid) {
    return ChannelGroup{thread.column(), thread.column(), thread.channel(), 0, valid, 1};
  };
  Partial total{};
  bool known = false;
  for (int split = block.split;;) {
    const Partial partial = fold(split);
    if (config.is_unsplit()) return partial;
    if (known) return total;
    // In place a kernel clears the partials, and nothing has waited for that one yet.
    platform::grid_dependency_wait();
    grid_reduce.publish_partial({block.tile, split},
                                group_if(thread.is_valid() && thread.slot() == 0), partial);
    ReadPartials<Partial> partials = {};
    const int straggler = grid_reduce.read_partials(
        group_if(thread.is_valid()),
        [&](int i) { return i == 0 ? 0 : thread.slot() + (i - 1) * thread.slots(); }, partials);
    if (straggler != none) {
      split = straggler;
      continue;
    }
    total = merge(partials);
    if (split == block.split) return total;
    known = true;
    split = block.split;
    __syncthreads();
  }
}

template <class T, int Run>
__global__ void __launch_bounds__(block_threads, small_resident_blocks(Run))
    train_small(KERNELS_PARAMETER SmallArgs passed, platform::Grid grid) {
  using Thread = SmallThread<T, Run>;
  const SmallArgs& args = platform::parameters(passed);
  const SmallConfig& small = args.small;
  const BlockIndex block = block_index_of(args.config, grid.block());
  const Thread thread(small, block.tile);
  const SmallChannel channel(args.params, thread.channel());
  begin_fold<WelfordState<float>>(args.config, block);

  const bool records = block.split == 0 && thread.slot() == 0 && thread.is_valid();
  ChannelParams channel_params{};
  typename Thread::Values x;
  typename Thread::Loaded residual{};
  const auto fold = [&](int split) KERNELS_INLINE_LAMBDA {
    const auto loaded = thread.load(small.inputs[0], split);
    const T first = thread.load_first(small.inputs[0], split);
    if (small.inputs[1].base != nullptr) residual = thread.load(small.inputs[1], split);
    channel_params = channel.fetch();
    if (records) channel.prefetch_running_statistics();
    x = loaded.floats();
    const auto count = static_cast<float>(thread.positions_in(split));
    return statistics_of(thread, count, widen<float>(first), [&](float from) {
      const auto gap = [&](int i) { return thread.has(split, i) ? x[i] - from : 0; };
      return FloatPack<2>{
          inverse_of(count) * tree_sum<Thread::count>(gap),
          inverse_of(count) * tree_sum<Thread::count>([&](int i) { return gap(i) * gap(i); })};
    });
  };
  const auto merge = [&](const ReadPartials<WelfordState<float>>& partials) KERNELS_INLINE_LAMBDA {
    const auto count = static_cast<float>(small.positions);
    return statistics_of(thread, count, partials[0].mean, [&](float from) {
      FloatPack<2> moments{};
      KERNELS_UNROLL
      for (int i = 1; i <= small_thread_partials; ++i) {
        const WelfordState<float>& own = partials[i];
        const float share = own.count * inverse_of(count);
        const float gap = own.count == 0 ? 0 : (own.mean - from) + own.mean_rest;
        moments += {share * gap, share * std::fma(gap, gap, own.variance)};
      }
      return moments;
    });
  };
  const auto total = fold_channels<WelfordState<float>>(args.config, block, thread, fold, merge);

  const Affine affine = channel.affine_of(channel.statistics_of(total), channel_params);
  KERNELS_UNROLL
  for (float& value : x.at) value = affine.of_deviation(value - affine.mean);
  if (small.inputs[1].base != nullptr) x += residual.floats();
  with_any_activation(args.params.activation, [&](const auto& activation) KERNELS_INLINE_LAMBDA {
    KERNELS_UNROLL
    for (float& value : x.at) value = activation.value(value);
  });
  thread.store(small.out, block.split, x);
  if (records) channel.record(total);
}

template <class T, int Run>
__global__ void __launch_bounds__(block_threads, small_resident_blocks(Run))
    backward_small(KERNELS_PARAMETER SmallArgs passed, platform::Grid grid) {
  using Thread = SmallThread<T, Run>;
  const SmallArgs& args = platform::parameters(passed);
  const SmallConfig& small = args.small;
  const LayerParams& params = args.params;
  const BlockIndex block = block_index_of(args.config, grid.block());
  const Thread thread(small, block.tile);
  const SmallChannel channel(params, thread.channel());
  begin_fold<GradientSums>(args.config, block);

  Statistics statistics{};
  Affine affine{};
  typename Thread::Values deviation;
  typename Thread::Values g;
  const auto sum_of = [&](float mine_g, float mine_g_deviation) KERNELS_INLINE_LAMBDA {
    const FloatPack<2> sums = thread.all_reduce(FloatPack<2>{mine_g, mine_g_deviation});
    return GradientSums{sums[0], sums[1]};
  };
  const auto fold = [&](int split) KERNELS_INLINE_LAMBDA {
    const auto& inputs = platform::parameters(passed).small.inputs;
    const auto x = thread.load(inputs[0], split);
    const auto dy = thread.load(inputs[1], split);
    typename Thread::Loaded third{};
    if (inputs[2].base != nullptr) third = thread.load(inputs[2], split);
    const ChannelParams channel_params = channel.fetch();
    statistics = channel.statistics_of(channel_params);
    affine = channel.affine_of(statistics, channel_params);
    deviation = x.floats();
    g = dy.floats();
    typename Thread::Values z;
    KERNELS_UNROLL
    for (int i = 0; i < Thread::count; ++i) {
      deviation[i] -= affine.mean;
      z[i] = affine.of_deviation(deviation[i]);
    }
    if (params.reads_y) {
      z = third.floats();
    } else if (inputs[2].base != nullptr) {
      z += third.floats();
    }
    with_any_activation(params.activation, [&](const auto& activation) KERNELS_INLINE_LAMBDA {
      KERNELS_UNROLL
      for (int i = 0; i < Thread::count; ++i) g[i] = activation.gradient(g[i], z[i]);
    });
    return sum_of(tree_sum<Thread::count>([&](int i) { return thread.has(split, i) ? g[i] : 0; }),
                  tree_sum<Thread::count>(
                      [&](int i) { return thread.has(split, i) ? g[i] * deviation[i] : 0; }));
  };
  const auto merge = [&](const ReadPartials<GradientSums>& partials) KERNELS_INLINE_LAMBDA {
    return sum_of(
        tree_sum<small_thread_partials>([&](int i) { return partials[1 + i].g; }),
        tree_sum<small_thread_partials>([&](int i) { return partials[1 + i].g_deviation; }));
  };
  const auto total = fold_channels<GradientSums>(args.config, block, thread, fold, merge);

  if (small.dresidual.base != nullptr) thread.store(small.dresidual, block.split, g);
  const DxCoefficients coefficients =
      dx_coefficients_of(static_cast<float>(small.positions), total.g,
                         total.g_deviation * statistics.inv_std, statistics.inv_std);
  KERNELS_UNROLL
  for (int i = 0; i < Thread::count; ++i)
    g[i] =
        std::fma(-coefficients.projection, deviation[i], g[i] - coefficients.mean_g) * affine.gain;
  thread.store(small.out, block.split, g);
  if (block.split == 0 && thread.slot() == 0 && thread.is_valid())
    channel.record(total, statistics.inv_std);
}

}  // namespace

void launch_small(Pass pass, DataType type, const SmallArgs& args, void* stream) {
  with_float_type(type, [&]<class T>(T /*element*/) {
    const auto kernel_for = [&]<int Run> {
      return is_forward(pass) ? train_small<T, Run> : backward_small<T, Run>;
    };
    platform::launch(args.small.run == 1 ? kernel_for.template operator()<1>()
                                         : kernel_for.template operator()<small_vector_run>(),
                     {.blocks = args.config.blocks(), .stream = stream}, args);
  });
}

}  // namespace kernels::detail::batchnorm
