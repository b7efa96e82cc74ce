// Hands a loaded fragment to a fold, in the way that is quickest for the two.
#pragma once

#include "kernels/reduce/bytes.hpp"
#include "kernels/reduce/folds/logsumexp.hpp"
#include "kernels/reduce/typed_fold.hpp"

#include <type_traits>

namespace kernels::detail::reduce {

/// Folds one output's elements of a fragment.
template <class T, class Fold, class Fragment>
KERNELS_DEVICE void add_elements(const TypedFold<T, Fold>& fold, typename Fold::State& state,
                                 const Fragment& fragment, const typename Fragment::Data& x,
                                 int output) {
  constexpr int size = Fragment::size;
  constexpr int part = platform::max_comparisons;
  const auto value = [&](int i) { return fold.value_of(x.element(output, i)); };
  const auto index = [&](int i) { return fragment.index(i); };
  if constexpr (Fold::kind == FoldKind::indexed_extreme && !Fragment::along) {
    if (fold.template add_ascending<size>(state, value, index)) [[likely]]
      return;
  }
  if constexpr (Fold::kind == FoldKind::logsumexp && std::is_integral_v<T>) {
    // No integer pads as -inf does.
    fold.template add<size>(
        state, [&](int i) { return fragment.has(i) ? value(i) : fold.neutral(); }, index);
  } else if constexpr (Fold::kind == FoldKind::indexed_extreme && size > part) {
    KERNELS_UNROLL
    for (int first = 0; first < size; first += part) {
      fold.template add<part>(
          state, [&](int i) { return value(first + i); }, [&](int i) { return index(first + i); });
      // Otherwise AMD's compiler works on all parts at once, and runs out of registers.
      state = platform::opaque(state);
    }
  } else {
    fold.template add<size>(state, value, index);
  }
}

/// Folds a fragment into the states of its outputs. Fragments that are packed across outputs must
/// come before any other, and in the order of their indices.
template <class T, class Fold, int Outputs, class Fragment>
KERNELS_DEVICE void add_fragment(const TypedFold<T, Fold>& fold, const FoldOptions& options,
                                 typename Fold::State (&states)[Outputs], const Fragment& fragment,
                                 const typename Fragment::Data& x) {
  [[maybe_unused]] const auto value = [&](int j, int i) { return fold.value_of(x.element(j, i)); };
  if constexpr (variant_of<T, Fold>.folds_words() && Fragment::width > 1) {
    add_bytes<Fold>(fold, options, states, fragment, x);
  } else if constexpr (Fold::kind == FoldKind::variance) {
    fold.template add_present<Fragment::size, Outputs>(states, value,
                                                       [&](int i) { return fragment.has(i); });
  } else {
    auto data = x;
    if constexpr (std::is_same_v<Fold, LogSumExp<float>> && Outputs > 1) {
      if (fold.template add_near_shifts<Fragment::size>(states, value)) [[likely]]
        return;
      data = x.recomputed();
    }
    KERNELS_UNROLL
    for (int j = 0; j < Outputs; ++j) add_elements(fold, states[j], fragment, data, j);
  }
}

}  // namespace kernels::detail::reduce
