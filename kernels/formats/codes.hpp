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
      return encode_some<4>(value, 0, max_value) |
             uint64_t{encode_some<4>(value, 4, max_value)} << 4 * bits;
    }
  }

  /// Gives the invalid code to the elements that `mask` has the bits of.
  static KERNELS_DEVICE uint64_t invalidate(uint64_t codes, uint64_t mask) {
    return (codes & ~mask) | (all_invalid & mask);
  }

  /// A given scale cannot mark NaN and infinities, so their codes must.
  template <class Values>
  static KERNELS_DEVICE uint64_t invalidate_non_finite(uint64_t codes, const Values& values) {
    if (bits != 8 || values.amax_bits() < float_exponent_field) [[likely]]
      return codes;
    return invalidate(codes, mask([&](int i) { return !values.is_finite(i); }));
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

  /// Stores to any address. The lanes of a run hold a row's consecutive vectors, and each stores the
  /// aligned words that start among its own bytes, so only the run's ends go byte by byte. `next`
  /// is the next lane's codes, and `rest` counts the elements from this vector to the row's end.
  static KERNELS_DEVICE void store_unaligned(uint8_t* to, uint64_t codes, uint64_t next, int rest,
                                             bool starts_run, bool ends_run) {
    using Aligned = std::conditional_t<bits == 8, uint64_t, uint32_t>;
    constexpr int size = sizeof(Aligned);
    const int bytes = bytes_for(std::min(rest, (ends_run ? 1 : 2) * vec_size));
    const auto head = static_cast<int>(-reinterpret_cast<std::uintptr_t>(to) % size);
    uint32_t left = (1U << std::min(bytes, int{bits})) - 1;
    if (!starts_run && bytes >= head) left &= ~0U << head;
    KERNELS_UNROLL
    for (int ahead = 0; ahead < bits; ahead += size) {
      const int start = head + ahead;
      if (start >= bits || start + size > bytes) continue;
      // One shift of 64 places would be undefined.
      *reinterpret_cast<Aligned*>(to + start) =
          static_cast<Aligned>(codes >> 8 * start | next << 8 << 8 * (bits - start - 1));
      left &= ~(((1U << size) - 1) << start);
    }
    if (left == 0) return;
    KERNELS_UNROLL
    for (int i = 0; i < bits; ++i) {
      if ((left >> i & 1) != 0) to[i] = static_cast<uint8_t>(codes >> 8 * i);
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
      return platform::encode_word<Element::type>([&](int i) { return value(first + i); }, max_value);
    } else if constexpr (Element::exponent_bits == 2) {
      return encode_piecewise_linear<Count>(value, first);
    } else {
      return tree_sum<Count>([&](int i) { return Element::encode(value(first + i), max_value) << i * bits; });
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
