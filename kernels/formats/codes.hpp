// Eight codes in a register: their encoding, loads and stores. `count` and `whole` are as in Vec8.
#pragma once

#include "kernels/common/pack.hpp"
#include "kernels/common/sums.hpp"
#include "kernels/formats/elements.hpp"
#include "kernels/formats/quantized_tensor.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

namespace kernels::detail {

using std::uint64_t;
using std::uint8_t;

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
  static KERNELS_DEVICE uint64_t encode(const Value& value, float max_value) {
    if constexpr (bits == 4) {
      return encode_some<vec_size>(value, 0, max_value);
    } else {
      return encode_some<4>(value, 0, max_value) | uint64_t{encode_some<4>(value, 4, max_value)}
                                                       << 4 * bits;
    }
  }

  /// Like `encode` for E2M1, from four pairs of bf16 and a factor that is a power of two.
  template <class Pairs>
  static KERNELS_DEVICE uint64_t encode_bfloat16_pairs(const Pairs& pairs, float factor) {
    // The products are exact, so encode_piecewise_linear works on a pair at a time, by adding 2^7.
    const auto twice = [](float value) { return (bits_in(value) >> 16) * 0x10001; };
    return tree_sum<vec_size / 2>([&](int k) {
      const uint32_t pair = pairs[k];
      const uint32_t magnitudes = platform::bfloat16_fma(pair & 0x7FFF7FFF, twice(factor), 0);
      const auto line = [&](float slope, float intercept) {
        return platform::bfloat16_fma(magnitudes, twice(slope), twice(128 + intercept));
      };
      const uint32_t lowest =
          platform::min_halves(platform::min_halves(line(2, 0), line(1, 2)),
                               platform::min_halves(line(0.5F, 4), twice(128 + 7)));
      constexpr uint32_t signs = 0x00080008;
      const uint32_t codes = (lowest & ~signs) | (pair >> 12 & signs);
      // The product brings the two codes together in its third byte.
      return ((codes - twice(128)) * 0x10010 >> 16 & 0xFF) << 8 * k;
    });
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
  static KERNELS_DEVICE uint32_t encode_some(const Value& value, int first, float max_value) {
    if constexpr (platform::encodes(Element::type)) {
      return platform::encode_word<Element::type>([&](int i) { return value(first + i); },
                                                  max_value);
    } else if constexpr (Element::exponent_bits == 2) {
      return encode_piecewise_linear<Count>(value, first);
    } else {
      return tree_sum<Count>(
          [&](int i) { return Element::encode(value(first + i), max_value) << i * bits; });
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

}  // namespace kernels::detail
