#pragma once

#include "kernels/reduce/folds/fold.hpp"
#include "kernels/reduce/folds/running_sum.hpp"

namespace kernels::detail::reduce {

template <class R>
class Sum {
 public:
  static constexpr FoldKind kind = FoldKind::sum;
  using Real = R;
  using State = RunningSum<Real>;
  using Partial = Real;

  KERNELS_DEVICE explicit Sum(const FoldOptions& options) : mask_(options) {}

  KERNELS_DEVICE Real neutral() const { return 0; }

  template <int Count, class Value, class Index>
  KERNELS_DEVICE void add(State& state, const Value& value, const Index& /*index*/) const {
    state.add(tree_sum<Count>([&](int i) { return mask_(value(i)); }));
  }

  KERNELS_DEVICE void add_partial(State& state, Partial sum) const { state.add(sum); }
  static KERNELS_DEVICE Partial partial_of(const State& state) { return state.value(); }
  static KERNELS_DEVICE Partial merge(Partial a, Partial b) { return a + b; }
  KERNELS_DEVICE Result<Real> finish(Partial sum) const { return {sum}; }

 private:
  SignMask mask_;
};

}  // namespace kernels::detail::reduce
