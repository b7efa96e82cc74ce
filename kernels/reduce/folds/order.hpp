// The orders in which the extremes compare values.
#pragma once

#include "kernels/reduce/folds/fold.hpp"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace kernels::detail::reduce {

/// Maps floats to keys, of which the wanted value has the greatest: negated values for the least
/// value, and magnitudes for the greatest magnitude.
template <class Real>
class FloatOrder {
 public:
  using Value = Real;
  static constexpr Real least_key = -std::numeric_limits<Real>::infinity();

  KERNELS_DEVICE explicit FloatOrder(const FoldOptions& options)
      : mask_(options), options_(options) {}

  KERNELS_DEVICE Real neutral() const { return value_with(least_key); }
  KERNELS_DEVICE Real key(Real value) const { return mask_(value); }

  KERNELS_DEVICE Value value_with(Real key) const {
    if (options_.magnitude) return key < 0 ? 0 : key;
    return options_.negate ? -key : key;
  }

  static KERNELS_DEVICE Real greater(Real a, Real b) { return platform::max_or_nan(a, b); }

  template <int Count, class Values>
  KERNELS_DEVICE Real max_of(Real maximum, const Values& value) const {
    if (options_.ignore_nan) {
      KERNELS_UNROLL
      for (int i = 0; i < Count; ++i) maximum = platform::max_number(maximum, key(value(i)));
    } else {
      KERNELS_UNROLL
      for (int i = 0; i < Count; ++i) maximum = greater(maximum, key(value(i)));
    }
    return maximum;
  }

 private:
  SignMask mask_;
  FoldOptions options_;
};

/// Maps integers to keys, of which the wanted value has the greatest. Complements stand in for
/// negated values, and magnitudes count up from the least key, so that nothing overflows.
template <class Int>
class IntegerOrder {
 public:
  using Value = int64_t;
  static constexpr Int least_key = std::numeric_limits<Int>::min();

  KERNELS_DEVICE explicit IntegerOrder(const FoldOptions& options)
      : magnitude_(options.magnitude), flip_(magnitude_ ? least_key : -Int{options.negate}) {}

  KERNELS_DEVICE Int neutral() const { return least_key ^ flip_; }

  KERNELS_DEVICE Int key(Int value) const {
    return (magnitude_ ? static_cast<Int>(magnitude_of(value)) : value) ^ flip_;
  }

  /// A magnitude of 2^63 saturates.
  KERNELS_DEVICE Value value_with(Int key) const {
    const Int value = key ^ flip_;
    if (!magnitude_) return value;
    return static_cast<Value>(
        std::min<std::uint64_t>(bits_in(value), std::numeric_limits<Value>::max()));
  }

  static KERNELS_DEVICE Int greater(Int a, Int b) { return a > b ? a : b; }

  template <int Count, class Values>
  KERNELS_DEVICE Int max_of(Int maximum, const Values& value) const {
    KERNELS_UNROLL
    for (int i = 0; i < Count; ++i) maximum = greater(maximum, key(value(i)));
    return maximum;
  }

 private:
  bool magnitude_;
  Int flip_;
};

template <class Real>
using OrderOf = std::conditional_t<std::is_integral_v<Real>, IntegerOrder<Real>, FloatOrder<Real>>;

}  // namespace kernels::detail::reduce
