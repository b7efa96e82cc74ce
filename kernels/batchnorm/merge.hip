// The small kernels between two passes. They merge each channel's partials.
#include "kernels/batchnorm/channel.hpp"
#include "kernels/common/partials.hpp"

namespace kernels::detail::batchnorm {
namespace {

__global__ void __launch_bounds__(block_threads)
    merge_statistics(KERNELS_PARAMETER Job job, platform::Grid grid) {
  merge_partials(
      job.partials, grid.block(), Moments{}, merge_moments,
      [&](int64_t channel, const Moments& moments) { finish_moments(job, channel, moments); });
}

__global__ void __launch_bounds__(block_threads)
    merge_gradients(KERNELS_PARAMETER Job job, platform::Grid grid) {
  merge_partials(job.partials, grid.block(), GradientSums{}, merge_sums,
                 [&](int64_t channel, const GradientSums& sums) {
                   job.sums[channel] = sums;
                   write_gradients(job, channel, job.inv_std[channel], sums);
                 });
}

}  // namespace

void launch_merge(Pass pass, const Job& job, void* stream) {
  platform::launch(pass == Pass::moments ? merge_statistics : merge_gradients,
                   {.blocks = job.partials.blocks(), .stream = stream}, job);
}

}  // namespace kernels::detail::batchnorm
