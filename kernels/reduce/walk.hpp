// The reduction over rows and over columns: one kernel, as the two traversals have one interface.
// It reads x once, straight into registers.
#pragma once

#include "kernels/reduce/dispatch.hpp"
#include "kernels/reduce/results.hpp"

#include <type_traits>

namespace kernels::detail::reduce {

template <class Walk>
inline constexpr Traversal traversal_of =
    std::is_same_v<typename Walk::Shape, Rows> ? Traversal::rows : Traversal::columns;

template <class Walk, class Fold>
__global__ void __launch_bounds__(block_threads,
                                  (resident<traversal_of<Walk>, typename Walk::Element, Fold>))
    reduce(KERNELS_PARAMETER Args<typename Walk::Shape> passed, platform::Grid grid) {
  const auto& args = platform::parameters(passed);
  start_merge_early(args.job);
  using T = typename Walk::Element;
  using Partial = typename Fold::Partial;
  const Walk walk(args.shape, grid.block());
  const Fold fold(args.job.options);
  const T padding = narrow<T>(fold.neutral());

  // The walk finds its first batch while the previous kernel still runs, unless that takes a table.
  const auto load = [&](const auto& batch) KERNELS_INLINE_LAMBDA {
    platform::grid_dependency_wait();
    const auto* x = static_cast<const T*>(args.job.x);
    if constexpr (traversal_of<Walk> == Traversal::rows) {
      if (args.shape.splits_lines) return batch.template load<CacheHint::prefetch_line>(x, padding);
    }
    return batch.template load<CacheHint::streaming>(x, padding);
  };

  if (args.job.results.sequences.table != nullptr) platform::grid_dependency_wait();
  typename Fold::State states[Walk::outputs];
  walk.for_each_batch(load, [&](const auto& batch, const auto& x)
                                KERNELS_INLINE_LAMBDA { add_batch(fold, states, batch, x); });

  // For the lanes that had nothing to load.
  platform::grid_dependency_wait();
  Partial partials[Walk::outputs];
  KERNELS_UNROLL
  for (int j = 0; j < Walk::outputs; ++j) partials[j] = Fold::close(states[j]);
  if constexpr (Walk::outputs > 1 && Fold::kind != FoldKind::indexed_extreme) {
    const Results& results = args.job.results;
    if (results.plain && walk.lanes_work_alone()) {
      const auto result = [&](int j) {
        return plain_result<T>(results, fold.finish(partials[j]).value);
      };
      return walk.store_outputs(static_cast<T*>(results.y), Pack<T, Walk::outputs>::of(result));
    }
  }
  walk.merge(partials, Fold::merge, [&](int64_t output, const Partial& partial) {
    deliver<T>(args.job, fold, walk.split(), output, partial);
  });
}

template <template <class> class Walk, class Shape>
void launch_walk(const Variant& variant, const Shape& shape, const Job& job, void* stream) {
  const Args<Shape> args{shape, job};
  with_kernel_types(variant, [&](auto element, auto fold) {
    platform::launch(reduce<Walk<decltype(element)>, typename decltype(fold)::type>,
                     {.blocks = shape.partition.blocks(), .stream = stream}, args);
  });
}

}  // namespace kernels::detail::reduce
