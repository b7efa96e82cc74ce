#pragma once

#include "kernels/reduce/folds/fold.hpp"
#include "kernels/reduce/folds/running_sum.hpp"

#include <cmath>
#include <limits>

namespace kernels::detail::reduce {

/// log(sum(exp(x))) in one pass, as in the online softmax: the sum is of exp(x - shift), and is
/// rescaled when the shift rises. The shift is always finite, so infinities and NaN pass through
/// the sum, and inf - inf never arises.
template <class R>
class LogSumExp {
 public:
  static constexpr FoldKind kind = FoldKind::logsumexp;
  using Real = R;
  struct State {
    Real shift = std::numeric_limits<Real>::lowest();
    RunningSum<Real> sum;
  };
  struct alignas(2 * sizeof(Real)) Partial {
    Real shift;
    Real sum;
  };

  KERNELS_DEVICE explicit LogSumExp(const FoldOptions& /*options*/) {}

  KERNELS_DEVICE Real neutral() const { return -infinity<Real>(); }

  template <int Count, class Value, class Index>
  KERNELS_DEVICE void add(State& state, const Value& value, const Index& /*index*/) const {
    Real maximum = state.shift;
    KERNELS_UNROLL
    for (int i = 0; i < Count; ++i) maximum = platform::max_number(maximum, value(i));
    if (maximum - state.shift > slack)
      raise_shift(state, std::fmin(maximum, std::numeric_limits<Real>::max()));
    state.sum.add(tree_sum<Count>([&](int i) { return exp(value(i) - state.shift); }));
  }

  /// Folds `value(j, i)` into `states[j]` without looking for maxima. Where a shift has to rise, it
  /// changes nothing and returns false.
  template <int Count, int Outputs, class Value>
  KERNELS_DEVICE bool add_near_shifts(State (&states)[Outputs], const Value& value) const {
    if (states[0].shift == State{}.shift) return false;
    Real sums[Outputs];
    KERNELS_UNROLL
    for (int j = 0; j < Outputs; ++j)
      sums[j] = tree_sum<Count>([&](int i) { return exp(value(j, i) - states[j].shift); });
    if (!(tree_sum<Outputs>([&](int j) { return sums[j]; }) <= max_near_sum)) return false;
    KERNELS_UNROLL
    for (int j = 0; j < Outputs; ++j) states[j].sum.add(sums[j]);
    return true;
  }

  KERNELS_DEVICE void add_partial(State& state, const Partial& partial) const {
    if (partial.shift - state.shift > slack) raise_shift(state, partial.shift);
    state.sum.add(partial.sum * exp(partial.shift - state.shift));
  }

  static KERNELS_DEVICE Partial partial_of(const State& state) {
    return {state.shift, state.sum.value()};
  }

  static KERNELS_DEVICE Partial merge(const Partial& a, const Partial& b) {
    const Partial greater = a.shift >= b.shift ? a : b;
    const Partial lesser = a.shift >= b.shift ? b : a;
    return {greater.shift, greater.sum + lesser.sum * exp(lesser.shift - greater.shift)};
  }

  KERNELS_DEVICE Result<Real> finish(const Partial& partial) const {
    return {partial.shift + std::log(partial.sum)};
  }

 private:
  /// How far a value may exceed the shift. Rescaling is then rare, and the error of exp(), which
  /// grows with its argument, stays small.
  static constexpr Real slack = 4;
  /// What 32 values at that limit come to.
  static constexpr Real max_near_sum = 1750;

  static KERNELS_DEVICE float exp(float x) { return platform::quick_exp(x); }
  static KERNELS_DEVICE double exp(double x) { return std::exp(x); }

  static KERNELS_DEVICE void raise_shift(State& state, Real shift) {
    state.sum.scale(exp(state.shift - shift));
    state.shift = shift;
  }
};

}  // namespace kernels::detail::reduce
