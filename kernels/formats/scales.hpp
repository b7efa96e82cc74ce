// From a scale block's amax to its scale, and from that to the factor for its elements.
//
// The scale's type is a uniform branch, which costs little as it comes once for many elements.
#pragma once

#include "kernels/formats/codes.hpp"
#include "kernels/formats/vec8.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace kernels::detail {

/// The least tensor scale t for which 1 / t / s is finite under every e4m3 scale s.
inline constexpr float min_tensor_scale = 0x1p-120F;

KERNELS_DEVICE void store_scale(const QuantizedTensor& quantized, int64_t offset, uint32_t scale) {
  if (quantized.scaling.type == DataType::f32) {
    static_cast<uint32_t*>(quantized.scales)[offset] = scale;
  } else {
    static_cast<std::uint8_t*>(quantized.scales)[offset] = static_cast<std::uint8_t>(scale);
  }
}

/// Zeroes part of the scales' padding. `block` counts among the thread blocks that do so.
KERNELS_DEVICE void write_padding(const QuantizedTensor& quantized, int block) {
  const int64_t position = int64_t{block} * block_threads + platform::thread_index();
  platform::grid_dependency_wait();
  if (position < quantized.padding.count)
    store_scale(quantized, quantized.padding.offset(position), 0);
}

/// Computes and applies scales, which are passed as their stored bits. The constructor reads device
/// memory.
template <class Element>
class Scales {
 public:
  explicit KERNELS_DEVICE Scales(const QuantizedTensor& quantized) : quantized_(quantized) {
    if (is_e4m3() && quantized.scaling.tensor_scale != nullptr) {
      const float given = *quantized.scaling.tensor_scale;
      tensor_scale_ = given >= 0 ? std::fmax(given, min_tensor_scale) : float_of(float_nan);
      // 0 is the right tensor scale for zeros alone.
      if (!(given > 0)) invalid_from_ = given == 0 ? 1 : 0;
    }
  }

  /// The scale for an amax. Magnitudes order as their bits do, with NaN above infinity.
  KERNELS_DEVICE uint32_t of_amax(uint32_t amax_bits) const {
    const bool finite = amax_bits < invalid_from_;
    if (is_f32()) return finite ? f32_of(float_of(amax_bits)) : float_nan;
    if (is_e4m3()) return finite ? e4m3_of(float_of(amax_bits)) : E4M3::invalid_code;
    return finite ? e8m0_of(amax_bits) : e8m0_nan;
  }

  /// What encoding multiplies by. It is NaN for a scale block that is not finite, and for no other.
  KERNELS_DEVICE float factor(uint32_t scale) const {
    if (is_f32()) return 1 / float_of(scale);
    if (is_e4m3()) return 1 / tensor_scale_ / E4M3::decode(scale);
    return scale == e8m0_nan ? float_of(float_nan) : e8m0_value(2 * float_bias - scale);
  }

  KERNELS_DEVICE float value(uint32_t scale) const {
    if (is_f32()) return float_of(scale);
    if (is_e4m3()) {
      const float decoded = E4M3::decode(scale);
      return only_zeros() && decoded > min_e4m3_scale ? float_of(float_nan) : decoded;
    }
    return scale == e8m0_nan ? float_of(float_nan) : e8m0_value(scale);
  }

  /// Calls `visit(scales)` with a pointer of the type that they are stored in.
  template <class Visit>
  KERNELS_DEVICE auto with_stored(const Visit& visit) const {
    if (is_f32()) return visit(static_cast<const uint32_t*>(quantized_.scales));
    return visit(static_cast<const std::uint8_t*>(quantized_.scales));
  }

  KERNELS_DEVICE uint32_t load(int64_t offset) const {
    return with_stored([&](const auto* all) -> uint32_t { return all[offset]; });
  }

  /// Decodes a code under a scale's `value`. The result saturates to the range of T, unless a
  /// factor is not finite.
  template <class T>
  KERNELS_DEVICE float decode(uint32_t code, float scale) const {
    const float value = unlimited(Element::decode(code), scale);
    const float limit = greatest_finite<T>();
    const bool finite = (!std::is_same_v<Element, E5M2> || is_finite(Element::decode(code))) &&
                        is_finite(scale) && is_finite(tensor_scale_);
    return std::fabs(value) > limit && finite ? std::copysign(limit, value) : value;
  }

