// Wide loads for a vector that starts on any element. They fetch the aligned words around it, which
// are then shifted in registers. The two steps are apart so that many loads can be in flight.
#pragma once

#include "kernels/formats/vec8.hpp"

#include <cstdint>

namespace kernels::detail {

/// Whether the words around the vectors at the offsets `first` to `last` lie within a tensor that
/// spans so many elements.
KERNELS_DEVICE bool can_load_around(int64_t first, int64_t last, int64_t span) {
  return first >= vec_size && last + int64_t{2} * vec_size <= span;
}

template <class T>
class UnalignedVec8 {
 public:
  /// The bytes from the last word boundary to a vector.
  static KERNELS_DEVICE int lead_bytes(const T* from) {
    return static_cast<int>(reinterpret_cast<std::uintptr_t>(from) % sizeof(Word));
  }

  KERNELS_DEVICE void load(const T* from, int lead) {
    const auto* first =
        reinterpret_cast<const Word*>(reinterpret_cast<const char*>(from) - lead);
    KERNELS_UNROLL
    for (int i = 0; i < word_count; ++i) words_[i] = first[i];
  }

  /// The vector's first `count` elements, and then zeros.
  KERNELS_DEVICE Vec8<T> shifted(int lead, int count) const {
    const auto half = [&](int i) {
      const uint32_t own = words_[i / 2].words[i % 2];
      const uint32_t next = words_[(i + 1) / 2].words[(i + 1) % 2];
      return lead >= 4 ? next : own;
    };
    const int bits = sizeof(T) < 4 ? lead % 4 * 8 : 0;
    Vec8<T> vec;
    KERNELS_UNROLL
    for (int i = 0; i < 4 * Vec8<T>::pack_count; ++i) {
      vec.packs[i / 4].words[i % 4] =
          static_cast<uint32_t>((std::uint64_t{half(i + 1)} << 32 | half(i)) >> bits);
    }
    vec.truncate(count);
    return vec;
  }

 private:
  /// Words of 16 bytes would take a third more registers, and twice the selections.
  using Word = Pack<uint32_t, 2>;
  static constexpr int word_count = sizeof(Vec8<T>) / sizeof(Word) + 1;

  Word words_[word_count] = {};
};

}  // namespace kernels::detail
