#pragma once

#include "kernels/common/welford.hpp"
#include "kernels/reduce/folds/fold.hpp"

#include <cmath>
#include <limits>

namespace kernels::detail::reduce {

/// The biased variance and the mean. A thread sums the deviations from its mean so far, so nothing
/// cancels however large the mean is.
template <class R>
class Variance {
 public:
  static constexpr FoldKind kind = FoldKind::variance;
  using Real = R;
  struct State {
    ShiftedSums<Real> sums;
    BitsOf<Real> count = 0;
  };
  using Partial = WelfordState<Real>;

  KERNELS_DEVICE explicit Variance(const FoldOptions& /*options*/) {}

  /// No value is neutral, so add_present() must take a fragment that has padding.
  KERNELS_DEVICE Real neutral() const { return 0; }

  template <int Count, class Value, class Index>
  KERNELS_DEVICE void add(State& state, const Value& value, const Index& /*index*/) const {
    add_present<Count>(state, value, [](int /*i*/) { return true; });
  }

  /// `value(i)` must be 0 unless `has(i)`.
  template <int Count, class Value, class Has>
  KERNELS_DEVICE void add_present(State& state, const Value& value, const Has& has) const {
    ShiftedSums<Real>& sums = state.sums;
    const auto deviation = [&](int i) { return value(i) - (has(i) ? sums.shift : 0); };
    const int count = tree_sum<Count>([&](int i) { return has(i) ? 1 : 0; });
    if (state.count == 0) {
      KERNELS_UNROLL
      for (int i = Count - 1; i >= 0; --i) sums.shift = has(i) ? value(i) : sums.shift;
      // As the shift, an outlier would multiply the squares' error by the count.
      if constexpr (Count > 4)
        sums.shift += tree_sum<Count>(deviation) * inverse_of(static_cast<Real>(count));
    }
    accumulate(state, count, tree_sum<Count>(deviation),
               tree_sum<Count>([&](int i) { return deviation(i) * deviation(i); }));
  }

  KERNELS_DEVICE void add_partial(State& state, const Partial& partial) const {
    ShiftedSums<Real>& sums = state.sums;
    if (state.count == 0) sums.shift = partial.mean;
    const Real gap = (partial.mean - sums.shift) + partial.mean_rest;
    accumulate(state, static_cast<BitsOf<Real>>(partial.count), partial.count * gap,
               std::fma(partial.count * gap, gap, partial.count * partial.variance));
  }

  static KERNELS_DEVICE Partial partial_of(const State& state) {
    return state.sums.welford(static_cast<Real>(state.count));
  }

  static KERNELS_DEVICE Partial merge(const Partial& a, const Partial& b) {
    // merged() measures from its last part, and the larger part is nearer to the union's mean.
    const Partial parts[] = {a.count < b.count ? a : b, a.count < b.count ? b : a};
    return merged(parts);
  }

  KERNELS_DEVICE Result<Real> finish(const Partial& partial) const {
    constexpr Real nan = std::numeric_limits<Real>::quiet_NaN();
    const Real mean = partial.mean + partial.mean_rest;
    if (partial.count == 0 || !is_finite(mean)) return {.value = nan, .mean = nan};
    // Squares that overflow can leave inf - inf.
    return {.value = is_finite(partial.variance) ? partial.variance : infinity<Real>(),
            .mean = mean};
  }

 private:
  /// Adds the sums of `count` deviations from the shift, and of their squares.
  static KERNELS_DEVICE void accumulate(State& state, BitsOf<Real> count, Real sum, Real squares) {
    state.count += count;
    state.sums.sum += sum;
    state.sums.squares.pending += squares;
    state.sums.recentre(static_cast<Real>(state.count));
    state.sums.squares.flush();
  }
};

}  // namespace kernels::detail::reduce
