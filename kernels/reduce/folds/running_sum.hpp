#pragma once

#include "kernels/common/numbers.hpp"

namespace kernels::detail::reduce {

/// A running sum with twice the precision of its terms. It takes one term for each fragment of
/// loads, so the extra instructions are shared among many elements.
template <class Real>
class RunningSum;

template <>
class RunningSum<float> {
 public:
  KERNELS_DEVICE void add(float term) { sum_ += term; }
  KERNELS_DEVICE void scale(float factor) { sum_ *= factor; }
  KERNELS_DEVICE float value() const { return static_cast<float>(sum_); }

 private:
  double sum_ = 0;
};

/// The sum of doubles carries its rounding error along (Kahan summation).
template <>
class RunningSum<double> {
 public:
  KERNELS_DEVICE void add(double term) {
    const double corrected = term - excess_;
    const double next = sum_ + corrected;
    // Past an infinity the correction would be inf - inf.
    excess_ = is_finite(next) ? (next - sum_) - corrected : 0;
    sum_ = next;
  }

  KERNELS_DEVICE void scale(double factor) {
    sum_ *= factor;
    excess_ *= factor;
  }

  KERNELS_DEVICE double value() const { return sum_; }

 private:
  double sum_ = 0;
  double excess_ = 0;
};

}  // namespace kernels::detail::reduce
