// A pack is the elements that one thread moves with one vector load or store, of up to 16 bytes.
#pragma once

#include "kernels/common/numbers.hpp"
#include "kernels/platform/platform.hpp"

#include <bit>
#include <cstdint>
#include <type_traits>

namespace kernels::detail {

/// The cache policy of a load or a store.
enum class CacheHint : std::uint8_t {
  streaming,      ///< No kernel of ours touches the bytes again.
  keep,           ///< A later pass needs them.
  prefetch_line,  ///< Further loads soon take the rest of their cache line.
};

template <class T, int Width>
struct alignas(sizeof(T) * Width) Pack {
  // A pack is stored as whole words, as an array of small elements would take a register for each.
  using Word = std::conditional_t<(sizeof(T) < 4 && sizeof(T) * Width >= 4), uint32_t, BitsOf<T>>;
  static constexpr int element_bits = 8 * sizeof(T);
  static constexpr int per_word = 8 * sizeof(Word) / element_bits;
  static constexpr int word_count = Width / per_word;

  Word words[word_count];

  KERNELS_DEVICE T operator[](int i) const {
    return std::bit_cast<T>(
        static_cast<BitsOf<T>>(words[i / per_word] >> (i % per_word * element_bits)));
  }

  /// The pack of `element(0)`, `element(1)`, ...
  template <class Element>
  static KERNELS_DEVICE Pack of(const Element& element) {
    Pack pack{};
    KERNELS_UNROLL
    for (int i = 0; i < Width; ++i) {
      pack.words[i / per_word] |= Word{bits_in<T>(element(i))} << (i % per_word * element_bits);
    }
    return pack;
  }

  /// The pack of `value(0)`, `value(1)`, ..., rounded from float.
  template <class Value>
  static KERNELS_DEVICE Pack rounded(const Value& value) {
    if constexpr (SmallFloat<T> && per_word == 2) {
      Pack pack;
      KERNELS_UNROLL
      for (int i = 0; i < word_count; ++i) {
        pack.words[i] = narrow_pair<T>(value(2 * i), value(2 * i + 1));
      }
      return pack;
    } else {
      return of([&](int i) { return narrow<T>(value(i)); });
    }
  }

  static KERNELS_DEVICE Pack filled(T element) {
    return of([&](int) { return element; });
  }

  /// `from` and `to` below must have the pack's alignment.
  template <CacheHint hint>
  static KERNELS_DEVICE Pack load(const T* from) {
    const auto* pack = reinterpret_cast<const Pack*>(from);
    if constexpr (hint == CacheHint::streaming && sizeof(Pack) == 16) {
      return platform::load_streaming(pack);
    } else if constexpr (hint == CacheHint::prefetch_line && sizeof(Pack) == 16) {
      return platform::load_prefetching(pack);
    } else {
      return *pack;
    }
  }

  template <CacheHint hint>
  KERNELS_DEVICE void store(T* to) const {
    auto* pack = reinterpret_cast<Pack*>(to);
    if constexpr (hint == CacheHint::streaming && sizeof(Pack) == 16) {
      platform::store_streaming(pack, *this);
    } else {
      *pack = *this;
    }
  }

  // The next two functions are for a 16-byte pack that begins on any element. They move the aligned
  // words within it, and any element that is left at either end.

  static KERNELS_DEVICE Pack load_unaligned(const T* from) {
    const bool odd = begins_within_word(from);
    const auto* aligned = reinterpret_cast<const Word*>(from + (odd ? 1 : 0));
    Pack pack;
    if constexpr (per_word == 1) {
      KERNELS_UNROLL
      for (int i = 0; i < word_count; ++i) pack.words[i] = aligned[i];
    } else {
      Word before = Word{bits_in(from[0])} << element_bits;
      KERNELS_UNROLL
      for (int i = 0; i + 1 < word_count; ++i) {
        const Word word = aligned[i];
        pack.words[i] = odd ? straddling(before, word) : word;
        before = word;
      }
      pack.words[word_count - 1] = Word{bits_in(from[Width - 2])} | Word{bits_in(from[Width - 1])}
                                                                        << element_bits;
    }
    return pack;
  }

  KERNELS_DEVICE void store_unaligned(T* to) const {
    const bool odd = begins_within_word(to);
    auto* aligned = reinterpret_cast<Word*>(to + (odd ? 1 : 0));
    KERNELS_UNROLL
    for (int i = 0; i + 1 < word_count; ++i)
      aligned[i] = odd ? straddling(words[i], words[i + 1]) : words[i];
    if (odd) {
      to[0] = (*this)[0];
      to[Width - 1] = (*this)[Width - 1];
    } else {
      aligned[word_count - 1] = words[word_count - 1];
    }
  }

  /// The first `count` elements from any address and stride, and then `padding`.
  static KERNELS_DEVICE Pack gather(const T* from, int64_t stride, int count, T padding) {
    return of([&](int i) { return i < count ? from[i * stride] : padding; });
  }

  KERNELS_DEVICE void scatter(T* to, int64_t stride, int count) const {
    KERNELS_UNROLL
    for (int i = 0; i < Width; ++i) {
      if (i < count) to[i * stride] = (*this)[i];
    }
  }

 private:
  static KERNELS_DEVICE bool begins_within_word(const T* first) {
    static_assert(per_word <= 2 && sizeof(Word) == 4);
    return per_word == 2 && reinterpret_cast<std::uintptr_t>(first) % sizeof(Word) != 0;
  }

  /// The high half of one word and the low half of the next.
  static KERNELS_DEVICE Word straddling(Word first, Word second) {
    return first >> 16 | second << 16;
  }
};

}  // namespace kernels::detail
