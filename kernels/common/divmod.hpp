// Integer division without a division instruction, as in CUTLASS's FastDivmod. The host builds a
// divider, and kernels use it.
#pragma once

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

}  // namespace kernels::detail
