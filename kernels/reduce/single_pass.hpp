// A split reduction in one launch. The blocks that merge the partials lead the grid, and poll for
// them while the other blocks compute them.
//
// A partial is published in 64-bit words, each with 32 of its bits and a ready flag, as in NCCL's
// low-latency protocol. So there is no fence and no counter. The workspace may hold anything, so a
// merging thread first clears the words that it will poll. A flag that it then sees is this call's.
//
// A partial can fail to come: its block may not be resident, or may have been so quick that the
// clearing erased it. So a thread polls only `max_spins` times. Then its block falls back, and
// computes the straggler's partials itself, with the same bits. No block can wait forever.
#pragma once

#include "kernels/reduce/merge.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace kernels::detail::reduce {

template <class Partial>
class FlaggedPartials {
 public:
  static constexpr int word_count = sizeof(Partial) / 4;

  KERNELS_DEVICE explicit FlaggedPartials(const Partials& partials)
      : words_(static_cast<std::uint64_t*>(partials.data)) {}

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

  /// Returns whether the partial is ready.
  KERNELS_DEVICE bool load(int offset, Partial& partial) const {
    Pieces pieces;
    std::uint64_t flags = ready;
    KERNELS_UNROLL
    for (int w = 0; w < word_count; ++w) {
      const std::uint64_t word = platform::load_relaxed(word_at(offset, w));
      pieces.at[w] = static_cast<uint32_t>(word);
      flags &= word;
    }
    partial = std::bit_cast<Partial>(pieces);
    return flags != 0;
  }

 private:
  static constexpr std::uint64_t ready = std::uint64_t{1} << 32;
  struct Pieces {
    uint32_t at[word_count];
  };

  KERNELS_DEVICE std::uint64_t* word_at(int offset, int word) const {
    return words_ + (offset * word_count + word);
  }

  std::uint64_t* words_;
};

inline constexpr unsigned no_straggler = ~0U;

/// Polls the partials of a merging block. If all are ready, it writes the block's outputs and
/// returns `no_straggler`. Otherwise it returns the offset of one that is not. The whole block must
/// call it, and calls it again in the fallback.
template <class Fold>
KERNELS_DEVICE unsigned poll_and_merge(const Params& params, int block, bool is_fallback) {
  using Partial = typename Fold::Partial;
  constexpr int batch = merge_loads / FlaggedPartials<Partial>::word_count;
  const Fold fold(params.options);
  const SplitMerge<Fold> merge(params, block);
  const FlaggedPartials<Partial> flagged(params.partials);

  platform::grid_dependency_wait();
  if (!is_fallback) merge.for_each_offset([&](int offset) { flagged.clear(offset); });
  unsigned* vote = shared_array<unsigned, 1>();
  if (thread_index() == 0) *vote = no_straggler;
  __syncthreads();

  int spins_left = is_fallback ? 0 : params.partials.max_spins;
  const Partial merged = merge.template merge_own<batch>(
      [&](const int(&offsets)[batch], Partial(&partials)[batch]) KERNELS_INLINE_LAMBDA {
        for (;; --spins_left) {
          unsigned late = no_straggler;
          KERNELS_UNROLL
          for (int i = 0; i < batch; ++i)
            late = flagged.load(offsets[i], partials[i]) ? late : offsets[i];
          if (late == no_straggler) return;
          if (spins_left == 0) return static_cast<void>(atomicMin(vote, late));
        }
      });
  __syncthreads();
  const unsigned straggler = *vote;
  if (straggler == no_straggler) {
    merge.finish(fold, merged);
  } else {
    // All threads must have read the vote before the next call resets it.
    __syncthreads();
  }
  return straggler;
}

}  // namespace kernels::detail::reduce
