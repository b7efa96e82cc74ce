// Conversions to and from FP8 on AMD GPUs.
//
// FP8 has two flavours. The conversion instructions mean FNUZ on gfx942, and OCP on the later GPUs.
// Each GPU's serve the other flavour too, since x has the same code in OCP as x / 2 has in FNUZ.
// The flavours differ only in -0, which is NaN in FNUZ, and in their greatest codes.
#pragma once

#include <hip/hip_runtime.h>
#include <kernels/tensor.hpp>

#include "kernels/platform/amd/conversions.hpp"
#include "kernels/platform/annotations.hpp"

#include <bit>
#include <cstdint>

namespace kernels::platform {

#if defined(__gfx942__)
inline constexpr bool has_fnuz = true;
#else
inline constexpr bool has_fnuz = false;
#endif
#if defined(__gfx950__) || defined(__gfx1200__) || defined(__gfx1201__)
inline constexpr bool has_ocp = true;
#else
inline constexpr bool has_ocp = false;
#endif

constexpr bool is_ocp(DataType type) { return type == DataType::e4m3 || type == DataType::e5m2; }
constexpr bool is_fnuz(DataType type) {
  return type == DataType::e4m3_fnuz || type == DataType::e5m2_fnuz;
}
constexpr bool is_e4m3(DataType type) {
  return type == DataType::e4m3 || type == DataType::e4m3_fnuz;
}
constexpr bool is_native_fp8(DataType type) {
  return (has_fnuz && is_fnuz(type)) || (has_ocp && is_ocp(type));
}

/// E5M2 has four finite codes more in FNUZ than in OCP, which is too many to mend.
constexpr bool encodes_fp8(DataType type) {
  return (has_fnuz && (is_fnuz(type) || is_ocp(type))) ||
         (has_ocp && (is_ocp(type) || type == DataType::e4m3_fnuz));
}
constexpr bool decodes_fp8(DataType type) { return is_ocp(type) || is_native_fp8(type); }

inline constexpr std::uint32_t byte_signs = 0x80 * each_byte;

/// Four codes in the GPU's own flavour. Past the greatest value, they are NaN or infinity.
template <DataType type>
KERNELS_DEVICE std::uint32_t convert_to_fp8(Pair<float> low, Pair<float> high);
template <DataType type>
KERNELS_DEVICE float convert_from_fp8(std::uint32_t code);

#if defined(__gfx942__) || defined(__gfx950__) || defined(__gfx1200__) || defined(__gfx1201__)

template <DataType type>
KERNELS_DEVICE std::uint32_t convert_to_fp8(Pair<float> low, Pair<float> high) {
  // Both halves get overwritten, so the word starts from a register that is at hand.
  const int any = std::bit_cast<int>(static_cast<float>(low.x));
  if constexpr (is_e4m3(type)) {
    const int half = __builtin_amdgcn_cvt_pk_fp8_f32(low.x, low.y, any, false);
    return __builtin_amdgcn_cvt_pk_fp8_f32(high.x, high.y, half, true);
  } else {
    const int half = __builtin_amdgcn_cvt_pk_bf8_f32(low.x, low.y, any, false);
    return __builtin_amdgcn_cvt_pk_bf8_f32(high.x, high.y, half, true);
  }
}

template <DataType type>
KERNELS_DEVICE float convert_from_fp8(std::uint32_t code) {
  return is_e4m3(type) ? __builtin_amdgcn_cvt_f32_fp8(static_cast<int>(code), 0)
                       : __builtin_amdgcn_cvt_f32_bf8(static_cast<int>(code), 0);
}

#endif

/// FNUZ drops the sign of what rounds to zero, so the signs are copied from the values.
template <DataType type>
KERNELS_DEVICE std::uint32_t encode_ocp_as_fnuz(Pair<float> low, Pair<float> high) {
  const auto top_bytes = [](Pair<float> pair, std::uint32_t selector) {
    const auto bits = std::bit_cast<Pair<std::uint32_t>>(pair);
    return __builtin_amdgcn_perm(bits.y, bits.x, selector);
  };
  constexpr std::uint32_t to_low_half = 0x0C0C0703;
  constexpr std::uint32_t to_high_half = 0x07030C0C;
  const std::uint32_t signs = top_bytes(low, to_low_half) | top_bytes(high, to_high_half);
  return convert_to_fp8<type>(low * 0.5F, high * 0.5F) | (signs & byte_signs);
}

/// Twice the greatest values overflow, to one of the last two codes. So from 2 on, the last bit is
/// taken from the code of the value itself, which has the same mantissa.
template <DataType type>
KERNELS_DEVICE std::uint32_t encode_fnuz_as_ocp(Pair<float> low, Pair<float> high) {
  static_assert(type == DataType::e4m3_fnuz);
  const std::uint32_t plain = convert_to_fp8<type>(low, high);
  const std::uint32_t doubled = convert_to_fp8<type>(low * 2.0F, high * 2.0F);
  const std::uint32_t last_bits = plain >> 6 & each_byte;
  const std::uint32_t magnitudes = ((plain & last_bits) | (doubled & ~last_bits)) & ~byte_signs;
  const std::uint32_t not_zero = magnitudes + 0x7F * each_byte;
  return magnitudes | (plain & not_zero & byte_signs);
}

template <DataType type, class Value>
KERNELS_DEVICE std::uint32_t encode_fp8(const Value& value, float greatest) {
  const auto at = [&](int i) { return __builtin_amdgcn_fmed3f(value(i), greatest, -greatest); };
  const Pair<float> low{at(0), at(1)};
  const Pair<float> high{at(2), at(3)};
  if constexpr (is_native_fp8(type)) {
    return convert_to_fp8<type>(low, high);
  } else if constexpr (is_ocp(type)) {
    return encode_ocp_as_fnuz<type>(low, high);
  } else {
    return encode_fnuz_as_ocp<type>(low, high);
  }
}

/// Widens two codes to f16 at once, and gives one of them. The compiler shares the rest with the
/// call for the other. FNUZ's instruction would cost more, for the sake of -0 and NaN.
template <DataType type>
KERNELS_DEVICE float decode_ocp_as_half(std::uint32_t word, int i) {
  std::uint32_t halves = i % 2 == 0 ? word << 8 : word;
  if constexpr (type == DataType::e5m2) {
    halves &= 0xFF00 * each_half;  // The top byte of an f16 is an E5M2.
  } else {
    const auto placed = std::bit_cast<Pair<std::int16_t>>(halves) >> 1;
    const std::uint32_t fields = std::bit_cast<std::uint32_t>(placed) & 0xBF80 * each_half;
    // Only NaN carries into the exponent's top bit, which makes it an f16's NaN.
    const std::uint32_t nans = (fields + 0x0080 * each_half) & 0x4000 * each_half;
    constexpr _Float16 rebias = 0x1p8F;
    halves = std::bit_cast<std::uint32_t>(std::bit_cast<Pair<_Float16>>(fields | nans) * rebias);
  }
  return half_to_float(static_cast<std::uint16_t>(halves >> 16 * (i / 2)));
}

template <DataType type>
KERNELS_DEVICE float decode_fp8(std::uint64_t codes, int i) {
  const auto word = static_cast<std::uint32_t>(codes >> 32 * (i / 4));
  if constexpr (is_native_fp8(type)) {
    return convert_from_fp8<type>(word >> 8 * (i % 4));
  } else {
    return decode_ocp_as_half<type>(word, i % 4);
  }
}

}  // namespace kernels::platform
