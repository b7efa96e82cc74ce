// Partials that blocks of one kernel hand to each other. Each 64-bit word holds 32 bits of a
// partial and a ready flag, as in NCCL's low-latency protocol, so there is no fence and no counter.
#pragma once

#include "kernels/common/sums.hpp"

#include <bit>
#include <cstdint>
#include <functional>

namespace kernels::detail::reduce {

template <class Partial>
class FlaggedPartials {
 public:
  static constexpr int word_count = sizeof(Partial) / 4;

  /// Begins at the workspace's `first` partial.
  KERNELS_DEVICE FlaggedPartials(void* workspace, int first)
      : words_(static_cast<std::uint64_t*>(workspace) + first * word_count) {}

  KERNELS_DEVICE void clear(int offset) const {
    KERNELS_UNROLL
    for (int w = 0; w < word_count; ++w) platform::store_relaxed(word_at(offset, w), 0);
  }

  KERNELS_DEVICE void publish(int offset, const Partial& partial) const {
    const auto pieces = std::bit_cast<Pieces>(partial);
    KERNELS_UNROLL
    for (int w = 0; w < word_count; ++w)
      platform::store_relaxed(word_at(offset, w), ready | pieces.at[w]);
  }

  struct Words {
    std::uint64_t at[word_count];

    KERNELS_DEVICE bool are_ready() const {
      return (tree_reduce<word_count>([&](int w) { return at[w]; }, std::bit_and()) & ready) != 0;
    }

    KERNELS_DEVICE Partial partial() const {
      Pieces pieces;
      KERNELS_UNROLL
      for (int w = 0; w < word_count; ++w) pieces.at[w] = static_cast<uint32_t>(at[w]);
      return std::bit_cast<Partial>(pieces);
    }
  };

  KERNELS_DEVICE Words load(int offset) const {
    Words words;
    KERNELS_UNROLL
    for (int w = 0; w < word_count; ++w) words.at[w] = platform::load_relaxed(word_at(offset, w));
    return words;
  }

 private:
  static constexpr std::uint64_t ready = std::uint64_t{1} << 32;
  struct Pieces {
    uint32_t at[word_count];
  };

  KERNELS_DEVICE std::uint64_t* word_at(int offset, int word) const {
    return words_ + offset * word_count + word;
  }

  std::uint64_t* words_;
};

}  // namespace kernels::detail::reduce
