// Loads for a vector that starts on any element. They fetch the aligned pairs of elements around
// it, which are then shifted in registers. The two steps are apart so that many loads can be in
// flight.
#pragma once

#include "kernels/formats/vec8.hpp"

#include <cstdint>

namespace kernels::detail {

/// Whether the pairs around the vectors at the offsets `first` to `last` lie within a tensor that
/// spans so many elements.
KERNELS_DEVICE bool can_load_around(int64_t first, int64_t last, int64_t span) {
  return first > 0 && last + vec_size + 1 < span;
}

template <class T>
class UnalignedVec8 {
 public:
  /// Whether a vector starts with the second element of a pair.
  static KERNELS_DEVICE bool is_odd(const T* from) {
    return reinterpret_cast<std::uintptr_t>(from) % sizeof(Pair) != 0;
  }

  KERNELS_DEVICE void load(const T* from, bool odd) {
    const auto* first = reinterpret_cast<const Pair*>(from - (odd ? 1 : 0));
    KERNELS_UNROLL
    for (int i = 0; i < pair_count; ++i) pairs_[i] = first[i];
  }

  /// Zeros, unless it was loaded.
  KERNELS_DEVICE Vec8<T> shifted(bool odd) const {
    const auto word = [&](int i) {
      return pairs_[i / Pair::word_count].words[i % Pair::word_count];
    };
    Vec8<T> vec;
    KERNELS_UNROLL
    for (int i = 0; i < 4 * Vec8<T>::pack_count; ++i) {
      const uint32_t own = word(i);
      const uint32_t next = word(i + 1);
      if constexpr (SmallFloat<T>) {
        vec.packs[0].words[i] =
            static_cast<uint32_t>((std::uint64_t{next} << 32 | own) >> (odd ? 16 : 0));
      } else {
        vec.packs[i / 4].words[i % 4] = odd ? next : own;
      }
    }
    return vec;
  }

 private:
  /// The first-level cache has the bandwidth for these, and AMD's GPUs load four at once. Wider
  /// words take more registers and selections: with 8 bytes of bf16, an H100 was 10% slower.
  using Pair = Pack<T, 2>;
  static constexpr int pair_count = vec_size / 2 + 1;

  Pair pairs_[pair_count] = {};
};

}  // namespace kernels::detail
