// Sums whose error does not grow with their length.
#pragma once

#include "kernels/common/numbers.hpp"

namespace kernels::detail {

/// `term(First)` + ... + `term(First + Count - 1)`, added as a tree.
template <int Count, int First = 0, class Term>
KERNELS_DEVICE auto tree_sum(const Term& term) {
  if constexpr (Count == 1) {
    return term(First);
  } else {
    return tree_sum<Count / 2, First>(term) + tree_sum<Count - Count / 2, First + Count / 2>(term);
  }
}

/// A running sum that carries its rounding error along (Kahan). It takes one term per batch, so
/// the extra instructions are shared among many elements.
template <class Real>
class Total {
 public:
  KERNELS_DEVICE void add(Real term) {
    const Real corrected = term - excess_;
    const Real next = sum_ + corrected;
    // Past an infinity the correction would be inf - inf.
    excess_ = is_finite(next) ? (next - sum_) - corrected : 0;
    sum_ = next;
  }

  /// Exact for a power of two.
  KERNELS_DEVICE void scale(Real factor) {
    sum_ *= factor;
    excess_ *= factor;
  }

  KERNELS_DEVICE Real value() const { return sum_; }

 private:
  Real sum_ = 0;
  Real excess_ = 0;
};

}  // namespace kernels::detail
