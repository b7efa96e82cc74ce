#pragma once

#include "kernels/reduce/folds/fold.hpp"
#include "kernels/reduce/folds/running_sum.hpp"

#include <bit>
#include <cmath>
#include <limits>

namespace kernels::detail::reduce {

/// The sum of squares or its root, scaled as in LAPACK's nrm2. Values are measured in a unit, a
/// power of two. It starts as 1, and changes when squares come near overflowing, or near
/// underflowing while they matter.
template <class R>
class SumSquares {
 public:
  static constexpr FoldKind kind = FoldKind::sum_squares;
  using Real = R;
  struct State {
    Real inverse_unit = 1;
    RunningSum<Real> sum;
  };
  struct alignas(2 * sizeof(Real)) Partial {
    Real unit;
    Real sum;
  };

  KERNELS_DEVICE explicit SumSquares(const FoldOptions& options)
      : square_root_(options.square_root) {}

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

  KERNELS_DEVICE Result<Real> finish(const Partial& partial) const {
    return {(square_root_ ? std::sqrt(partial.sum) : partial.sum * partial.unit) * partial.unit};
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

  bool square_root_;
};

}  // namespace kernels::detail::reduce
