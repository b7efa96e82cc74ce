// Wide stores for codes that start on any byte.
//
// A run of adjacent lanes holds consecutive vectors of a row. Each lane stores the aligned words
// that start among its own bytes, and completes them with the next lane's. Only the run's two ends
// go byte by byte:
//
//   lanes    | 0 0 0 0 0 0 0 0 | 1 1 1 1 1 1 1 1 | 2 2 2 2 2 2 2 2 |
//   stores     b b b [ lane 0's word ] [ lane 1's word ] b b b b b
#pragma once

#include "kernels/formats/codes.hpp"

#include <algorithm>
#include <cstdint>
#include <type_traits>

namespace kernels::detail {

template <class Element>
class UnalignedCodes {
 public:
  /// It serves every address that is misaligned as this one is.
  KERNELS_DEVICE explicit UnalignedCodes(const uint8_t* to)
      : head_(static_cast<int>(-reinterpret_cast<std::uintptr_t>(to) % word_bytes)) {}

  /// What a lane stores: a bit for each single byte, and then one for each word. `rest` counts the
  /// elements from its vector to the row's end.
  KERNELS_DEVICE uint32_t stores_for(int rest, bool starts_run, bool ends_run) const {
    const int bytes = Codes<Element>::bytes_for(at_most(rest, (ends_run ? 1 : 2) * vec_size));
    uint32_t stores = (1U << at_most(bytes, own_bytes)) - 1;
    if (!starts_run && bytes >= head_) stores &= ~0U << head_;
    KERNELS_UNROLL
    for (int k = 0; k < words; ++k) {
      const int start = head_ + k * word_bytes;
      if (start < own_bytes && start + word_bytes <= bytes)
        stores = (stores & ~(((1U << word_bytes) - 1) << start & own_mask)) | 1U << (own_bytes + k);
    }
    return stores;
  }

  /// `next` is the next lane's codes.
  KERNELS_DEVICE void store(uint8_t* to, uint64_t codes, uint64_t next, uint32_t stores) const {
    KERNELS_UNROLL
    for (int k = 0; k < words; ++k) {
      const int start = head_ + k * word_bytes;
      if ((stores >> (own_bytes + k) & 1) == 0) continue;
      // One shift of 64 places would be undefined.
      *reinterpret_cast<Word*>(to + start) =
          static_cast<Word>(codes >> 8 * start | next << 8 << 8 * (own_bytes - start - 1));
    }
    if ((stores & own_mask) == 0) return;
    KERNELS_UNROLL
    for (int i = 0; i < own_bytes; ++i) {
      if ((stores >> i & 1) != 0) to[i] = static_cast<uint8_t>(codes >> 8 * i);
    }
  }

 private:
  static constexpr int own_bytes = Element::bits;
  static constexpr uint32_t own_mask = (1U << own_bytes) - 1;
  using Word = std::conditional_t<own_bytes == 8, uint64_t, uint32_t>;
  static constexpr int word_bytes = sizeof(Word);
  static constexpr int words = ceil_div(own_bytes, word_bytes);

  /// The bytes before the first word boundary.
  int head_;
};

}  // namespace kernels::detail
