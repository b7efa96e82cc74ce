// A fold is a reduction operator, like the reduce, combine and project of PyTorch's. Each has:
//
//   State                          a thread's accumulator
//   add(state, value, index)       folds a fragment's values into it
//   Partial, partial_of(state)     what threads and blocks exchange
//   add_partial(state, partial)    folds a partial into an accumulator
//   merge(a, b)                    combines two partials
//   finish(partial)                gives the result
//   neutral()                      an input that changes nothing, to pad fragments with
#pragma once

#include "kernels/common/numbers.hpp"
#include "kernels/common/sums.hpp"
#include "kernels/reduce/launch.hpp"

#include <bit>

namespace kernels::detail::reduce {

template <class Real>
struct ValueAndIndex {
  Real value;
  int64_t index = 0;
};

/// Takes magnitudes and negates with one bit operation, whichever of the two is asked for.
class SignMask {
 public:
  KERNELS_DEVICE explicit SignMask(const FoldOptions& options)
      : keep_(platform::opaque(options.magnitude ? ~sign : ~0U)),
        flip_(platform::opaque(options.negate ? sign : 0)) {}

  KERNELS_DEVICE float operator()(float value) const {
    return std::bit_cast<float>(platform::and_xor(bits_in(value), keep_, flip_));
  }

  KERNELS_DEVICE double operator()(double value) const {
    const std::uint64_t bits = bits_in(value);
    const std::uint64_t high = platform::and_xor(static_cast<uint32_t>(bits >> 32), keep_, flip_);
    return std::bit_cast<double>(high << 32 | static_cast<uint32_t>(bits));
  }

 private:
  static constexpr uint32_t sign = 1U << 31;

  uint32_t keep_;
  uint32_t flip_;
};

/// Folds a loaded fragment into the states of its outputs. Fragments that are packed across outputs
/// must come before any other, and in the order of their indices.
template <class Fold, int Outputs, class Fragment>
KERNELS_DEVICE void add_fragment(const Fold& fold, typename Fold::State (&states)[Outputs],
                                 const Fragment& fragment, const typename Fragment::Data& x) {
  KERNELS_UNROLL
  for (int j = 0; j < Outputs; ++j) {
    const auto value = [&](int i) { return x.template value<typename Fold::Real>(j, i); };
    const auto index = [&](int i) { return fragment.index(i); };
    if constexpr (Fold::kind == FoldKind::indexed_extreme && !Fragment::along) {
      if (fold.template add_ascending<Fragment::size>(states[j], value, index)) [[likely]]
        continue;
    }
    constexpr int part = platform::max_comparisons;
    if constexpr (Fold::kind == FoldKind::indexed_extreme && Fragment::size > part) {
      KERNELS_UNROLL
      for (int first = 0; first < Fragment::size; first += part) {
        fold.template add<part>(
            states[j], [&](int i) { return value(first + i); },
            [&](int i) { return index(first + i); });
      }
    } else {
      fold.template add<Fragment::size>(states[j], value, index);
    }
  }
}

}  // namespace kernels::detail::reduce
