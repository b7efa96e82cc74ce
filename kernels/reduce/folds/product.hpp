#pragma once

#include "kernels/reduce/folds/fold.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace kernels::detail::reduce {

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

  KERNELS_DEVICE Result<Real> finish(const Partial& product) const {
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

}  // namespace kernels::detail::reduce
