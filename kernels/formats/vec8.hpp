// A vector of eight high-precision values in registers.
#pragma once

#include "kernels/common/pack.hpp"
#include "kernels/common/sums.hpp"
#include "kernels/formats/elements.hpp"
#include "kernels/formats/quantized_tensor.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>

namespace kernels::detail {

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

  /// It looks at the bits, as a widened element would stay in a register of its own.
  KERNELS_DEVICE bool is_finite(int i) const {
    constexpr uint32_t exponent_field =
        std::is_same_v<T, Half> ? 0x7C00 : float_exponent_field >> (32 - 8 * sizeof(T));
    return (bits_in(element(i)) & exponent_field) != exponent_field;
  }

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

  /// A copy that the compiler keeps in whole packs: see platform::opaque.
  KERNELS_DEVICE Vec8 opaque() const {
    return from_packs([&](int first) { return platform::opaque(packs[first / width]); });
  }

  /// Sets the elements from `count` on to 0.
  KERNELS_DEVICE void truncate(int count) {
    if (count >= vec_size) [[likely]]
      return;
    KERNELS_UNROLL
    for (int i = 0; i < 4 * pack_count; ++i) {
      const int kept = count - i * PackType::per_word;
      packs[i / 4].words[i % 4] &= kept >= PackType::per_word ? ~0U : kept > 0 ? 0xFFFFU : 0U;
    }
  }

  /// Gives each element the greater of its own magnitude and the other's, and any sign. NaN is the
  /// greatest.
  KERNELS_DEVICE void accumulate_amax(const Vec8& other) {
    KERNELS_UNROLL
    for (int i = 0; i < 4 * pack_count; ++i) {
      uint32_t& mine = packs[i / 4].words[i % 4];
      mine = greater(mine, other.packs[i / 4].words[i % 4]);
    }
  }

  /// The bits of the greatest magnitude, or of a NaN.
  KERNELS_DEVICE uint32_t amax_bits() const {
    // Widening small floats for this would keep twice the registers until they are encoded.
    const uint32_t word =
        tree_reduce<4 * pack_count>([&](int i) { return packs[i / 4].words[i % 4]; },
                                    [](uint32_t a, uint32_t b) { return greater(a, b); });
    if constexpr (SmallFloat<T>) {
      return bits_in(
          widen<float>(T{static_cast<std::uint16_t>(greater(word, word >> 16) & 0x7FFF)}));
    }
    return word;
  }

 private:
  /// The greater of the magnitudes in two words, each of which has one f32 or two small floats.
  static KERNELS_DEVICE uint32_t greater(uint32_t a, uint32_t b) {
    if (std::is_same_v<T, Half>) return platform::max_magnitudes<DataType::f16>(a, b);
    if (std::is_same_v<T, BFloat16>) return platform::max_magnitudes<DataType::bf16>(a, b);
    if (platform::has_max_or_nan)
      return bits_in(platform::max_or_nan(std::fabs(float_of(a)), std::fabs(float_of(b))));
    return std::max(a & ~float_sign, b & ~float_sign);
  }

  template <class Source>
  static KERNELS_DEVICE Vec8 from_packs(const Source& source) {
    Vec8 values;
    KERNELS_UNROLL
    for (int p = 0; p < pack_count; ++p) values.packs[p] = source(p * width);
    return values;
  }
};

}  // namespace kernels::detail
