// Merges the statistics of several devices, as SyncBatchNorm does after its all-gather.
#include "kernels/batchnorm/channel.hpp"
#include "kernels/common/block_reduce.hpp"

namespace kernels::detail::batchnorm {

namespace {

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

void launch_merge(const Parts& parts, const Params& params, void* stream) {
  platform::launch(merge_parts,
                   {.blocks = ceil_div(parts.channels, block_threads), .stream = stream},
                   PartsArgs{parts, params});
}

}  // namespace kernels::detail::batchnorm
