// A fold turns many values into one. Each has:
//
//   State, add(state, value, index)   a lane's running result, and a batch of values into it
//   Partial, close(state)             what lanes and blocks exchange
//   merge(a, b), finish(partial)
//   neutral()                         an input that changes nothing, to pad batches with
#pragma once

#include "kernels/common/numbers.hpp"
#include "kernels/common/total.hpp"
#include "kernels/reduce/launch.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace kernels::detail::reduce {

template <class Real>
struct Outcome {
  Real value;
  int64_t index = 0;
};

/// Takes magnitudes and negates with one bit operation, whichever of the two is asked for.
template <class Real>
class SignMask {
 public:
  KERNELS_DEVICE explicit SignMask(const FoldOptions& options)
      : keep_(options.magnitude ? ~sign : ~Bits{0}), flip_(options.negate ? sign : 0) {}

  KERNELS_DEVICE Real operator()(Real value) const {
    return std::bit_cast<Real>((bits_in(value) & keep_) ^ flip_);
  }

 private:
  using Bits = BitsOf<Real>;
  static constexpr Bits sign = Bits{1} << (8 * sizeof(Real) - 1);

  Bits keep_;
  Bits flip_;
};

template <class R>
class Sum {
 public:
  using Real = R;
  using State = Total<Real>;
  using Partial = Real;

  KERNELS_DEVICE explicit Sum(const FoldOptions& options) : mask_(options) {}

  KERNELS_DEVICE Real neutral() const { return 0; }

  template <int Count, class Value, class Index>
  KERNELS_DEVICE void add(State& state, const Value& value, const Index& /*index*/) const {
    state.add(tree_sum<Count>([&](int i) { return mask_(value(i)); }));
  }

  static KERNELS_DEVICE Partial close(const State& state) { return state.value(); }
  static KERNELS_DEVICE Partial merge(Partial a, Partial b) { return a + b; }
  KERNELS_DEVICE Outcome<Real> finish(Partial sum) const { return {sum}; }

 private:
  SignMask<Real> mask_;
};

/// The root of the sum of squares. Values are measured in a unit, the power of two just below the
/// greatest so far, so that no square overflows and none that matters underflows.
template <class R>
class Squares {
 public:
  using Real = R;
  struct State {
    Real unit = std::numeric_limits<Real>::min();
    Total<Real> sum;
  };
  struct Partial {
    Real unit;
    Real sum;
  };

  KERNELS_DEVICE explicit Squares(const FoldOptions& /*options*/) {}

  KERNELS_DEVICE Real neutral() const { return 0; }

  template <int Count, class Value, class Index>
  KERNELS_DEVICE void add(State& state, const Value& value, const Index& /*index*/) const {
    Real peak = state.unit;
    KERNELS_UNROLL
    for (int i = 0; i < Count; ++i) peak = platform::max_number(peak, std::fabs(value(i)));
    const Real unit = unit_of(peak);
    const Real inverse = inverse_of(unit);
    const Real shrink = state.unit * inverse;
    state.unit = unit;
    state.sum.scale(shrink * shrink);
    state.sum.add(tree_sum<Count>([&](int i) {
      const Real scaled = value(i) * inverse;
      return scaled * scaled;
    }));
  }

  static KERNELS_DEVICE Partial close(const State& state) {
    return {state.unit, state.sum.value()};
  }

  static KERNELS_DEVICE Partial merge(const Partial& a, const Partial& b) {
    const Partial greater = a.unit >= b.unit ? a : b;
    const Partial lesser = a.unit >= b.unit ? b : a;
    const Real shrink = lesser.unit * inverse_of(greater.unit);
    return {greater.unit, greater.sum + lesser.sum * shrink * shrink};
  }

  KERNELS_DEVICE Outcome<Real> finish(const Partial& partial) const {
    return {std::sqrt(partial.sum) * partial.unit};
  }

 private:
  using Bits = BitsOf<Real>;
  static constexpr Bits one = std::bit_cast<Bits>(Real{1});
  static constexpr Bits exponent_field = std::bit_cast<Bits>(std::numeric_limits<Real>::infinity());
  /// The greatest power of two whose inverse is a normal number.
  static constexpr Bits greatest_unit = std::bit_cast<Bits>(1 / std::numeric_limits<Real>::min());

