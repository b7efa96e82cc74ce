// A vector of eight elements in registers, as high-precision values and as codes.
#pragma once

#include "kernels/common/pack.hpp"
#include "kernels/common/sums.hpp"
#include "kernels/quantize/elements.hpp"
#include "kernels/quantize/launch.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

namespace kernels::detail::quantize {

using std::uint64_t;
using std::uint8_t;

// Below, `whole` says that a vector has all its elements, contiguous and aligned. Otherwise `count`
// of them are moved, which may be none, and the others are 0.

/// Eight values: one pack, or two of f32.
template <class T>
struct Vec8 {
  static constexpr int width = 16 / sizeof(T);
  static constexpr int pack_count = vec_size / width;
  using PackType = Pack<T, width>;

  PackType packs[pack_count] = {};

  KERNELS_DEVICE T element(int i) const { return packs[i / width][i % width]; }
  KERNELS_DEVICE float operator[](int i) const { return widen<float>(element(i)); }

  template <class Element>
  static KERNELS_DEVICE Vec8 of(const Element& element) {
    return from_packs(
        [&](int first) { return PackType::of([&](int i) { return element(first + i); }); });
  }

  template <class Value>
  static KERNELS_DEVICE Vec8 rounded(const Value& value) {
    return from_packs(
        [&](int first) { return PackType::rounded([&](int i) { return value(first + i); }); });
  }

  template <CacheHint hint>
  static KERNELS_DEVICE Vec8 load(const T* from, int64_t stride, int count, bool whole) {
    return from_packs([&](int first) {
      if (whole) return PackType::template load<hint>(from + first);
      if (count <= first) return PackType{};
      return PackType::gather(from + first * stride, stride, count - first, T{});
    });
  }

  KERNELS_DEVICE void store(T* to, int64_t stride, int count, bool whole) const {
    KERNELS_UNROLL
    for (int p = 0; p < pack_count; ++p) {
      const int first = p * width;
      if (whole) {
        packs[p].template store<CacheHint::streaming>(to + first);
      } else if (count > first) {
        packs[p].scatter(to + first * stride, stride, count - first);
      }
    }
  }

  /// Makes each element, which is a magnitude, the greater of itself and the other's magnitude. NaN
  /// is the greatest.
  KERNELS_DEVICE void accumulate_amax(const Vec8& other) {
    KERNELS_UNROLL
    for (int i = 0; i < 4 * pack_count; ++i) {
      uint32_t& mine = packs[i / 4].words[i % 4];
      mine = greater(mine, other.packs[i / 4].words[i % 4] & magnitude_bits);
    }
  }

  /// The bits of the greatest magnitude, or of a NaN.
  KERNELS_DEVICE uint32_t amax_bits() const {
    // Widening small floats for this would keep twice the registers until they are encoded.
    if constexpr (platform::has_max_or_nan && !SmallFloat<T>) {
      return bits_in(
          tree_reduce<vec_size>([&](int i) { return std::fabs((*this)[i]); },
                                [](float a, float b) { return platform::max_or_nan(a, b); }));
    } else {
      const uint32_t word = tree_reduce<4 * pack_count>(
          [&](int i) { return packs[i / 4].words[i % 4] & magnitude_bits; },
          [](uint32_t a, uint32_t b) { return greater(a, b); });
      if constexpr (SmallFloat<T>) {
        return bits_in(widen<float>(T{static_cast<std::uint16_t>(greater(word, word >> 16))}));
      }
      return word;
    }
  }

 private:
  static constexpr uint32_t magnitude_bits = SmallFloat<T> ? 0x7FFF7FFF : ~float_sign;

  /// The greater of the magnitudes in two words, each of which has one f32 or two small floats.
  static KERNELS_DEVICE uint32_t greater(uint32_t a, uint32_t b) {
    return SmallFloat<T> ? platform::max_halves(a, b) : std::max(a, b);
  }

  template <class Source>
  static KERNELS_DEVICE Vec8 from_packs(const Source& source) {
    Vec8 values;
    KERNELS_UNROLL
    for (int p = 0; p < pack_count; ++p) values.packs[p] = source(p * width);
    return values;
  }
};

/// A vector's codes are the low bits of a 64-bit word: as many bytes as one code has bits.
template <class Element>
struct Codes {
  static constexpr int bits = Element::bits;
  static constexpr int word_bytes = code_word_bytes(bits);
  using Word = std::conditional_t<word_bytes == 4, uint32_t, uint64_t>;

  static KERNELS_DEVICE int bytes_for(int count) { return (count * bits + 7) / 8; }

  /// The address of a code whose offset is a whole number of bytes.
  static KERNELS_DEVICE uint8_t* at(const QuantizedTensor& quantized, int64_t offset) {
    return quantized.codes + (bits == 8 ? offset : offset * (bits / 2) >> 2);
  }

