// Sums whose error does not grow with their length.
#pragma once

#include "kernels/common/numbers.hpp"

namespace kernels::detail {

/// Reduces `term(First)` to `term(First + Count - 1)` as a balanced tree.
template <int Count, int First = 0, class Term, class Merge>
KERNELS_DEVICE auto tree_reduce(const Term& term, const Merge& merge) {
  if constexpr (Count == 1) {
    return term(First);
  } else {
    return merge(tree_reduce<Count / 2, First>(term, merge),
                 tree_reduce<Count - Count / 2, First + Count / 2>(term, merge));
  }
}

template <int Count, class Term>
KERNELS_DEVICE auto tree_sum(const Term& term) {
  return tree_reduce<Count>(term, [](auto a, auto b) { return a + b; });
}

/// A compensated sum in two registers, whose error does not grow with its length. Callers add to
/// `pending`, and flush now and then.
template <class Real>
class CompensatedSum {
 public:
  Real pending = 0;

  /// Moves `pending` into the sum. What that addition rounds away stays in `pending`.
  KERNELS_DEVICE void flush() {
    const Real before = sum_;
    sum_ = std::fma(pending, 1 / unit, before);
    pending = is_finite(sum_) ? std::fma(before - sum_, unit, pending) : 0;
  }

  KERNELS_DEVICE Real times(Real factor) const {
    return std::fma(sum_, unit * factor, pending * factor);
  }

 private:
  /// The sum is kept in this unit, so that a sum of squares of any length overflows only where
  /// `pending` does.
  static constexpr Real unit = 0x1p32F;
  Real sum_ = 0;
};

}  // namespace kernels::detail
