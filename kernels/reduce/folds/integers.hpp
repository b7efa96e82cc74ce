// Sums and products of integers. They are unsigned on the way, and so wrap around and do not
// depend on their order.
#pragma once

#include "kernels/reduce/folds/fold.hpp"

#include <cstdint>
#include <functional>

namespace kernels::detail::reduce {

/// Combines the `Term` of each value. `identity` is that of `Combine`, and is its own term.
template <class Int, FoldKind fold_kind, class Term, class Combine, int identity>
class WrappingFold {
 public:
  static constexpr FoldKind kind = fold_kind;
  using Real = Int;
  using Partial = BitsOf<Int>;
  struct State {
    Partial total = identity;
  };

  KERNELS_DEVICE explicit WrappingFold(const FoldOptions& options) : term_{options} {}

  KERNELS_DEVICE Real neutral() const { return identity; }

  template <int Count, class Value, class Index>
  KERNELS_DEVICE void add(State& state, const Value& value, const Index& /*index*/) const {
    KERNELS_UNROLL
    for (int i = 0; i < Count; ++i) add_partial(state, static_cast<Partial>(term_(value(i))));
  }

  KERNELS_DEVICE void add_partial(State& state, Partial partial) const {
    state.total = merge(state.total, partial);
  }
  static KERNELS_DEVICE Partial partial_of(const State& state) { return state.total; }
  static KERNELS_DEVICE Partial merge(Partial a, Partial b) { return Combine{}(a, b); }
  KERNELS_DEVICE Result<int64_t> finish(Partial total) const { return {static_cast<Int>(total)}; }

 private:
  Term term_;
};

struct Summand {
  FoldOptions options;

  KERNELS_DEVICE std::uint64_t operator()(int64_t value) const {
    return options.magnitude ? magnitude_of(value) : value;
  }
};

struct Square {
  FoldOptions options;

  KERNELS_DEVICE std::uint64_t operator()(std::uint64_t value) const { return value * value; }
};

struct Factor {
  FoldOptions options;

  KERNELS_DEVICE std::uint64_t operator()(int64_t value) const {
    return options.skip_zeros && value == 0 ? 1 : value;
  }
};

template <class Int>
struct IntegerSum : WrappingFold<Int, FoldKind::sum, Summand, std::plus<>, 0> {
  using IntegerSum::WrappingFold::WrappingFold;
};

struct IntegerSumSquares : WrappingFold<int64_t, FoldKind::sum_squares, Square, std::plus<>, 0> {
  using WrappingFold::WrappingFold;
};

struct IntegerProduct : WrappingFold<int64_t, FoldKind::product, Factor, std::multiplies<>, 1> {
  using WrappingFold::WrappingFold;
};

}  // namespace kernels::detail::reduce
