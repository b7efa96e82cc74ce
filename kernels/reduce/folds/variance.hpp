#pragma once

#include "kernels/common/welford.hpp"
#include "kernels/reduce/folds/fold.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace kernels::detail::reduce {

/// The biased variance and the mean. A thread sums the deviations from its mean so far, so nothing
/// cancels however large the mean is. States and partials are those of half the values, so that no
/// difference overflows.
template <class R>
class Variance {
  static constexpr int recentring_period = 32;
  /// In this unit, the deviations of a period have a finite sum.
  static constexpr int sum_unit = 2 * recentring_period;

 public:
  static constexpr FoldKind kind = FoldKind::variance;
  using Real = R;
  struct State {
    ShiftedSums<Real, sum_unit> sums;
    BitsOf<Real> count = 0;
  };
  using Partial = WelfordState<Real>;

  KERNELS_DEVICE explicit Variance(const FoldOptions& /*options*/) {}

  /// No value is neutral, so add_present() must take a fragment that has padding.
  KERNELS_DEVICE Real neutral() const { return 0; }

  template <int Count, class Value, class Index>
  KERNELS_DEVICE void add(State& state, const Value& value, const Index& /*index*/) const {
    add_present<Count, 1>(
        &state, [&](int /*j*/, int i) { return value(i); }, [](int /*i*/) { return true; });
  }

  /// Folds `value(j, i)` into `states[j]`. It must be 0 unless `has(i)`. The states must all have
  /// the same count, so that they share the work that depends on it.
  template <int Count, int Outputs, class Value, class Has>
  KERNELS_DEVICE void add_present(State* states, const Value& value, const Has& has) const {
    const BitsOf<Real> before = states[0].count;
    const BitsOf<Real> after = before + tree_sum<Count>([&](int i) { return has(i) ? 1 : 0; });
    const auto deviation = [&](int j, int i) {
      return std::fma(value(j, i), half, has(i) ? -states[j].sums.shift : 0);
    };
    const auto with_deviations = [&](int j, Real sum) {
      KERNELS_UNROLL
      for (int i = 0; i < Count; ++i) sum = std::fma(deviation(j, i), per_unit, sum);
      return sum;
    };

    KERNELS_UNROLL
    for (int j = 0; j < Outputs; ++j) {
      if (before != 0) break;
      Real& shift = states[j].sums.shift;
      KERNELS_UNROLL
      for (int i = Count - 1; i >= 0; --i) shift = has(i) ? value(j, i) : shift;
      shift *= half;
      // As the shift, an outlier would multiply the squares' error by the count.
      if constexpr (Count > 4)
        shift =
            std::fma(with_deviations(j, 0), inverse_of(static_cast<Real>(after)) * sum_unit, shift);
    }

    KERNELS_UNROLL
    for (int j = 0; j < Outputs; ++j) {
      states[j].count = after;
      states[j].sums.sum = with_deviations(j, states[j].sums.sum);
      states[j].sums.squares.pending +=
          tree_sum<Count>([&](int i) { return deviation(j, i) * deviation(j, i); });
    }

    // The shift must follow the mean each time that the count doubles, and then only now and then.
    if (Count <= 4 && (before ^ after) <= std::min<BitsOf<Real>>(before, recentring_period - 1))
      return;
    KERNELS_UNROLL
    for (int j = 0; j < Outputs; ++j) recentre(states[j]);
  }

  KERNELS_DEVICE void add_partial(State& state, const Partial& partial) const {
    auto& sums = state.sums;
    if (state.count == 0) sums.shift = partial.mean;
    const Real gap = (partial.mean - sums.shift) + partial.mean_rest;
    state.count += static_cast<BitsOf<Real>>(partial.count);
    const Real sum = std::fma(partial.count * per_unit, gap, sums.sum);
    if (is_finite(sum)) [[likely]] {
      sums.sum = sum;
    } else {
      // The squares overflow too, so only the mean is left to keep.
      sums.shift += gap * (partial.count * inverse_of(static_cast<Real>(state.count)));
    }
    sums.squares.pending += std::fma(partial.count * gap, gap, partial.count * partial.variance);
    recentre(state);
  }

  static KERNELS_DEVICE Partial partial_of(const State& state) {
    return state.sums.welford(static_cast<Real>(state.count));
  }

  /// Chan's merge. For two parts, this takes half the instructions of merged().
  static KERNELS_DEVICE Partial merge(const Partial& a, const Partial& b) {
    // The union's mean is measured from that of the larger part, which is the nearer one.
    const Partial larger = a.count < b.count ? b : a;
    const Partial smaller = a.count < b.count ? a : b;
    const Real count = a.count + b.count;
    const Real share = smaller.count * inverse_of(count);
    const Real gap = (smaller.mean - larger.mean) + (smaller.mean_rest - larger.mean_rest);
    const Real rest = std::fma(share, gap, larger.mean_rest);
    const Real mean = larger.mean + rest;
    const Real within = std::fma(share, smaller.variance - larger.variance, larger.variance);
    return {mean, rest - (mean - larger.mean), count,
            std::fma(share * gap, (1 - share) * gap, within)};
  }

  KERNELS_DEVICE Result<Real> finish(const Partial& partial) const {
    constexpr Real nan = std::numeric_limits<Real>::quiet_NaN();
    const Real mean = 2 * (partial.mean + partial.mean_rest);
    if (partial.count == 0 || !is_finite(mean)) return {.value = nan, .mean = nan};
    // Squares that overflow can leave inf - inf.
    return {.value = is_finite(partial.variance) ? 4 * partial.variance : infinity<Real>(),
            .mean = mean};
  }

 private:
  static constexpr Real half = 0.5;
  static constexpr Real per_unit = Real{1} / sum_unit;

  static KERNELS_DEVICE void recentre(State& state) {
    state.sums.recentre(static_cast<Real>(state.count));
    state.sums.squares.flush();
  }
};

}  // namespace kernels::detail::reduce
