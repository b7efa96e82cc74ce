// Maps flat positions to offsets without a division instruction. The host builds these, and kernels
// use them. Divider is CUTLASS's FastDivmod, and Indexer is PyTorch's OffsetCalculator.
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

/// min(count, most) as an int, so that what follows takes 32-bit instructions. `count` must not be
/// far below 0.
constexpr int at_most(int64_t count, int most) {
  return count < most ? static_cast<int>(count) : most;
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
    const auto as_unsigned = static_cast<Unsigned>(divisor);
    shift_ = static_cast<int>(std::bit_width(as_unsigned - 1));
    magic_ =
        static_cast<Unsigned>((((Double{1} << shift_) - as_unsigned) << bits) / as_unsigned + 1);
  }

  constexpr Int divisor() const { return divisor_; }

  constexpr Division<Int> divide(Int n) const {
    const auto as_unsigned = static_cast<Unsigned>(n);
    const auto high = static_cast<Unsigned>(Double{as_unsigned} * magic_ >> bits);
    const auto quotient = static_cast<Int>((high + as_unsigned) >> shift_);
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

using SmallDivider = BasicDivider<int>;

/// Divides any count. Nearly all are below 2^31, where a division takes a fifth of the
/// instructions.
class Divider {
 public:
  constexpr Divider() = default;
  constexpr explicit Divider(int64_t divisor)
      : large_(divisor), small_(divisor < limit ? static_cast<int>(divisor) : 0) {}

  constexpr int64_t divisor() const { return large_.divisor(); }

  constexpr Division<int64_t> divide(int64_t n) const {
    if ((n | divisor()) >= limit) [[unlikely]]
      return large_.divide(n);
    const auto [quotient, remainder] = small_.divide(static_cast<int>(n));
    return {static_cast<unsigned>(quotient), static_cast<unsigned>(remainder)};
  }

 private:
  static constexpr int64_t limit = int64_t{1} << 31;

  BasicDivider<int64_t> large_;
  SmallDivider small_;
};

/// Maps a position among some axes, counted with the first axis fastest, to an offset.
template <class PositionType, class OffsetType>
struct BasicIndexer {
  using Position = PositionType;
  using Offset = OffsetType;
  struct Axis {
    std::conditional_t<sizeof(Position) == 4, SmallDivider, Divider> extent;
    Offset stride = 0;
  };

  /// The slowest axis needs no division, and most indexers have no other.
  Offset slowest_stride = 0;
  int inner_rank = 0;
  Axis inner[max_rank - 1];

  constexpr Offset operator()(Position position) const {
    if (inner_rank == 0) [[likely]]
      return position * slowest_stride;
    Offset offset = 0;
    KERNELS_NO_UNROLL
    for (int axis = 0; axis < inner_rank; ++axis) {
      const Division<Position> parts = inner[axis].extent.divide(position);
      offset += parts.remainder * inner[axis].stride;
      position = parts.quotient;
    }
    return offset + position * slowest_stride;
  }
};

using Indexer = BasicIndexer<int64_t, int64_t>;
/// An indexer for tiles and steps, of which there are fewer than 2^31.
using TileIndexer = BasicIndexer<int, int64_t>;
/// An indexer for offsets in shared memory.
using SmallIndexer = BasicIndexer<int, int>;

}  // namespace kernels::detail
