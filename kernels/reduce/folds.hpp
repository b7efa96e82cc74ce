// A fold is a reduction operator, like the reduce, combine and project of PyTorch's. Each has:
//
//   State                          a thread's accumulator
//   add(state, value, index)       folds a fragment's values into it
//   Partial, partial_of(state)     what threads and blocks exchange
//   add_partial(state, partial)    folds a partial into an accumulator
//   merge(a, b)                    combines two partials
//   finish(partial)                gives the result
//   neutral()                      an input that changes nothing, to pad fragments with
#pragma once

#include "kernels/common/numbers.hpp"
#include "kernels/common/sums.hpp"
#include "kernels/reduce/launch.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace kernels::detail::reduce {

template <class Real>
struct ValueAndIndex {
  Real value;
  int64_t index = 0;
};

/// Takes magnitudes and negates with one bit operation, whichever of the two is asked for.
class SignMask {
 public:
  KERNELS_DEVICE explicit SignMask(const FoldOptions& options)
      : keep_(platform::opaque(options.magnitude ? ~sign : ~0U)),
        flip_(platform::opaque(options.negate ? sign : 0)) {}

  KERNELS_DEVICE float operator()(float value) const {
    return std::bit_cast<float>(platform::and_xor(bits_in(value), keep_, flip_));
  }

  KERNELS_DEVICE double operator()(double value) const {
    const std::uint64_t bits = bits_in(value);
    const std::uint64_t high = platform::and_xor(static_cast<uint32_t>(bits >> 32), keep_, flip_);
    return std::bit_cast<double>(high << 32 | static_cast<uint32_t>(bits));
  }

 private:
  static constexpr uint32_t sign = 1U << 31;

  uint32_t keep_;
  uint32_t flip_;
};

template <class R>
class Sum {
 public:
  static constexpr FoldKind kind = FoldKind::sum;
  using Real = R;
  using State = RunningSum<Real>;
  using Partial = Real;

  KERNELS_DEVICE explicit Sum(const FoldOptions& options) : mask_(options) {}

  KERNELS_DEVICE Real neutral() const { return 0; }

  template <int Count, class Value, class Index>
  KERNELS_DEVICE void add(State& state, const Value& value, const Index& /*index*/) const {
    state.add(tree_sum<Count>([&](int i) { return mask_(value(i)); }));
  }

  KERNELS_DEVICE void add_partial(State& state, Partial sum) const { state.add(sum); }
  static KERNELS_DEVICE Partial partial_of(const State& state) { return state.value(); }
  static KERNELS_DEVICE Partial merge(Partial a, Partial b) { return a + b; }
  KERNELS_DEVICE ValueAndIndex<Real> finish(Partial sum) const { return {sum}; }

 private:
  SignMask mask_;
};

/// The root of the sum of squares, scaled as in LAPACK's nrm2. Values are measured in a unit, a
/// power of two. It starts as 1, and changes when squares come near overflowing, or near
/// underflowing while they matter.
template <class R>
class Norm2 {
 public:
  static constexpr FoldKind kind = FoldKind::norm2;
  using Real = R;
  struct State {
    Real inverse_unit = 1;
    RunningSum<Real> sum;
  };
  struct alignas(2 * sizeof(Real)) Partial {
    Real unit;
    Real sum;
  };

  KERNELS_DEVICE explicit Norm2(const FoldOptions& /*options*/) {}

  KERNELS_DEVICE Real neutral() const { return 0; }

  template <int Count, class Value, class Index>
  KERNELS_DEVICE void add(State& state, const Value& value, const Index& /*index*/) const {
    const auto squares = [&] {
      return tree_sum<Count>([&](int i) {
        const Real scaled = value(i) * state.inverse_unit;
        return scaled * scaled;
      });
    };
    Real sum = squares();
    if (sum > Real{0x1p60} || (sum < Real{0x1p-60} && state.sum.value() == 0)) {
      Real amax = min_unit;
      KERNELS_UNROLL
      for (int i = 0; i < Count; ++i) amax = platform::max_number(amax, std::fabs(value(i)));
      change_unit(state, unit_of(amax));
      sum = squares();
    }
    state.sum.add(sum);
  }

  KERNELS_DEVICE void add_partial(State& state, const Partial& partial) const {
    if (partial.unit * state.inverse_unit > 1 || state.sum.value() == 0)
      change_unit(state, partial.unit);
    const Real shrink = partial.unit * state.inverse_unit;
    state.sum.add(partial.sum * shrink * shrink);
  }

  static KERNELS_DEVICE Partial partial_of(const State& state) {
    const Real sum = state.sum.value();
    return {sum == 0 ? Real{min_unit} : inverse_of(state.inverse_unit), sum};
  }

  static KERNELS_DEVICE Partial merge(const Partial& a, const Partial& b) {
    const Partial greater = a.unit >= b.unit ? a : b;
    const Partial lesser = a.unit >= b.unit ? b : a;
    const Real shrink = lesser.unit * inverse_of(greater.unit);
    return {greater.unit, greater.sum + lesser.sum * shrink * shrink};
  }

  KERNELS_DEVICE ValueAndIndex<Real> finish(const Partial& partial) const {
    return {std::sqrt(partial.sum) * partial.unit};
  }

 private:
  using Bits = BitsOf<Real>;
  static constexpr Real min_unit = std::numeric_limits<Real>::min();
  static constexpr Bits one = std::bit_cast<Bits>(Real{1});
  static constexpr Bits exponent_field = std::bit_cast<Bits>(std::numeric_limits<Real>::infinity());
  /// The greatest power of two whose inverse is a normal number.
  static constexpr Bits greatest_unit = std::bit_cast<Bits>(1 / min_unit);

