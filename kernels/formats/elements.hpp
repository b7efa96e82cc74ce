// The element types. Each one's `encode` is the definition, which faster conversions must match.
#pragma once

#include "kernels/common/numbers.hpp"

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace kernels::detail {

inline constexpr int float_mantissa_bits = 23;
inline constexpr int float_bias = 127;
inline constexpr uint32_t float_mantissa_field = 0x007FFFFF;
inline constexpr uint32_t float_exponent_field = 0x7F800000;
inline constexpr uint32_t float_sign = 0x80000000;
inline constexpr uint32_t float_nan = 0x7FC00000;

KERNELS_DEVICE float float_of(uint32_t bits) { return std::bit_cast<float>(bits); }

/// The codes that are not finite.
enum class Specials : std::uint8_t {
  none,
  last_code,  ///< The greatest magnitude is NaN.
  ieee,       ///< The greatest exponent holds infinity and NaNs.
  fnuz,       ///< What would be -0 is NaN, and the bias is greater by 1.
};

/// A sign, an exponent and a mantissa, with subnormals.
template <DataType Type, int ExponentBits, int MantissaBits, Specials specials>
struct Minifloat {
  static constexpr DataType type = Type;
  static constexpr int bits = 1 + ExponentBits + MantissaBits;
  static constexpr int exponent_bits = ExponentBits;
  static constexpr int bias = (1 << (ExponentBits - 1)) - (specials == Specials::fnuz ? 0 : 1);
  static constexpr uint32_t sign = 1U << (bits - 1);
  static constexpr uint32_t max_code = specials == Specials::ieee ? sign - 1 - (1U << MantissaBits)
                                       : specials == Specials::last_code ? sign - 2
                                                                         : sign - 1;
  /// What a scale block with a NaN scale is filled with: NaN where the type has one.
  static constexpr uint32_t invalid_code = specials == Specials::none   ? 0
                                           : specials == Specials::fnuz ? sign
                                                                        : sign - 1;

  /// The mantissa bits that a float has more.
  static constexpr int dropped = float_mantissa_bits - MantissaBits;
  static constexpr uint32_t rebias = uint32_t{float_bias - bias} << float_mantissa_bits;
  /// The greatest value, as a float's bits.
  static constexpr uint32_t max_value_bits = (max_code << dropped) + rebias;

  /// Whether a quantization may choose another greatest value.
  static constexpr bool has_variable_max = Type == DataType::e4m3_fnuz;

  /// Rounds a number to nearest even, and saturates.
  static KERNELS_DEVICE uint32_t encode(float value, float max_value = float_of(max_value_bits)) {
    const float magnitude = std::fmin(std::fabs(value), max_value);
    const uint32_t binade = binade_of(magnitude);
    // The sum has the count of steps in its low bits. A count that reaches the next binade carries
    // into the exponent.
    const uint32_t steps = bits_in(magnitude + magic(binade));
    const uint32_t code = (steps + ((binade - min_normal) >> dropped)) & (sign - 1);
    if (specials == Specials::fnuz && code == 0) return 0;
    return code | (bits_in(value) >> (32 - bits) & sign);
  }

  /// The value of a magnitude's code.
  static KERNELS_DEVICE float nearest(float magnitude) {
    const float saturated = std::fmin(magnitude, float_of(max_value_bits));
    const float addend = magic(binade_of(saturated));
    return (saturated + addend) - addend;
  }

  /// The value of one of several packed codes.
  static KERNELS_DEVICE float decode(std::uint64_t codes, int i = 0) {
    if constexpr (platform::decodes(type)) return platform::decode_element<type>(codes, i);
    const auto code = static_cast<uint32_t>(codes >> i * bits);
    // The shift to the right copies the sign, so that one mask keeps both it and the magnitude.
    const auto placed = static_cast<std::int32_t>(code << (32 - bits)) >> (8 - ExponentBits);
    const uint32_t fields = static_cast<uint32_t>(placed) & (float_sign | (sign - 1) << dropped);
    // The product corrects the exponent's bias, and normalizes a subnormal.
    const float value =
        float_of(fields) * float_of(rebias + (uint32_t{float_bias} << float_mantissa_bits));
    if (specials == Specials::fnuz) return fields == float_sign ? float_of(float_nan) : value;
    if (specials == Specials::none || std::fabs(value) <= float_of(max_value_bits)) return value;
    return float_of(specials == Specials::ieee ? fields | float_exponent_field : float_nan);
  }

 private:
  static constexpr uint32_t min_normal = rebias + (1U << float_mantissa_bits);

  /// As a float's exponent field. Subnormals have the steps of the first binade.
  static KERNELS_DEVICE uint32_t binade_of(float magnitude) {
    const uint32_t field = bits_in(magnitude) & float_exponent_field;
    return field > min_normal ? field : min_normal;
  }

  /// A float whose last place is the binade's step, so that adding it rounds.
  static KERNELS_DEVICE float magic(uint32_t binade) {
    return float_of(binade + (uint32_t{dropped} << float_mantissa_bits));
  }
};

using E4M3 = Minifloat<DataType::e4m3, 4, 3, Specials::last_code>;
using E5M2 = Minifloat<DataType::e5m2, 5, 2, Specials::ieee>;
using E4M3Fnuz = Minifloat<DataType::e4m3_fnuz, 4, 3, Specials::fnuz>;
using E5M2Fnuz = Minifloat<DataType::e5m2_fnuz, 5, 2, Specials::fnuz>;
using E2M3 = Minifloat<DataType::e2m3, 2, 3, Specials::none>;
using E3M2 = Minifloat<DataType::e3m2, 3, 2, Specials::none>;
using E2M1 = Minifloat<DataType::e2m1, 2, 1, Specials::none>;

/// Two's complement. The greatest value sets the unit: 127 for integers, or 127 / 64 for MX.
struct Int8 {
  static constexpr DataType type = DataType::i8;
  static constexpr int bits = 8;
  static constexpr int exponent_bits = 0;
  static constexpr uint32_t invalid_code = 0;
  static constexpr bool has_variable_max = true;

  static KERNELS_DEVICE uint32_t encode(float value, float max_value) {
    return bits_in(std::fmax(std::fmin(value, max_value), -max_value) + magic(max_value)) & 0xFF;
  }

  static KERNELS_DEVICE float decode(uint32_t code, float max_value) {
    const uint32_t zero = bits_in(magic(max_value)) ^ 0x80;
    return float_of(zero ^ (code & 0xFF)) - float_of(zero);
  }

 private:
  /// A float whose last place is the unit, and stays so when an element is added.
  static KERNELS_DEVICE float magic(float max_value) {
    return float_of(bits_in(max_value) & float_exponent_field) * 0x1.8p17F;
  }
};

/// For code that serves every element type, and learns the type at run time.
struct AnyElement {
  static constexpr bool has_variable_max = true;
};

template <class Visit>
constexpr void with_element_type(DataType type, const Visit& visit) {
  switch (type) {
    case DataType::e4m3: return visit(E4M3{});
    case DataType::e5m2: return visit(E5M2{});
    case DataType::e4m3_fnuz: return visit(E4M3Fnuz{});
    case DataType::e5m2_fnuz: return visit(E5M2Fnuz{});
    case DataType::e2m3: return visit(E2M3{});
    case DataType::e3m2: return visit(E3M2{});
    case DataType::e2m1: return visit(E2M1{});
    case DataType::unset:
    case DataType::f16:
    case DataType::bf16:
    case DataType::f32:
    case DataType::f64:
    case DataType::i8:
    case DataType::i32:
    case DataType::i64:
    case DataType::e8m0:
    case DataType::u8:
    case DataType::boolean: break;
  }
  platform::debug_assert(type == DataType::i8);
  visit(Int8{});
}

}  // namespace kernels::detail
