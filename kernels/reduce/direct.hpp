// The reduction over rows and over columns: one kernel, as the two traversals have one interface.
// It reads x once, straight into registers.
#pragma once

#include "kernels/reduce/add_fragment.hpp"
#include "kernels/reduce/dispatch.hpp"
#include "kernels/reduce/epilogue.hpp"

#include <type_traits>

namespace kernels::detail::reduce {

template <class Traversal>
inline constexpr TraversalKind kind_of =
    std::is_same_v<typename Traversal::Shape, Rows> ? TraversalKind::rows : TraversalKind::columns;

template <class Traversal, class Fold>
__global__ void __launch_bounds__(block_threads,
                                  (resident<kind_of<Traversal>, typename Traversal::Element, Fold>))
    reduce(KERNELS_PARAMETER Args<typename Traversal::Shape> passed, platform::Grid grid) {
  const auto& args = platform::parameters(passed);
  start_merge_early(args.params);
  using T = typename Traversal::Element;
  using Partial = typename Fold::Partial;
  const Traversal traversal(args.shape, grid.block());
  const TypedFold<T, Fold> fold(args.params.options);
  const T padding = fold.padding();

  // The traversal finds its first fragment while the previous kernel still runs, unless that takes
  // a table of lengths.
  const auto load = [&](const auto& fragment) KERNELS_INLINE_LAMBDA {
    platform::grid_dependency_wait();
    const auto* x = static_cast<const T*>(args.params.x);
    if constexpr (kind_of<Traversal> == TraversalKind::rows) {
      if (args.shape.splits_cache_lines)
        return fragment.template load<CacheHint::prefetch_line>(x, padding);
    }
    return fragment.template load<CacheHint::streaming>(x, padding);
  };

  if (args.params.epilogue.sequences.table != nullptr) platform::grid_dependency_wait();
  typename Fold::State states[Traversal::outputs];
  traversal.for_each_fragment(load, [&](const auto& fragment, const auto& x) KERNELS_INLINE_LAMBDA {
    add_fragment(fold, args.params.options, states, fragment, x);
  });

  // Threads that had nothing to load have not waited yet.
  platform::grid_dependency_wait();
  Partial partials[Traversal::outputs];
  KERNELS_UNROLL
  for (int j = 0; j < Traversal::outputs; ++j) partials[j] = Fold::partial_of(states[j]);
  if constexpr (Traversal::outputs > 1 && can_be_plain<T, Fold> &&
                Fold::kind != FoldKind::indexed_extreme) {
    const Epilogue& epilogue = args.params.epilogue;
    if (epilogue.plain && traversal.threads_work_alone()) {
      const auto result = [&](int j) {
        return plain_result<T, Fold>(epilogue, fold.finish(partials[j]).value);
      };
      return traversal.store_outputs(static_cast<T*>(epilogue.y),
                                     Pack<T, Traversal::outputs>::of(result));
    }
  }
  traversal.merge(partials, Fold::merge, [&](int64_t output, const Partial& partial) {
    store_result<T>(args.params, fold, traversal.split(), output, partial);
  });
}

template <template <class, int> class Traversal, class Shape>
void launch_direct(const Variant& variant, const Shape& shape, const Params& params, void* stream) {
  const Args<Shape> args{shape, params};
  with_kernel_types<&Variant::has_kernels>(variant, [&](auto element, auto fold) {
    using T = decltype(element);
    using Fold = typename decltype(fold)::type;
    platform::launch(reduce<Traversal<T, variant_of<T, Fold>.pack_width()>, Fold>,
                     {.blocks = shape.partition.blocks(), .stream = stream}, args);
  });
}

}  // namespace kernels::detail::reduce