  /// Rescales the sum. The new unit must be the greater one, unless the sum is 0.
  static KERNELS_DEVICE void change_unit(State& state, Real unit) {
    const Real inverse = inverse_of(unit);
    if (inverse < state.inverse_unit) {
      const Real shrink = inverse * inverse_of(state.inverse_unit);
      state.sum.scale(shrink);
      state.sum.scale(shrink);
    }
    state.inverse_unit = inverse;
  }

  static KERNELS_DEVICE Real unit_of(Real amax) {
    const Bits power = bits_in(amax) & exponent_field;
    return std::bit_cast<Real>(power < greatest_unit ? power : Bits{greatest_unit});
  }
  static KERNELS_DEVICE Real inverse_of(Real unit) {
    return std::bit_cast<Real>(2 * one - bits_in(unit));
  }
};

/// A product with its exponent kept apart, so that the order of the factors cannot overflow it.
template <class R>
class Product {
 public:
  static constexpr FoldKind kind = FoldKind::product;
  using Real = R;
  struct alignas(16) Partial {
    double fraction;
    int64_t exponent;
  };
  struct State {
    Partial product = {1, 0};
  };

  KERNELS_DEVICE explicit Product(const FoldOptions& options)
      : skipped_(options.skip_zeros ? 0 : std::numeric_limits<Real>::quiet_NaN()) {}

  KERNELS_DEVICE Real neutral() const { return 1; }

  template <int Count, class Value, class Index>
  KERNELS_DEVICE void add(State& state, const Value& value, const Index& /*index*/) const {
    Partial& product = state.product;
    const auto factor = [&](int i) -> double {
      const Real given = value(i);
      const Real used = given == skipped_ ? 1 : given;
      return used;
    };
    if constexpr (sizeof(Real) == 4) {
      KERNELS_UNROLL
      for (int i = 0; i < Count; ++i) {
        product.fraction *= factor(i);
        if (i % 4 == 3 || i == Count - 1) product = normalized(product);
      }
    } else {
      KERNELS_UNROLL
      for (int i = 0; i < Count; ++i) {
        if (is_moderate(product.fraction * factor(i))) {
          product.fraction *= factor(i);
          continue;
        }
        int exponent = 0;
        const double fraction = std::frexp(factor(i), &exponent);
        product = merge(product, {fraction, is_finite(factor(i)) ? exponent : 0});
      }
    }
  }

  KERNELS_DEVICE void add_partial(State& state, const Partial& product) const {
    state.product = merge(state.product, product);
  }
  static KERNELS_DEVICE Partial partial_of(const State& state) { return state.product; }

  static KERNELS_DEVICE Partial merge(const Partial& a, const Partial& b) {
    return normalized({a.fraction * b.fraction, a.exponent + b.exponent});
  }

  KERNELS_DEVICE ValueAndIndex<Real> finish(const Partial& product) const {
    if (product.exponent == 0) return {static_cast<Real>(product.fraction)};
    // Two factors that are normal doubles reach past both ends of a double's range.
    const int64_t exponent = std::clamp<int64_t>(product.exponent, -2000, 2000);
    const double half = power_of_two(exponent / 2);
    return {static_cast<Real>(product.fraction * half * power_of_two(exponent - exponent / 2))};
  }

 private:
  static KERNELS_DEVICE double power_of_two(int64_t exponent) {
    return std::bit_cast<double>((exponent + 1023) << 52);
  }

  /// Whether a fraction can be multiplied by four floats, or by another moderate one, and stay a
  /// normal double.
  static KERNELS_DEVICE bool is_moderate(double fraction) {
    return std::fabs(fraction) > 0x1p-400 && std::fabs(fraction) < 0x1p400;
  }

  /// Makes the fraction moderate. Zero, infinity and NaN stay; it is never subnormal.
  static KERNELS_DEVICE Partial normalized(const Partial& product) {
    if (is_moderate(product.fraction)) [[likely]]
      return product;
    const auto field = static_cast<int>(bits_in(product.fraction) >> 52 & 0x7FF);
    const int64_t shift = field == 0 || field == 0x7FF ? 0 : field - 1023;
    const std::uint64_t bits =
        bits_in(product.fraction) - (static_cast<std::uint64_t>(shift) << 52);
    return {std::bit_cast<double>(bits), product.exponent + shift};
  }

  /// The factor to skip: 0, or else NaN, which equals nothing and so spares a branch.
  Real skipped_;
};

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

/// Folds a loaded fragment into the states of its outputs. Fragments that are packed across outputs
/// must come before any other, and in the order of their indices.
template <class Fold, int Outputs, class Fragment>
KERNELS_DEVICE void add_fragment(const Fold& fold, typename Fold::State (&states)[Outputs],
                                 const Fragment& fragment, const typename Fragment::Data& x) {
  KERNELS_UNROLL
  for (int j = 0; j < Outputs; ++j) {
    const auto value = [&](int i) { return x.template value<typename Fold::Real>(j, i); };
    const auto index = [&](int i) { return fragment.index(i); };
    if constexpr (Fold::kind == FoldKind::indexed_extreme && !Fragment::along) {
      if (fold.template add_ascending<Fragment::size>(states[j], value, index)) [[likely]]
        continue;
    }
    constexpr int part = platform::max_comparisons;
    if constexpr (Fold::kind == FoldKind::indexed_extreme && Fragment::size > part) {
      KERNELS_UNROLL
      for (int first = 0; first < Fragment::size; first += part) {
        fold.template add<part>(
            states[j], [&](int i) { return value(first + i); },
            [&](int i) { return index(first + i); });
      }
    } else {
      fold.template add<Fragment::size>(states[j], value, index);
    }
  }
}

}  // namespace kernels::detail::reduce