  static KERNELS_DEVICE Real unit_of(Real peak) {
    const Bits power = bits_in(peak) & exponent_field;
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
  using Real = R;
  struct Partial {
    double fraction;
    int64_t exponent;
  };
  struct State {
    Partial product = {1, 0};
  };

  KERNELS_DEVICE explicit Product(const FoldOptions& options) : skip_zeros_(options.skip_zeros) {}

  KERNELS_DEVICE Real neutral() const { return 1; }

  template <int Count, class Value, class Index>
  KERNELS_DEVICE void add(State& state, const Value& value, const Index& /*index*/) const {
    Partial& product = state.product;
    KERNELS_UNROLL
    for (int i = 0; i < Count; ++i) {
      const Real factor = skip_zeros_ && value(i) == 0 ? 1 : value(i);
      if constexpr (sizeof(Real) == 4) {
        // A double has the range for four floats.
        product.fraction *= factor;
        if (i % 4 == 3 || i == Count - 1) product = normalized(product);
      } else {
        int exponent = 0;
        const double fraction = std::frexp(factor, &exponent);
        product = merge(product, {fraction, is_finite(factor) ? exponent : 0});
      }
    }
  }

  static KERNELS_DEVICE Partial close(const State& state) { return state.product; }

  static KERNELS_DEVICE Partial merge(const Partial& a, const Partial& b) {
    return normalized({a.fraction * b.fraction, a.exponent + b.exponent});
  }

  KERNELS_DEVICE Outcome<Real> finish(const Partial& product) const {
    // Two factors that are normal doubles reach past both ends of a double's range.
    const int64_t exponent = std::clamp<int64_t>(product.exponent, -2000, 2000);
    const double half = power_of_two(exponent / 2);
    return {static_cast<Real>(product.fraction * half * power_of_two(exponent - exponent / 2))};
  }

 private:
  static KERNELS_DEVICE double power_of_two(int64_t exponent) {
    return std::bit_cast<double>((exponent + 1023) << 52);
  }

  /// Brings the fraction into [1, 2). Zero, infinity and NaN stay; it is never subnormal.
  static KERNELS_DEVICE Partial normalized(const Partial& product) {
    const auto field = static_cast<int>(bits_in(product.fraction) >> 52 & 0x7FF);
    const int64_t shift = field == 0 || field == 0x7FF ? 0 : field - 1023;
    const std::uint64_t bits =
        bits_in(product.fraction) - (static_cast<std::uint64_t>(shift) << 52);
    return {std::bit_cast<double>(bits), product.exponent + shift};
  }

  bool skip_zeros_;
};

/// The greatest value. The least is the negated greatest of the negated values.
template <class R>
class Extreme {
 public:
  using Real = R;
  using Partial = Real;
  struct State {
    Real peak = -std::numeric_limits<Real>::infinity();
  };

  KERNELS_DEVICE explicit Extreme(const FoldOptions& options) : mask_(options), options_(options) {}

  KERNELS_DEVICE Real neutral() const {
    if (options_.magnitude) return 0;
    return options_.negate ? infinity<Real>() : -infinity<Real>();
  }

  template <int Count, class Value, class Index>
  KERNELS_DEVICE void add(State& state, const Value& value, const Index& /*index*/) const {
    state.peak = peak_of<Count>(state.peak, value);
  }

  static KERNELS_DEVICE Partial close(const State& state) { return state.peak; }
  static KERNELS_DEVICE Partial merge(Partial a, Partial b) { return platform::max_or_nan(a, b); }

  KERNELS_DEVICE Outcome<Real> finish(Partial peak) const {
    if (options_.magnitude) return {peak < 0 ? 0 : peak};
    return {options_.negate ? -peak : peak};
  }

  KERNELS_DEVICE Real key(Real value) const { return mask_(value); }

  template <int Count, class Value>
  KERNELS_DEVICE Real peak_of(Real peak, const Value& value) const {
    if (options_.ignore_nan) {
      KERNELS_UNROLL
      for (int i = 0; i < Count; ++i) peak = platform::max_number(peak, key(value(i)));
    } else {
      KERNELS_UNROLL
      for (int i = 0; i < Count; ++i) peak = platform::max_or_nan(peak, key(value(i)));
    }
    return peak;
  }

 private:
  SignMask<Real> mask_;
  FoldOptions options_;
};

/// The greatest value and the lowest index that holds it. Indices may come in any order.
template <class R>
class IndexedExtreme {
 public:
  using Real = R;
  using Position = BitsOf<Real>;
  /// Padding has this index, and so loses every tie.
  static constexpr Position nowhere = ~Position{0};
  struct alignas(2 * sizeof(Real)) Partial {
    Real peak;
    Position index;
  };
  struct State {
    Partial best = {-std::numeric_limits<Real>::infinity(), nowhere};
  };

  KERNELS_DEVICE explicit IndexedExtreme(const FoldOptions& options) : extreme_(options) {}

  KERNELS_DEVICE Real neutral() const { return extreme_.neutral(); }

  template <int Count, class Value, class Index>
  KERNELS_DEVICE void add(State& state, const Value& value, const Index& index) const {
    Partial& best = state.best;
    const Real peak = extreme_.template peak_of<Count>(best.peak, value);
    const bool peak_is_nan = peak != peak;
    const auto reaches = [&](Real key) { return key == peak || (peak_is_nan && key != key); };

    Position lowest = reaches(best.peak) ? best.index : nowhere;
    KERNELS_UNROLL
    for (int i = 0; i < Count; ++i) {
      const auto at = static_cast<Position>(index(i));
      if (reaches(extreme_.key(value(i)))) lowest = at < lowest ? at : lowest;
    }
    best = {peak, lowest};
  }

  static KERNELS_DEVICE Partial close(const State& state) { return state.best; }

  static KERNELS_DEVICE Partial merge(const Partial& a, const Partial& b) {
    const bool a_is_nan = a.peak != a.peak;
    const bool tie = a.peak == b.peak || (a_is_nan && b.peak != b.peak);
    return (tie ? a.index < b.index : a_is_nan || a.peak > b.peak) ? a : b;
  }

  KERNELS_DEVICE Outcome<Real> finish(const Partial& best) const {
    return {extreme_.finish(best.peak).value,
            best.index == nowhere ? 0 : static_cast<int64_t>(best.index)};
  }

 private:
  Extreme<Real> extreme_;
};

}  // namespace kernels::detail::reduce