  /// Decodes a vector under `scale(0)` to `scale(7)`. `amax` bounds those scales, and nearly always
  /// shows that nothing can saturate.
  template <class T, class Scale>
  KERNELS_DEVICE Vec8<T> decode_vec(uint64_t codes, const Scale& scale, float amax) const {
    const auto code = [&](int i) { return Codes<Element>::code(codes, i); };
    float values[vec_size];
    KERNELS_UNROLL
    for (int i = 0; i < vec_size; ++i) values[i] = unlimited(Element::decode(code(i)), scale(i));
    // The code of -2 is beyond the greatest value of i8.
    const float max_value = std::is_same_v<Element, Int8> ? 2 : float_of(Element::max_value_bits);
    if (!(unlimited(max_value, amax) <= greatest_finite<T>())) [[unlikely]] {
      KERNELS_UNROLL
      for (int i = 0; i < vec_size; ++i) values[i] = decode<T>(code(i), scale(i));
    }
    return Vec8<T>::rounded([&](int i) { return values[i]; });
  }

 private:
  static constexpr uint32_t e8m0_nan = 255;
  static constexpr float min_e4m3_scale = 0x1p-6F;

  /// Whether the tensor scale is 0, under which only zeros are valid.
  KERNELS_DEVICE bool only_zeros() const { return invalid_from_ == 1; }

  // Planning has refused the other pairs of types, so a kernel holds no code for them.
  KERNELS_DEVICE bool is_f32() const {
    return Element::exponent_bits >= 4 && quantized_.scaling.type == DataType::f32;
  }
  KERNELS_DEVICE bool is_e4m3() const {
    return std::is_same_v<Element, E2M1> && quantized_.scaling.type == DataType::e4m3;
  }

  KERNELS_DEVICE float unlimited(float element, float scale) const {
    return element * scale * tensor_scale_;
  }

  KERNELS_DEVICE uint32_t f32_of(float amax) const {
    if (amax == 0) return bits_in(1.0F);
    const uint32_t scale = bits_in(std::fmax(amax / float_of(Element::max_value_bits), 0x1p-126F));
    return quantized_.scaling.power_of_two ? (scale + float_mantissa_field) & float_exponent_field
                                           : scale;
  }

  KERNELS_DEVICE uint32_t e4m3_of(float amax) const {
    return E4M3::encode(
        std::fmax(amax / float_of(Element::max_value_bits) / tensor_scale_, min_e4m3_scale));
  }

  KERNELS_DEVICE uint32_t e8m0_of(uint32_t amax_bits) const {
    constexpr int max_exponent = int{Element::max_value_bits >> float_mantissa_bits} - float_bias;
    constexpr int min_normal = 1 << float_mantissa_bits;
    auto bits = static_cast<int>(amax_bits);
    // Only here can a subnormal need more than the least scale. This gives its leading bit the
    // place that a normal number's has.
    if (max_exponent == 0 && bits < min_normal) bits = std::max(2 * bits - min_normal, 0);
    const int exponent = (bits + rounding_addend()) >> float_mantissa_bits;
    return static_cast<uint32_t>(std::min(std::max(exponent - max_exponent, 0), 2 * float_bias));
  }

  /// The four rules differ only in which mantissas raise the exponent: those that carry into it
  /// when this is added.
  KERNELS_DEVICE int rounding_addend() const {
    const ScaleRounding rounding = quantized_.scaling.rounding;
    if (rounding == ScaleRounding::rceil) return ~Element::max_value_bits & float_mantissa_field;
    if (rounding == ScaleRounding::ceil) return float_mantissa_field;
    return rounding == ScaleRounding::even ? 1 << (Element::dropped - 1) : 0;
  }

  static KERNELS_DEVICE float e8m0_value(uint32_t byte) {
    return std::fmax(float_of(byte << float_mantissa_bits), 0x1p-127F);
  }

  template <class T>
  static KERNELS_DEVICE float greatest_finite() {
    if (std::is_same_v<T, Half>) return 65504.0F;
    return std::is_same_v<T, BFloat16> ? 0x1.FEp127F : std::numeric_limits<float>::max();
  }

  const QuantizedTensor& quantized_;
  float tensor_scale_ = 1;
  /// The bits of the least amax that gets a NaN scale.
  uint32_t invalid_from_ = float_exponent_field;
};

}  // namespace kernels::detail
