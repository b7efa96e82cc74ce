#pragma once

#include "kernels/reduce/folds/fold.hpp"
#include "kernels/reduce/folds/order.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>

namespace kernels::detail::reduce {

/// The value with the greatest key.
template <class R>
class Extreme : public OrderOf<R> {
  using Order = OrderOf<R>;

 public:
  static constexpr FoldKind kind = FoldKind::extreme;
  using Real = R;
  using Partial = Real;
  struct State {
    Real maximum = Order::least_key;
  };

  KERNELS_DEVICE explicit Extreme(const FoldOptions& options) : Order(options) {}

  template <int Count, class Value, class Index>
  KERNELS_DEVICE void add(State& state, const Value& value, const Index& /*index*/) const {
    state.maximum = this->template max_of<Count>(state.maximum, value);
  }

  KERNELS_DEVICE void add_partial(State& state, Partial maximum) const {
    state.maximum = merge(state.maximum, maximum);
  }
  static KERNELS_DEVICE Partial partial_of(const State& state) { return state.maximum; }
  static KERNELS_DEVICE Partial merge(Partial a, Partial b) { return Order::greater(a, b); }

  KERNELS_DEVICE Result<typename Order::Value> finish(Partial maximum) const {
    return {this->value_with(maximum)};
  }
};

/// That value and the lowest index that holds it. Indices may come in any order.
template <class R>
class IndexedExtreme : public OrderOf<R> {
  using Order = OrderOf<R>;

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
    Partial best = {Order::least_key, no_index};
  };

  KERNELS_DEVICE explicit IndexedExtreme(const FoldOptions& options) : Order(options) {}

  template <int Count, class Value, class Index>
  KERNELS_DEVICE void add(State& state, const Value& value, const Index& index) const {
    Partial& best = state.best;
    const Real maximum = this->template max_of<Count>(best.maximum, value);
    const auto lowest_that = [&](const auto& reaches) {
      Position lowest = reaches(best.maximum) ? best.index : no_index;
      KERNELS_UNROLL
      for (int i = 0; i < Count; ++i) {
        const Position at =
            reaches(this->key(value(i))) ? static_cast<Position>(index(i)) : Position{no_index};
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
    const auto key = [&](int i) { return this->key(value(i)); };
    Partial& best = state.best;
    KERNELS_UNROLL
    for (int i = 0; i < Count; ++i) {
      const bool greater = key(i) > best.maximum;
      best.index = greater ? static_cast<Position>(index(i)) : best.index;
      best.maximum = greater ? key(i) : best.maximum;
    }
    // No comparison finds NaN, nor the least key in an empty state.
    if constexpr (std::is_integral_v<Real>) {
      return best.maximum != Order::least_key;
    } else {
      return !std::isnan(std::fma(best.maximum, Real{0}, tree_sum<Count>(key)));
    }
  }

  KERNELS_DEVICE void add_partial(State& state, const Partial& best) const {
    state.best = merge(state.best, best);
  }
  static KERNELS_DEVICE Partial partial_of(const State& state) { return state.best; }

  static KERNELS_DEVICE Partial merge(const Partial& a, const Partial& b) {
    const Real maximum = Order::greater(a.maximum, b.maximum);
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

  KERNELS_DEVICE Result<typename Order::Value> finish(const Partial& best) const {
    return {this->value_with(best.maximum),
            best.index == no_index ? 0 : static_cast<int64_t>(best.index)};
  }
};

}  // namespace kernels::detail::reduce
