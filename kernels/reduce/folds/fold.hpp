// A fold is a reduction operator, like the reduce, combine and project of PyTorch's. Each has:
//
//   Real                           the arithmetic's type, which can be an integer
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

template <class Value>
struct Result {
  Value value;
  int64_t index = 0;
  Value mean = 0;
};

/// Unsigned, so that the least integer has one too.
template <class Int>
KERNELS_DEVICE BitsOf<Int> magnitude_of(Int value) {
  return value < 0 ? 0 - bits_in(value) : bits_in(value);
}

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

}  // namespace kernels::detail::reduce
