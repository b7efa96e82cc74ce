// Stored numbers by their textbook definition: a sign, an integer and a power of two. The kernels
// get the same results from bit tricks and hardware, and neither uses the other's code.
#pragma once

#include <kernels/tensor.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <utility>
#include <vector>

namespace kernels::reference {

using std::int64_t;

/// A binary floating-point type of 16 bits or fewer.
class SmallFloat {
 public:
  enum class Kind : std::uint8_t {
    finite,         ///< Any codes above the greatest value are NaN.
    with_infinity,  ///< The first of those codes is infinity.
    unsigned_zero,  ///< Finite, with NaN in the place of -0, and a bias that is greater by 1.
  };

  SmallFloat(int exponent_bits, int mantissa_bits, double max_value, Kind kind)
      : unsigned_zero_(kind == Kind::unsigned_zero),
        mantissa_bits_(mantissa_bits),
        min_exponent_((unsigned_zero_ ? 1 : 2) - (1 << (exponent_bits - 1))),
        sign_(1U << (exponent_bits + mantissa_bits)),
        max_value_(max_value),
        values_(std::size_t{2} * sign_) {
    const int steps = 1 << mantissa_bits;
    for (int code = 0; code < static_cast<int>(sign_); ++code) {
      const int field = code / steps;
      const int significand = code % steps + (field > 0 ? steps : 0);
      double value =
          std::ldexp(significand, std::max(field, 1) - 1 + min_exponent_ - mantissa_bits);
      if (value <= max_value) {
        max_code_ = static_cast<unsigned>(code);
      } else {
        value = kind == Kind::with_infinity && code % steps == 0 ? HUGE_VAL : std::nan("");
      }
      values_[code] = value;
      values_[code + sign_] = -value;
    }
    if (unsigned_zero_) values_[sign_] = std::nan("");
  }

  double max_value() const { return max_value_; }
  int mantissa_bits() const { return mantissa_bits_; }
  double decode(unsigned code) const { return values_[code]; }
  /// 0 for a type without NaN.
  unsigned nan_code() const {
    if (unsigned_zero_) return sign_;
    return max_code_ == sign_ - 1 ? 0 : sign_ - 1;
  }

  /// Rounds to nearest even. What rounds past the greatest value becomes infinity.
  unsigned encode(double value) const {
    if (std::isnan(value)) return nan_code();
    const unsigned sign = std::signbit(value) ? sign_ : 0;
    const double magnitude = std::min(std::fabs(value), 2 * max_value_);
    const int exponent =
        magnitude == 0 ? min_exponent_ : std::max(std::ilogb(magnitude), min_exponent_);
    const auto steps =
        static_cast<unsigned>(std::lrint(std::ldexp(magnitude, mantissa_bits_ - exponent)));
    const unsigned code =
        static_cast<unsigned>(exponent - min_exponent_) * (1U << mantissa_bits_) + steps;
    if (unsigned_zero_ && code == 0) return 0;
    return sign + std::min(code, max_code_ + 1);
  }