  static KERNELS_DEVICE uint32_t code(uint64_t codes, int i) {
    return static_cast<uint32_t>(codes >> i * bits);
  }

  static constexpr uint64_t all_invalid = uint64_t{Element::invalid_code} * 0x0101010101010101;

  /// The bits of the codes for which `chosen(i)` holds.
  template <class Chosen>
  static KERNELS_DEVICE uint64_t mask(const Chosen& chosen) {
    return tree_sum<vec_size>(
        [&](int i) { return chosen(i) ? ((uint64_t{1} << bits) - 1) << i * bits : 0; });
  }

  /// What Element::encode gives for `value(0)` to `value(7)`, in fewer instructions.
  template <class Value>
  static KERNELS_DEVICE uint64_t encode(const Value& value) {
    if constexpr (bits == 4) {
      return encode_some<vec_size>(value, 0);
    } else {
      return encode_some<4>(value, 0) | uint64_t{encode_some<4>(value, 4)} << 4 * bits;
    }
  }

  static KERNELS_DEVICE uint64_t load(const uint8_t* from, int count, bool whole) {
    if (!whole) return gather(from, 1, bytes_for(count));
    if constexpr (bits == 6) {
      const auto* halves = reinterpret_cast<const std::uint16_t*>(from);
      return halves[0] | uint64_t{halves[1]} << 16 | uint64_t{halves[2]} << 32;
    } else {
      return *reinterpret_cast<const Word*>(from);
    }
  }

  static KERNELS_DEVICE void store(uint8_t* to, uint64_t codes, int count, bool whole) {
    if (!whole) {
      scatter(to, codes, 1, bytes_for(count));
    } else if constexpr (bits == 6) {
      auto* halves = reinterpret_cast<std::uint16_t*>(to);
      KERNELS_UNROLL
      for (int i = 0; i < 3; ++i) halves[i] = static_cast<std::uint16_t>(codes >> 16 * i);
    } else {
      *reinterpret_cast<Word*>(to) = static_cast<Word>(codes);
    }
  }

  static KERNELS_DEVICE uint64_t gather(const uint8_t* from, int64_t stride, int bytes) {
    return std::bit_cast<Word>(Bytes::gather(from, stride, bytes, 0));
  }

  static KERNELS_DEVICE void scatter(uint8_t* to, uint64_t codes, int64_t stride, int bytes) {
    std::bit_cast<Bytes>(static_cast<Word>(codes)).scatter(to, stride, bytes);
  }

 private:
  using Bytes = Pack<uint8_t, word_bytes>;

  /// Encodes as many elements as fit a 32-bit word.
  template <int Count, class Value>
  static KERNELS_DEVICE uint32_t encode_some(const Value& value, int first) {
    if constexpr (platform::encodes(Element::type)) {
      return platform::encode_word<Element::type>([&](int i) { return value(first + i); },
                                                  float_of(Element::max_value_bits));
    } else if constexpr (Element::exponent_bits == 2) {
      return encode_piecewise_linear<Count>(value, first);
    } else {
      return tree_sum<Count>([&](int i) { return Element::encode(value(first + i)) << i * bits; });
    }
  }

  /// With two bits of exponent, the code is a piecewise linear function of the magnitude: the least
  /// of three linear functions and the greatest code. Adding 2^23 rounds each, and leaves the code
  /// in the low bits.
  template <int Count, class Value>
  static KERNELS_DEVICE uint32_t encode_piecewise_linear(const Value& value, int first) {
    constexpr float whole = 0x1p23F;
    constexpr float steps = Element::sign / 4.0F;
    constexpr auto ones =
        static_cast<uint32_t>(((uint64_t{1} << Count * bits) - 1) / ((1 << bits) - 1));
    uint32_t magnitudes = 0;
    uint32_t signs = 0;
    KERNELS_UNROLL
    for (int i = Count - 1; i >= 0; --i) {
      const float number = value(first + i);
      const float magnitude = std::fabs(number);
      const float below_two = std::fma(magnitude, steps, whole);
      const float below_four = std::fma(magnitude, steps / 2, whole + steps);
      const float above_four = std::fma(magnitude, steps / 4, whole + 2 * steps);
      // As integers, the least of three is one instruction.
      const uint32_t lowest =
          std::min(std::min(bits_in(below_two), bits_in(below_four)), bits_in(above_four));
      magnitudes = magnitudes * (1U << bits) + std::min(lowest, bits_in(whole) + Element::max_code);
      signs = signs << bits | bits_in(number) >> (32 - bits);
    }
    return (magnitudes - bits_in(whole) * ones) | (signs & Element::sign * ones);
  }
};

}  // namespace kernels::detail::quantize
