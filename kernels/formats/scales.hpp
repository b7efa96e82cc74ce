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

inline constexpr float min_f32_scale = 0x1p-126F;
inline constexpr float min_e4m3_scale = 0x1p-6F;

/// The bits of what a given scale counts as.
KERNELS_DEVICE uint32_t usable_scale(float given) {
  return given > 0 && is_finite(given) ? bits_in(std::fmax(given, float{min_f32_scale}))
                                       : float_nan;
}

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

/// A given scale cannot mark NaN and infinities, so their codes are overwritten. Those are bytes.
template <class T>
KERNELS_DEVICE void overwrite_non_finite(uint8_t* codes, const Vec8<T>& values,
                                         uint32_t invalid_code) {
  KERNELS_UNROLL
  for (int i = 0; i < vec_size; ++i) {
    if (!values.is_finite(i)) codes[i] = static_cast<uint8_t>(invalid_code);
  }
}

/// Computes and applies scales, which are passed as their stored bits. The constructor reads device
/// memory.
template <class Element>
class Scales {
 public:
  KERNELS_DEVICE Scales(const QuantizedTensor& quantized, const Offsets& offsets)
      : quantized_(quantized) {
    if (is_e4m3() && scaling().tensor_scale != nullptr) {
      const float given = scaling().tensor_scale[offsets.tensor_scale];
      tensor_scale_ = given >= 0 ? std::fmax(given, min_tensor_scale) : float_of(float_nan);
      // 0 is the right tensor scale for zeros alone.
      if (!(given > 0)) invalid_from_ = given == 0 ? 1 : 0;
    }
  }

  KERNELS_DEVICE float max_value() const {
    if constexpr (Element::has_variable_max) {
      return scaling().max_value;
    } else {
      return float_of(Element::max_value_bits);
    }
  }

  /// The scale for an amax. Magnitudes order as their bits do, with NaN above infinity.
  KERNELS_DEVICE uint32_t of_amax(uint32_t amax_bits) const {
    const bool finite = amax_bits < invalid_from_;
    if (is_f32()) return finite ? f32_of(float_of(amax_bits)) : float_nan;
    if (is_e4m3()) return finite ? e4m3_of(float_of(amax_bits)) : E4M3::invalid_code;
    return finite ? e8m0_of(amax_bits) : e8m0_nan;
  }

  /// Stores the scale for an amax, or in the stage `accumulate` raises the stored one to it. A
  /// scale's bits grow with the amax, so the order of the parts makes no difference. The exception
  /// is the f32 scale of zeros, which `known` sets.
  KERNELS_DEVICE void record(int64_t offset, uint32_t amax_bits, uint32_t scale) const {
    if (scaling().stage == ScaleStage::compute) return store_scale(quantized_, offset, scale);
    if (!is_f32()) {
      platform::atomic_max(static_cast<uint8_t*>(quantized_.scales), quantized_.scale_bytes, offset,
                           static_cast<uint8_t>(scale));
    } else if (amax_bits != 0) {
      platform::atomic_max(static_cast<uint32_t*>(quantized_.scales) + offset, scale);
    }
  }

  /// The scale that is given, or that an earlier kernel has recorded. With `stores`, it is also
  /// left in the output. Any number of threads may do that, as they all store the same.
  KERNELS_DEVICE uint32_t known(int64_t offset, bool stores) const {
    if (!is_f32()) return static_cast<const uint8_t*>(quantized_.scales)[offset];
    auto* output = static_cast<uint32_t*>(quantized_.scales) + offset;
    uint32_t scale = bits_in(1.0F);
    if (scaling().given_scales != nullptr) {
      scale = usable_scale(scaling().given_scales[scaling().broadcasts_given ? 0 : offset]);
    } else if (const uint32_t recorded = *output; recorded != 0) {
      return recorded;
    }
    if (stores) *output = scale;
    return scale;
  }

  KERNELS_DEVICE float inverse_tensor_scale() const { return 1 / tensor_scale_; }

  /// What encoding multiplies by. It is NaN for a scale block that is not finite, and for no other.
  KERNELS_DEVICE float factor(uint32_t scale) const {
    if (is_f32()) return 1 / float_of(scale);
    if (is_e4m3()) return inverse_tensor_scale() / E4M3::decode(scale);
    return scale == e8m0_nan ? float_of(float_nan) : e8m0_value(2 * float_bias - scale);
  }

  /// The codes of a vector under one factor.
  template <class T>
  KERNELS_DEVICE uint64_t encode_vec(const Vec8<T>& values, float factor) const {
    constexpr bool is_bfloat16_to_e2m1 =
        std::is_same_v<T, BFloat16> && std::is_same_v<Element, E2M1>;
    if constexpr (is_bfloat16_to_e2m1 && platform::encodes_scaled_e2m1) {
      const auto& pairs = values.packs[0].words;
      const uint32_t codes = is_e4m3() ? platform::encode_scaled_e2m1<false>(pairs, factor)
                                       : platform::encode_scaled_e2m1<true>(pairs, factor);
      return factor != factor ? 0 : codes;
    } else if constexpr (is_bfloat16_to_e2m1 && platform::has_bfloat16_fma) {
      if (!is_e4m3())
        return factor != factor ? 0
                                : Codes<E2M1>::encode_bfloat16_pairs(values.packs[0].words, factor);
    }
    const uint64_t codes = Codes<Element>::encode(
        [&](int i) { return platform::product(values[i], factor); }, max_value());
    // This is a select rather than a branch, so that the instructions of a thread's vectors can
    // interleave.
    return factor != factor ? Codes<Element>::all_invalid : codes;
  }

