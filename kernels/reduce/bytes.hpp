// Sums and extremes of 8-bit elements, a word at a time. One by one, they would take more
// instructions than the memory leaves time for.
//
// Each byte first becomes a key from 0 to 255, which orders and adds as its value does. A word's
// even and odd keys then go to the 16-bit halves of two words, where one instruction takes two:
//
//   word: [a b c d]      even: [a . c .]      odd: [b . d .]
//
// A sum has its key in the low byte of a half, and so has room to carry. An extreme has its key in
// the high byte, and in the low byte the complement of its position, so the first of equals wins.
#pragma once

#include "kernels/common/sums.hpp"
#include "kernels/reduce/folds/fold.hpp"

#include <cstdint>

namespace kernels::detail::reduce {

inline constexpr uint32_t each_byte = 0x01010101;

/// A fragment's bytes as keys.
template <int Packs, int Words>
struct ByteKeys {
  uint32_t words[Packs][Words];
  /// The value, or the magnitude, whose key is 0. Under `negate`, greater keys are lesser values.
  int origin;

  template <class Data>
  KERNELS_DEVICE ByteKeys(const Data& x, const FoldOptions& options) {
    uint32_t any = 0;
    for_each_word([&](int p, int w) { any |= words[p][w] = x.packs[p].words[w]; });
    // Nearly every mask holds 0 and 1 alone.
    if (options.bytes_are_bool && (any & ~each_byte) != 0) {
      for_each_word([&](int p, int w) { words[p][w] = are_not_zero(words[p][w]); });
    } else if (options.bytes_are_signed && options.magnitude) {
      for_each_word([&](int p, int w) { words[p][w] = magnitudes(words[p][w]); });
    }
    const int bias = options.bytes_are_signed && !options.magnitude ? 0x80 : 0;
    const int complement = options.negate ? 0xFF : 0;
    for_each_word([&](int p, int w) { words[p][w] ^= (bias ^ complement) * each_byte; });
    origin = complement - bias;
  }

 private:
  template <class Visit>
  static KERNELS_DEVICE void for_each_word(const Visit& visit) {
    KERNELS_UNROLL
    for (int i = 0; i < Packs * Words; ++i) visit(i / Words, i % Words);
  }

  static KERNELS_DEVICE uint32_t are_not_zero(uint32_t bytes) {
    constexpr uint32_t low_bits = 0x7F * each_byte;
    return (((bytes & low_bits) + low_bits) | bytes) >> 7 & each_byte;
  }

  static KERNELS_DEVICE uint32_t magnitudes(uint32_t bytes) {
    const uint32_t negative = bytes >> 7 & each_byte;
    return (bytes ^ negative * 0xFF) + negative;
  }
};

/// The even (0) or the odd (1) keys of a word, as halves. `positions` are those of the two keys.
template <FoldKind kind>
KERNELS_DEVICE uint32_t halves_of(uint32_t keys, int parity, int low_position, int high_position) {
  if constexpr (kind == FoldKind::sum) return keys >> 8 * parity & 0x00FF00FF;
  const uint32_t raised = keys << 8 * (1 - parity);
  if constexpr (kind == FoldKind::extreme) return raised;
  return (raised & 0xFF00FF00) | (0xFF - low_position) | (0xFF - high_position) << 16;
}

template <class Fold, int Outputs, class Fragment>
KERNELS_DEVICE void add_bytes(const Fold& fold, const FoldOptions& options,
                              typename Fold::State (&states)[Outputs], const Fragment& fragment,
                              const typename Fragment::Data& x) {
  constexpr FoldKind kind = Fold::kind;
  constexpr int packs = Fragment::size / Fragment::per_pack;
  constexpr int words = Fragment::width / 4;
  const ByteKeys<packs, words> keys(x, options);
  const auto combine = [](uint32_t a, uint32_t b) {
    return kind == FoldKind::sum ? a + b : platform::max_halves(a, b);
  };
  // `half` combines `count` keys, and `index_at(position)` finds the winner's index.
  const auto add_half = [&](typename Fold::State& state, uint32_t half, [[maybe_unused]] int count,
                            [[maybe_unused]] const auto& index_at) {
    if constexpr (kind == FoldKind::sum) {
      fold.add_partial(state, static_cast<int>(half) + count * keys.origin);
    } else if constexpr (kind == FoldKind::extreme) {
      fold.add_partial(state, fold.key(keys.origin) + static_cast<int>(half >> 8));
    } else {
      const typename Fold::Partial best{
          fold.key(keys.origin) + static_cast<int>(half >> 8),
          static_cast<uint32_t>(index_at(static_cast<int>(~half & 0xFF)))};
      if constexpr (Fragment::along) {
        fold.add_partial(state, best);
      } else if (best.maximum > state.best.maximum || state.best.index == Fold::no_index) {
        // Such fragments come in the order of their indices.
        state.best = best;
      }
    }
  };

  if constexpr (Fragment::along) {
    // Indices ascend within a pack, but not always from one pack to the next.
    constexpr int together = kind == FoldKind::indexed_extreme ? 1 : packs;
    KERNELS_UNROLL
    for (int first = 0; first < packs; first += together) {
      const uint32_t halves = tree_reduce<2 * words * together>(
          [&](int i) {
            const int position = i / 2 * 4 + i % 2;
            return halves_of<kind>(keys.words[first + i / 2 / words][i / 2 % words], i % 2,
                                   position, position + 2);
          },
          combine);
      add_half(states[0], combine(halves & 0xFFFF, halves >> 16), together * Fragment::width,
               [&](int position) {
                 return fragment.index(first * Fragment::width) + position * fragment.stride;
               });
    }
  } else {
    // The packs lie evenly apart.
    const int64_t first = fragment.first_index[0];
    const int64_t apart = fragment.first_index[packs > 1 ? 1 : 0] - first;
    const auto index_at = [&](int position) { return first + position * apart; };
    KERNELS_UNROLL
    for (int i = 0; i < 2 * words; ++i) {
      const uint32_t halves = tree_reduce<packs>(
          [&](int p) { return halves_of<kind>(keys.words[p][i / 2], i % 2, p, p); }, combine);
      const int output = i / 2 * 4 + i % 2;
      add_half(states[output], halves & 0xFFFF, packs, index_at);
      add_half(states[output + 2], halves >> 16, packs, index_at);
    }
  }
}

}  // namespace kernels::detail::reduce
