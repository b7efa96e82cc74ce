// The second kernel of a split reduction. It reads the partials, which the cache still holds.
#include "kernels/common/partials.hpp"
#include "kernels/reduce/dispatch.hpp"
#include "kernels/reduce/results.hpp"

namespace kernels::detail::reduce {
namespace {

template <class Fold>
__global__ void __launch_bounds__(block_threads)
    merge_splits(KERNELS_PARAMETER Job job, platform::Grid grid) {
  const Fold fold(job.options);
  merge_partials(job.partials, grid.block(), Fold::close({}), Fold::merge,
                 [&](int64_t output, const typename Fold::Partial& partial) {
                   write(job.results, output, fold.finish(partial));
                 });
}

}  // namespace

void launch_merge(const Variant& variant, const Job& job, void* stream) {
  const auto run = [&](auto fold) {
    platform::launch(merge_splits<typename decltype(fold)::type>,
                     {.blocks = job.partials.blocks(), .stream = stream}, job);
  };
  if (variant.wide) {
    with_fold<double>(variant.fold, run);
  } else {
    with_fold<float>(variant.fold, run);
  }
}

}  // namespace kernels::detail::reduce
