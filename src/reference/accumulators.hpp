// The result so far of a reduction, whose elements arrive in the order of their indices.
#pragma once

#include "src/reduce/modes.hpp"
#include "src/reference/values.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace kernels::reference {

static_assert(std::numeric_limits<long double>::digits >= 64, "a long double holds every i64");

/// `min`, `max` and `amax`.
class Selection {
 public:
  Selection(ReduceMode mode, NanPolicy nan) : mode_(mode), nan_(nan) {}

  void add(long double value, int64_t index) {
    if (mode_ == ReduceMode::amax) value = std::fabs(value);
    if (std::isnan(best_) || (std::isnan(value) && nan_ == NanPolicy::ignore)) return;
    const bool better = mode_ == ReduceMode::min ? value < best_ : value > best_;
    if (index_ >= 0 && !better && !std::isnan(value)) return;
    best_ = value;
    index_ = index;
  }

  void append(const Selection& later) {
    if (later.index_ >= 0) add(later.best_, later.index_);
  }

  long double result(int64_t /*count*/) const {
    if (index_ >= 0 || mode_ == ReduceMode::amax) return best_;
    return mode_ == ReduceMode::min ? HUGE_VAL : -HUGE_VAL;
  }

  int64_t index() const { return std::max<int64_t>(index_, 0); }

 private:
  ReduceMode mode_;
  NanPolicy nan_;
  long double best_ = 0;
  int64_t index_ = -1;
};

/// The sums and the norms. A long double's range holds the square of any double.
class Summation {
 public:
  explicit Summation(ReduceMode mode) : mode_(mode) {}

  void add(long double value, int64_t /*index*/) {
    if (mode_ == ReduceMode::norm2 || mode_ == ReduceMode::sum_squares) value *= value;
    sum_ += mode_ == ReduceMode::norm1 ? std::fabs(value) : value;
  }

  void append(const Summation& later) { sum_ += later.sum_; }

  long double result(int64_t count) const {
    if (mode_ == ReduceMode::avg) return sum_ / static_cast<long double>(count);
    return mode_ == ReduceMode::norm2 ? std::sqrt(sum_) : sum_;
  }

 private:
  ReduceMode mode_;
  long double sum_ = 0;
};

class Multiplication {
 public:
  explicit Multiplication(ReduceMode mode) : mode_(mode) {}

  void add(long double value, int64_t /*index*/) {
    if (value != 0 || mode_ == ReduceMode::mul) multiply(value, 0);
  }

  void append(const Multiplication& later) { multiply(later.fraction_, later.exponent_); }

  long double result(int64_t /*count*/) const {
    return std::ldexp(fraction_, static_cast<int>(std::clamp<int64_t>(exponent_, -10000, 10000)));
  }

 private:
  void multiply(long double factor, int64_t exponent) {
    fraction_ *= factor;
    exponent_ += exponent;
    const long double size = std::fabs(fraction_);
    if (!std::isfinite(size) || size == 0 || (size > 0x1p-500L && size < 0x1p500L)) return;
    int excess = 0;
    fraction_ = std::frexp(fraction_, &excess);
    exponent_ += excess;
  }

  ReduceMode mode_;
  long double fraction_ = 1;
  int64_t exponent_ = 0;
};

/// The sums and the products of integers, modulo 2^64.
class ModularArithmetic {
 public:
  explicit ModularArithmetic(ReduceMode mode) : mode_(mode) {}

  void add(long double value, int64_t /*index*/) {
    const auto residue = static_cast<std::uint64_t>(static_cast<int64_t>(value));
    if (mode_ == ReduceMode::norm1) {
      sum_ += static_cast<std::uint64_t>(std::fabs(value));
    } else {
      sum_ += mode_ == ReduceMode::sum_squares ? residue * residue : residue;
    }
    if (residue != 0 || mode_ == ReduceMode::mul) product_ *= residue;
  }

  void append(const ModularArithmetic& later) {
    sum_ += later.sum_;
    product_ *= later.product_;
  }

  long double result(int64_t /*count*/) const {
    return static_cast<int64_t>(detail::multiplies(mode_) ? product_ : sum_);
  }

 private:
  ReduceMode mode_;
  std::uint64_t sum_ = 0;
  std::uint64_t product_ = 1;
};

/// `logsumexp`, as greatest + log(sum(exp(x - greatest))).
class Exponentials {
 public:
  void add(long double value, int64_t /*index*/) { include(value, 1); }
  void append(const Exponentials& later) { include(later.greatest_, later.sum_); }
  long double result(int64_t /*count*/) const { return greatest_ + std::log(sum_); }

 private:
  void include(long double exponent, long double factor) {
    if (exponent == greatest_) {
      sum_ += factor;
    } else if (exponent > greatest_) {
      sum_ = sum_ * std::exp(greatest_ - exponent) + factor;
      greatest_ = exponent;
    } else {
      sum_ += factor * std::exp(exponent - greatest_);
    }
  }

  long double greatest_ = -HUGE_VAL;
  long double sum_ = 0;
};

/// `variance`, by Welford's update. The elements are measured from the first one.
class Moments {
 public:
  explicit Moments(double correction) : correction_(correction) {}

  void add(long double value, int64_t /*index*/) { include(1, value, 0, 0); }

  void append(const Moments& later) {
    if (later.count_ > 0) include(later.count_, later.first_, later.mean_, later.m2_);
  }

  long double result(int64_t /*count*/) const {
    return std::isnan(mean()) ? mean() : m2_ / std::max<long double>(count_ - correction_, 0);
  }

  long double mean() const {
    return count_ > 0 && std::isfinite(mean_) ? first_ + mean_ : std::nan("");
  }

 private:
  void include(long double count, long double first, long double mean, long double m2) {
    if (count_ == 0) first_ = first;
    const long double gap = (first - first_) + (mean - mean_);
    const long double share = count / (count_ + count);
    m2_ += m2 + gap * gap * count_ * share;
    mean_ += gap * share;
    count_ += count;
  }

  double correction_;
  long double count_ = 0;
  long double first_ = 0;
  long double mean_ = 0;
  long double m2_ = 0;
};

}  // namespace kernels::reference
