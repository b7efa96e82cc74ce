// The second pass of a split reduction. It reads the partials, which the cache still holds.
#include "kernels/reduce/dispatch.hpp"
#include "kernels/reduce/merge.hpp"

namespace kernels::detail::reduce {
namespace {

// With more blocks in mind, the compiler would save registers by waiting between the loads.
template <class Fold>
__global__ void __launch_bounds__(block_threads, 2)
    merge_splits(KERNELS_PARAMETER Params params, platform::Grid grid) {
  const Fold fold(params.options);
  const SplitMerge<Fold> merge(params, grid.block());
  if (merge.is_idle()) return;
  const auto* partials = static_cast<const typename Fold::Partial*>(params.partials.data);
  platform::grid_dependency_wait();
  merge.finish(fold, merge.template merge_own<merge_loads>(merge.from(partials)));
}

}  // namespace

void launch_merge(const Variant& variant, const Params& params, void* stream) {
  with_fold(variant, [&](auto fold) {
    platform::launch(merge_splits<typename decltype(fold)::type>,
                     {.blocks = params.partials.blocks(), .stream = stream}, params);
  });
}

}  // namespace kernels::detail::reduce
