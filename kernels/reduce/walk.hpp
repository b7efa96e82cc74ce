// The reduction over rows and over columns: one kernel, as the two traversals have one interface.
// It reads x once, straight into registers.
#pragma once

#include "kernels/reduce/dispatch.hpp"
#include "kernels/reduce/results.hpp"

#include <type_traits>

namespace kernels::detail::reduce {

template <class Walk, class Fold>
__global__ void __launch_bounds__(block_threads)
    reduce(KERNELS_PARAMETER Args<typename Walk::Shape> args, platform::Grid grid) {
  using T = typename Walk::Element;
  using Real = typename Fold::Real;
  using Partial = typename Fold::Partial;
  platform::release_next_kernel();
  const Walk walk(args.shape, grid.block());
  const Fold fold(args.job.options);
  const T padding = narrow<T>(fold.neutral());

  typename Fold::State states[Walk::outputs];
  walk.for_each_batch([&](const auto& batch) KERNELS_INLINE_LAMBDA {
    constexpr int size = std::remove_cvref_t<decltype(batch)>::size;
    const auto x = batch.template load<Use::last>(static_cast<const T*>(args.job.x), padding);
    KERNELS_UNROLL
    for (int j = 0; j < Walk::outputs; ++j) {
      fold.template add<size>(
          states[j], [&](int i) { return x.template value<Real>(j, i); },
          [&](int i) { return batch.index(i); });
    }
  });

  Partial partials[Walk::outputs];
  KERNELS_UNROLL
  for (int j = 0; j < Walk::outputs; ++j) partials[j] = Fold::close(states[j]);
  walk.merge(partials, Fold::merge, [&](int /*slot*/, int64_t output, const Partial& partial) {
    deliver(args.job, fold, walk.split(), output, partial);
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
