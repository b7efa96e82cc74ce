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
      : words_(static_cast<std::uint64_t*>(workspace) + int64_t{first} * word_count) {}

  struct Pieces {
    uint32_t at[word_count];
  };

  /// A partial as it is stored. Words of 0 are not ready.
  struct Words {
    Pieces pieces;
    uint32_t flags[word_count];

    static KERNELS_DEVICE Words of(const Partial& partial) {
      Words words{std::bit_cast<Pieces>(partial), {}};
      KERNELS_UNROLL
      for (int w = 0; w < word_count; ++w) words.flags[w] = 1;
      return words;
    }

    /// 1 if the partial is ready, and otherwise 0.
    KERNELS_DEVICE uint32_t flag() const {
      return tree_reduce<word_count>([&](int w) { return flags[w]; }, std::bit_and());
    }

    KERNELS_DEVICE Partial partial() const { return std::bit_cast<Partial>(pieces); }
  };

  KERNELS_DEVICE void store(int offset, const Words& words) const {
    KERNELS_UNROLL
    for (int w = 0; w < word_count; ++w)
      platform::store_relaxed(word_at(offset, w),
                              std::uint64_t{words.flags[w]} << 32 | words.pieces.at[w]);
  }

  KERNELS_DEVICE Words load(int offset) const {
    Words words;
    KERNELS_UNROLL
    for (int w = 0; w < word_count; ++w) {
      const std::uint64_t word = platform::load_relaxed(word_at(offset, w));
      words.pieces.at[w] = static_cast<uint32_t>(word);
      words.flags[w] = static_cast<uint32_t>(word >> 32);
    }
    return words;
  }

 private:
  KERNELS_DEVICE std::uint64_t* word_at(int offset, int word) const {
    return words_ + int64_t{offset} * word_count + word;
  }

  std::uint64_t* words_;
};

}  // namespace kernels::detail::reduce
