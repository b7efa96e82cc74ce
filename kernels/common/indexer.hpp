// Flat positions to offsets, without a division instruction. Built on the host, used in kernels.
#pragma once

#include <kernels/tensor.hpp>

#include "kernels/platform/annotations.hpp"

#include <bit>
#include <cstdint>
#include <type_traits>

namespace kernels::detail {

using std::int64_t;

template <class Int>
constexpr Int ceil_div(Int a, std::type_identity_t<Int> b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

template <class Int>
struct Division {
  Int quotient;
  Int remainder;
};

/// Divides numbers that are not negative with a multiplication and a shift (Granlund and
/// Montgomery, 1994). A divisor of 0 can be held, but not divided by.
template <class Int>
class BasicDivider {
 public:
  constexpr BasicDivider() = default;
  constexpr explicit BasicDivider(Int divisor) : divisor_(divisor) {
    if (divisor == 0) return;
    const auto wide = static_cast<Unsigned>(divisor);
    shift_ = static_cast<int>(std::bit_width(wide - 1));
    magic_ = static_cast<Unsigned>((((Double{1} << shift_) - wide) << bits) / wide + 1);
  }

  constexpr Int divisor() const { return divisor_; }

  constexpr Division<Int> divide(Int n) const {
    const auto wide = static_cast<Unsigned>(n);
    const auto high = static_cast<Unsigned>(Double{wide} * magic_ >> bits);
    const auto quotient = static_cast<Int>((high + wide) >> shift_);
    return {quotient, n - quotient * divisor_};
  }

 private:
  static constexpr int bits = 8 * sizeof(Int);
  using Unsigned = std::make_unsigned_t<Int>;
  using Double = std::conditional_t<bits == 32, std::uint64_t, __uint128_t>;

  Int divisor_ = 1;
  Unsigned magic_ = 1;
  int shift_ = 0;
};

/// Maps a position among some axes, counted with the first axis fastest, to an offset.
template <class Int>
struct BasicIndexer {
  /// The slowest axis needs no division, and most indexers have no other.
  Int slowest_stride = 0;
  int inner_rank = 0;
  BasicDivider<Int> extent[max_rank - 1];
  Int stride[max_rank - 1] = {};

  constexpr Int operator()(Int position) const {
    Int offset = 0;
    KERNELS_NO_UNROLL
    for (int axis = 0; axis < inner_rank; ++axis) {
      const Division<Int> parts = extent[axis].divide(position);
      offset += parts.remainder * stride[axis];
      position = parts.quotient;
    }
    return offset + position * slowest_stride;
  }
};

using Divider = BasicDivider<int64_t>;
using Indexer = BasicIndexer<int64_t>;
/// For positions within a block, where 32 bits take a third of the instructions.
using SmallDivider = BasicDivider<int>;
using SmallIndexer = BasicIndexer<int>;

}  // namespace kernels::detail
