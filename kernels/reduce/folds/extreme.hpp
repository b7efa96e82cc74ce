#pragma once

#include "kernels/reduce/folds/fold.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace kernels::detail::reduce {

/// The greatest value. The least is the negated greatest of the negated values.
template <class R>
class Extreme {
 public:
  static constexpr FoldKind kind = FoldKind::extreme;
  using Real = R;
  using Partial = Real;
  struct State {
    Real maximum = -std::numeric_limits<Real>::infinity();
  };

  KERNELS_DEVICE explicit Extreme(const FoldOptions& options) : mask_(options), options_(options) {}

  KERNELS_DEVICE Real neutral() const {
    if (options_.magnitude) return 0;
    return options_.negate ? infinity<Real>() : -infinity<Real>();
  }

  template <int Count, class Value, class Index>
  KERNELS_DEVICE void add(State& state, const Value& value, const Index& /*index*/) const {
    state.maximum = max_of<Count>(state.maximum, value);
  }

  KERNELS_DEVICE void add_partial(State& state, Partial maximum) const {
    state.maximum = merge(state.maximum, maximum);
  }
  static KERNELS_DEVICE Partial partial_of(const State& state) { return state.maximum; }
  static KERNELS_DEVICE Partial merge(Partial a, Partial b) { return platform::max_or_nan(a, b); }

  KERNELS_DEVICE ValueAndIndex<Real> finish(Partial maximum) const {
    if (options_.magnitude) return {maximum < 0 ? 0 : maximum};
    return {options_.negate ? -maximum : maximum};
  }

  KERNELS_DEVICE Real key(Real value) const { return mask_(value); }

  template <int Count, class Value>
  KERNELS_DEVICE Real max_of(Real maximum, const Value& value) const {
    if (options_.ignore_nan) {
      KERNELS_UNROLL
      for (int i = 0; i < Count; ++i) maximum = platform::max_number(maximum, key(value(i)));
    } else {
      KERNELS_UNROLL
      for (int i = 0; i < Count; ++i) maximum = platform::max_or_nan(maximum, key(value(i)));
    }
    return maximum;
  }

 private:
  SignMask mask_;
  FoldOptions options_;
};

/// The greatest value and the lowest index that holds it. Indices may come in any order.
template <class R>
class IndexedExtreme {
 public:
  static constexpr FoldKind kind = FoldKind::indexed_extreme;
  using Real = R;
  using Position = BitsOf<Real>;
  /// Padding has this index, and so loses every tie.
  static constexpr Position no_index = ~Position{0};
  struct alignas(2 * sizeof(Real)) Partial {
    Real maximum;
    Position index;
  };
  struct State {
    Partial best = {-std::numeric_limits<Real>::infinity(), no_index};
  };

  KERNELS_DEVICE explicit IndexedExtreme(const FoldOptions& options) : extreme_(options) {}

  KERNELS_DEVICE Real neutral() const { return extreme_.neutral(); }

  template <int Count, class Value, class Index>
  KERNELS_DEVICE void add(State& state, const Value& value, const Index& index) const {
    Partial& best = state.best;
    const Real maximum = extreme_.template max_of<Count>(best.maximum, value);
    const auto lowest_that = [&](const auto& reaches) {
      Position lowest = reaches(best.maximum) ? best.index : no_index;
      KERNELS_UNROLL
      for (int i = 0; i < Count; ++i) {
        const Position at =
            reaches(extreme_.key(value(i))) ? static_cast<Position>(index(i)) : Position{no_index};
        lowest = std::min(lowest, at);
      }
      return lowest;
    };
    const Position lowest = maximum == maximum
                                ? lowest_that([&](Real key) { return key == maximum; })
                                : lowest_that([](Real key) { return key != key; });
    best = {maximum, lowest};
  }

  /// Quicker than add(), but it may pass over values: then it returns false, and add() must take
  /// them too. The indices must ascend from above all that the state has seen.
  template <int Count, class Value, class Index>
  KERNELS_DEVICE bool add_ascending(State& state, const Value& value, const Index& index) const {
    const auto key = [&](int i) { return extreme_.key(value(i)); };
    Partial& best = state.best;
    KERNELS_UNROLL
    for (int i = 0; i < Count; ++i) {
      const bool greater = key(i) > best.maximum;
      best.index = greater ? static_cast<Position>(index(i)) : best.index;
      best.maximum = greater ? key(i) : best.maximum;
    }
    // No comparison finds NaN, nor -inf in an empty state.
    return !std::isnan(std::fma(best.maximum, Real{0}, tree_sum<Count>(key)));
  }

  KERNELS_DEVICE void add_partial(State& state, const Partial& best) const {
    state.best = merge(state.best, best);
  }
  static KERNELS_DEVICE Partial partial_of(const State& state) { return state.best; }

  static KERNELS_DEVICE Partial merge(const Partial& a, const Partial& b) {
    const Real maximum = platform::max_or_nan(a.maximum, b.maximum);
    const auto bid = [&](const Partial& side) {
      return side.maximum == maximum || side.maximum != side.maximum ? side.index
                                                                     : Position{no_index};
    };
    return {maximum, std::min(bid(a), bid(b))};
  }

  /// Shifts a partial's index by `distance` along the reduced axes.
  static KERNELS_DEVICE Partial moved(const Partial& best, int64_t distance) {
    return {best.maximum, best.index == no_index ? Position{no_index}
                                                 : best.index + static_cast<Position>(distance)};
  }

  KERNELS_DEVICE ValueAndIndex<Real> finish(const Partial& best) const {
    return {extreme_.finish(best.maximum).value,
            best.index == no_index ? 0 : static_cast<int64_t>(best.index)};
  }

 private:
  Extreme<Real> extreme_;
};

}  // namespace kernels::detail::reduce
