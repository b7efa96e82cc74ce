// The small floating-point element types, and their E8M0 scales.
#pragma once

#include <kernels/quantization.hpp>

#include "kernels/common/numbers.hpp"

#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

namespace kernels::detail::quantize {

inline constexpr int float_mantissa_bits = 23;
inline constexpr int float_bias = 127;
inline constexpr uint32_t float_exponent_field = 0x7F800000;

/// A sign, an exponent and a mantissa, with subnormals. Codes above `TopCode` are not finite.
template <int ExponentBits, int MantissaBits, uint32_t TopCode, bool HasInfinity>
struct Minifloat {
  static constexpr int bits = 1 + ExponentBits + MantissaBits;
  static constexpr int mantissa_bits = MantissaBits;
  static constexpr int bias = (1 << (ExponentBits - 1)) - 1;
  static constexpr uint32_t sign = 1U << (bits - 1);
  /// What a block with a NaN scale is filled with: NaN where the type has one.
  static constexpr uint32_t invalid_code = TopCode == sign - 1 ? 0 : sign - 1;

  /// The mantissa bits that a float has more.
  static constexpr int dropped = float_mantissa_bits - MantissaBits;
  static constexpr uint32_t rebias = uint32_t{float_bias - bias} << float_mantissa_bits;
  /// The greatest value, as a float's bits, and its exponent.
  static constexpr uint32_t top_bits = (TopCode << dropped) + rebias;
  static constexpr int top_exponent = static_cast<int>(TopCode >> MantissaBits) - bias;

  /// Rounds a finite value to nearest even, and saturates. This is the definition that native
  /// conversions must match.
  static KERNELS_DEVICE uint32_t encode(float value) {
    constexpr uint32_t least_normal = rebias + (1U << float_mantissa_bits);
    const float magnitude = std::fmin(std::fabs(value), std::bit_cast<float>(uint32_t{top_bits}));
    const uint32_t field = bits_in(magnitude) & float_exponent_field;
    const uint32_t binade = field > least_normal ? field : least_normal;
    // Adding a float whose last place is this binade's step rounds, and leaves the count of steps
    // in the low bits. A count that reaches the next binade carries into the exponent.
    const auto magic = std::bit_cast<float>(binade + (uint32_t{dropped} << float_mantissa_bits));
    const uint32_t steps = bits_in(magnitude + magic);
    const uint32_t code = (steps + ((binade - least_normal) >> dropped)) & (sign - 1);
    return code | (bits_in(value) >> (32 - bits) & sign);
  }

  static KERNELS_DEVICE float decode(uint32_t code) {
    const uint32_t magnitude = code & (sign - 1);
    // The product corrects the exponent's bias, and normalizes a subnormal.
    float value = std::bit_cast<float>(magnitude << dropped) *
                  std::bit_cast<float>(rebias + (uint32_t{float_bias} << float_mantissa_bits));
    if (magnitude > TopCode) {
      value = HasInfinity && magnitude == TopCode + 1 ? infinity<float>()
                                                      : std::numeric_limits<float>::quiet_NaN();
    }
    return (code & sign) != 0 ? -value : value;
  }
};

using E4M3 = Minifloat<4, 3, 0x7E, false>;
using E5M2 = Minifloat<5, 2, 0x7B, true>;

using E2M1 = Minifloat<2, 1, 0x7, false>;

/// The codes of a and b, with a's in the low bits.
template <class Element>
KERNELS_DEVICE uint32_t encode_pair(float a, float b) {
  if constexpr (platform::has_fp8_convert && std::is_same_v<Element, E4M3>) {
    return platform::to_e4m3_pair(a, b);
  } else if constexpr (platform::has_fp8_convert && std::is_same_v<Element, E5M2>) {
    return platform::to_e5m2_pair(a, b);
  } else {
    return Element::encode(a) | Element::encode(b) << Element::bits;
  }
}

/// The codes of `value(0)` to `value(7)`, as E2M1::encode gives them in twice the instructions.
template <class Value>
KERNELS_DEVICE uint32_t encode_eight_e2m1(const Value& value) {
  constexpr float whole = 0x1p23F;
  uint32_t magnitudes = 0;
  uint32_t signs = 0;
  KERNELS_UNROLL
  for (int i = 7; i >= 0; --i) {
    // As a function of the magnitude, the code is the least of three lines and the top code.
    // Adding 2^23 rounds each line, and leaves the code in the low bits.
    const float magnitude = std::fabs(value(i));
    const float below_two = std::fma(magnitude, 2.0F, whole);
    const float below_four = magnitude + (whole + 2);
    const float above_four = std::fma(magnitude, 0.5F, whole + 4);
    const float code =
        std::fmin(std::fmin(below_two, below_four), std::fmin(above_four, whole + 7));
    magnitudes = magnitudes * 16 + bits_in(code);
    signs = signs << 4 | bits_in(value(i)) >> 28;
  }
  return (magnitudes - bits_in(whole) * 0x11111111) | (signs & 0x88888888);
}

template <class Visit>
void with_element_type(DataType type, const Visit& visit) {
  if (type == DataType::e4m3) {
    visit(E4M3{});
  } else if (type == DataType::e5m2) {
    visit(E5M2{});
  } else {
    visit(E2M1{});
  }
}

inline constexpr uint32_t nan_scale = 255;

/// The four rules differ only in which mantissas raise the exponent: those that carry into it when
/// this is added.
template <class Element>
KERNELS_DEVICE uint32_t rounding_addend(ScaleRounding rounding) {
  constexpr uint32_t mantissa = (1U << float_mantissa_bits) - 1;
  switch (rounding) {
    case ScaleRounding::rceil: return mantissa - (Element::top_bits & mantissa);
    case ScaleRounding::ceil: return mantissa;
    case ScaleRounding::even: return 1U << (Element::dropped - 1);
    default: return 0;
  }
}

/// The scale of a block, from the bits of its greatest magnitude.
template <class Element>
KERNELS_DEVICE uint32_t scale_byte(uint32_t peak_bits, uint32_t addend) {
  if (peak_bits >= float_exponent_field) return nan_scale;
  const int byte =
      static_cast<int>((peak_bits + addend) >> float_mantissa_bits) - Element::top_exponent;
  return byte > 0 ? static_cast<uint32_t>(byte) : 0;
}

KERNELS_DEVICE float scale_value(uint32_t byte) {
  if (byte == nan_scale) return std::numeric_limits<float>::quiet_NaN();
  return byte == 0 ? 0x1p-127F : std::bit_cast<float>(byte << float_mantissa_bits);
}

/// For a byte that scale_byte gave a finite block, which is below 254.
KERNELS_DEVICE float inverse_scale_value(uint32_t byte) {
  return std::bit_cast<float>((2 * float_bias - byte) << float_mantissa_bits);
}

}  // namespace kernels::detail::quantize