 private:
  bool unsigned_zero_;
  int mantissa_bits_;
  int min_exponent_;
  unsigned sign_;
  unsigned max_code_ = 0;
  double max_value_;
  std::vector<double> values_;
};

inline auto element_floats() {
  using enum SmallFloat::Kind;
  return std::to_array<std::pair<DataType, SmallFloat>>(
      {{DataType::e4m3, {4, 3, 448, finite}},
       {DataType::e5m2, {5, 2, 57344, with_infinity}},
       {DataType::e4m3_fnuz, {4, 3, 240, unsigned_zero}},
       {DataType::e5m2_fnuz, {5, 2, 57344, unsigned_zero}},
       {DataType::e2m3, {2, 3, 7.5, finite}},
       {DataType::e3m2, {3, 2, 28, finite}},
       {DataType::e2m1, {2, 1, 6, finite}}});
}

/// For f16, bf16 and the floating element types.
inline const SmallFloat& small_float(DataType type) {
  static const SmallFloat f16(5, 10, 65504, SmallFloat::Kind::with_infinity);
  static const SmallFloat bf16(8, 7, 0x1.FEp127, SmallFloat::Kind::with_infinity);
  if (type == DataType::f16) return f16;
  if (type == DataType::bf16) return bf16;
  // Made here, the table would give this function a large frame, which ASan marks on each call.
  static const auto elements = element_floats();
  std::size_t row = 0;
  while (elements.at(row).first != type) ++row;
  return elements[row].second;
}

template <class T>
T read(const void* data, int64_t offset) {
  T value;
  std::memcpy(&value, static_cast<const char*>(data) + offset * int64_t{sizeof(T)}, sizeof(T));
  return value;
}

template <class T>
void write(void* data, int64_t offset, T value) {
  std::memcpy(static_cast<char*>(data) + offset * int64_t{sizeof(T)}, &value, sizeof(T));
}

template <class Int>
Int saturated(long double value) {
  using Limits = std::numeric_limits<Int>;
  if (std::isnan(value)) return 0;
  const long double whole = std::nearbyint(value);
  return static_cast<Int>(std::clamp<long double>(whole, Limits::min(), Limits::max()));
}

// These two take the types from f16 to i64, u8 and bool.

inline double load(DataType type, const void* data, int64_t offset) {
  switch (type) {
    case DataType::f16:
    case DataType::bf16: return small_float(type).decode(read<std::uint16_t>(data, offset));
    case DataType::f32: return read<float>(data, offset);
    case DataType::f64: return read<double>(data, offset);
    case DataType::i8: return read<std::int8_t>(data, offset);
    case DataType::i32: return read<std::int32_t>(data, offset);
    case DataType::i64: return static_cast<double>(read<int64_t>(data, offset));
    case DataType::u8: return read<std::uint8_t>(data, offset);
    case DataType::boolean: return read<std::uint8_t>(data, offset) == 0 ? 0 : 1;
    case DataType::unset:
    case DataType::e4m3:
    case DataType::e5m2:
    case DataType::e4m3_fnuz:
    case DataType::e5m2_fnuz:
    case DataType::e2m3:
    case DataType::e3m2:
    case DataType::e2m1:
    case DataType::e8m0: break;
  }
  throw std::logic_error("a type that is no number was loaded");
}

inline void store(DataType type, void* data, int64_t offset, double value) {
  switch (type) {
    case DataType::f16:
    case DataType::bf16:
      return write(data, offset, static_cast<std::uint16_t>(small_float(type).encode(value)));
    case DataType::f32: return write(data, offset, static_cast<float>(value));
    case DataType::f64: return write(data, offset, value);
    case DataType::i8: return write(data, offset, saturated<std::int8_t>(value));
    case DataType::i32: return write(data, offset, saturated<std::int32_t>(value));
    case DataType::i64: return write(data, offset, saturated<int64_t>(value));
    case DataType::u8: return write(data, offset, saturated<std::uint8_t>(value));
    case DataType::boolean: return write(data, offset, saturated<bool>(value));
    case DataType::unset:
    case DataType::e4m3:
    case DataType::e5m2:
    case DataType::e4m3_fnuz:
    case DataType::e5m2_fnuz:
    case DataType::e2m3:
    case DataType::e3m2:
    case DataType::e2m1:
    case DataType::e8m0: break;
  }
  throw std::logic_error("a type that is no number was stored");
}

/// What storing a value in a type and loading it again gives.
inline double rounded_to(DataType type, double value) {
  double storage = 0;
  store(type, &storage, 0, value);
  return load(type, &storage, 0);
}

/// Of f16, bf16 or f32.
inline double greatest_finite(DataType type) {
  return type == DataType::f32 ? std::numeric_limits<float>::max() : small_float(type).max_value();
}

}  // namespace kernels::reference