  KERNELS_DEVICE float value(uint32_t scale) const {
    if (is_f32()) return float_of(scale);
    if (is(DataType::bf16)) return widen<float>(BFloat16{static_cast<std::uint16_t>(scale)});
    if (is(DataType::f16)) return widen<float>(Half{static_cast<std::uint16_t>(scale)});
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
    if (is(DataType::bf16) || is(DataType::f16))
      return visit(static_cast<const std::uint16_t*>(quantized_.scales));
    return visit(static_cast<const uint8_t*>(quantized_.scales));
  }

  KERNELS_DEVICE uint32_t load(int64_t offset) const {
    return with_stored([&](const auto* all) -> uint32_t { return all[offset]; });
  }

  /// Decodes a code under a scale's `value`. The result saturates to the range of T, unless a
  /// factor is not finite.
  template <class T>
  KERNELS_DEVICE float decode(uint32_t code, float scale) const {
    return saturated<T>(element_of(code), scale);
  }

  /// Decodes a vector under `scale(0)` to `scale(7)`. `amax` bounds those scales, and nearly always
  /// shows that nothing can saturate.
  template <class T, class Scale>
  KERNELS_DEVICE Vec8<T> decode_vec(uint64_t codes, const Scale& scale, float amax) const {
    auto values =
        Vec8<T>::rounded([&](int i) { return unlimited(element_of(codes, i), scale(i)); });
    // The least code of i8 is beyond its greatest value.
    const float bound = may_be<Int8> ? -element_of(0x80) : max_value();
    if (!(unlimited(bound, amax) <= greatest_finite<T>())) [[unlikely]]
      values =
          Vec8<T>::rounded([&](int i) { return saturated<T>(element_of(codes, i), scale(i)); });
    return values;
  }

 private:
  static constexpr uint32_t e8m0_nan = 255;

  template <class... Types>
  static constexpr bool may_be =
      (std::is_same_v<Element, AnyElement> || ... || std::is_same_v<Element, Types>);

  KERNELS_DEVICE const Scaling& scaling() const { return quantized_.scaling; }

  /// Whether the tensor scale is 0, under which only zeros are valid.
  KERNELS_DEVICE bool only_zeros() const { return invalid_from_ == 1; }

  // Planning has refused the other pairs of types, so a kernel holds no code for them.
  KERNELS_DEVICE bool is(DataType float_type) const {
    return may_be<E4M3, E5M2, E4M3Fnuz, E5M2Fnuz, Int8> && scaling().type == float_type;
  }
  KERNELS_DEVICE bool is_f32() const { return is(DataType::f32); }
  KERNELS_DEVICE bool is_e4m3() const { return may_be<E2M1> && scaling().type == DataType::e4m3; }

  KERNELS_DEVICE float element_of(uint64_t codes, int i = 0) const {
    if constexpr (std::is_same_v<Element, Int8>) {
      return Int8::decode(Codes<Int8>::code(codes, i), max_value());
    } else {
      return Element::decode(codes, i);
    }
  }

  KERNELS_DEVICE float unlimited(float element, float scale) const {
    return element * scale * tensor_scale_;
  }

  template <class T>
  KERNELS_DEVICE float saturated(float element, float scale) const {
    const float value = unlimited(element, scale);
    const float limit = greatest_finite<T>();
    const bool finite =
        (!may_be<E5M2> || is_finite(element)) && is_finite(scale) && is_finite(tensor_scale_);
    return std::fabs(value) > limit && finite ? std::copysign(limit, value) : value;
  }

  KERNELS_DEVICE uint32_t f32_of(float amax) const {
    if (amax == 0) return bits_in(1.0F);
    const float bounded = std::fmin(amax, scaling().amax_upper_bound);
    const uint32_t scale = bits_in(std::fmax(bounded / max_value(), min_f32_scale));
    return scaling().power_of_two ? (scale + float_mantissa_field) & float_exponent_field : scale;
  }

  KERNELS_DEVICE uint32_t e4m3_of(float amax) const {
    return E4M3::encode(
        std::fmax(amax / float_of(E2M1::max_value_bits) / tensor_scale_, float{min_e4m3_scale}));
  }

  KERNELS_DEVICE uint32_t e8m0_of(uint32_t amax_bits) const {
    constexpr int min_normal = 1 << float_mantissa_bits;
    const int max_exponent =
        static_cast<int>(bits_in(max_value()) >> float_mantissa_bits) - float_bias;
    auto bits = static_cast<int>(amax_bits);
    // Only under i8 can a subnormal need more than the least scale. This gives its leading bit the
    // place that a normal number's has.
    if (may_be<Int8> && bits < min_normal) bits = std::max(2 * bits - min_normal, 0);
    const int exponent = (bits + scaling().rounding_addend) >> float_mantissa_bits;
    return static_cast<uint32_t>(std::min(std::max(exponent - max_exponent, 0), 2 * float_bias));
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
