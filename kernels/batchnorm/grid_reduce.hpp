// How the blocks of a team come by their slice's totals, without ending the kernel.
//
// Each member posts its partials on a cleared board. Every 64-bit word is its own flag, so there is
// no fence and no counter. In a small team every member merges all partials. In a large one a few
// merge a group of channels each, and post the totals.
//
// Nothing promises that a team's blocks run at the same time. So a block looks for a post only so
// often, and then computes it itself, in the owner's order and so with the same bits.
//
// That holds in place too. A member overwrites its input only after all partials are posted, and a
// helper's post never replaces a word. So what a helper makes of overwritten input is dropped.
#pragma once

#include "kernels/batchnorm/channel_reduce.hpp"

#include <bit>
#include <cstdint>

namespace kernels::detail::batchnorm {

/// Two NaNs. A partial that begins with this very NaN is posted with another.
inline constexpr std::uint64_t not_ready = ~std::uint64_t{0};
KERNELS_DEVICE bool is_not_ready(std::uint64_t word) {
  return static_cast<uint32_t>(word) == static_cast<uint32_t>(not_ready);
}

inline constexpr int none = -1;

template <class Partial>
class GridReduce {
 public:
  /// A merge at the seats' leaders, which counts only if nothing was missing.
  struct MergeResult {
    Partial merged;
    int straggler;
  };

  KERNELS_DEVICE GridReduce(const LaunchConfig& config, const BlockIndex& block)
      : config_(config),
        partials_(config.partials),
        block_(block),
        spins_left_(config.partials.max_spins) {}

  // Ranks number a team's blocks.

  KERNELS_DEVICE int id_of(const BlockIndex& block) const {
    return (is_coalesced() ? block.tile * config_.splits.count.divisor() : 0) + block.split;
  }

  KERNELS_DEVICE BlockIndex block_at(int id) const {
    const auto [tile, split] = config_.splits.count.divide(id);
    return {is_coalesced() ? tile : block_.tile, split};
  }

  KERNELS_DEVICE ChannelGroup group_in_chunk(int chunk) const {
    const int within = thread_index() >> partials_.group_size_log2;
    const int column = chunk * partials_.chunk_channels + within;
    const int64_t index = int64_t{split_group()} * partials_.channels + column;
    const bool valid = within < partials_.chunk_channels && column < partials_.channels &&
                       index < config_.tiling.channels;
    return {column, column, index, 0, valid, 1 << partials_.group_size_log2};
  }

  KERNELS_DEVICE void publish_partial(const BlockIndex& folded_block, const ChannelGroup& group,
                                      const Partial& partial) const {
    publish(folded_block.split * config_.tiling.coalesced_samples + group.sample, group, partial,
            id_of(folded_block) != id_of(block_));
  }

  KERNELS_DEVICE void publish_total(const ChannelGroup& group, const Partial& total) const {
    publish(partials_.rows, group, total, false);
  }

  /// What is missing is a rank.
  KERNELS_DEVICE MergeResult merge_partials(const ChannelGroup& group) {
    begin_straggler_vote();
    const Partial total = group_reduce<Partial>(
        group, partials_.rows, [&](int first, int stride, Partial(&loaded)[merge_loads]) {
          const int row = poll(group, first, stride, partials_.rows, loaded);
          if (row == none) return;

          const Tiling& tiling = config_.tiling;
          const int sample = row % tiling.coalesced_samples;
          const int tile =
              tiling.tile_channels.divide(sample * partials_.channels + group.column).quotient;
          propose_straggler(id_of({tile, row / tiling.coalesced_samples}));
        });
    return {total, pick_straggler()};
  }

  /// What is missing is a group.
  KERNELS_DEVICE MergeResult read_totals(const ChannelGroup& group) {
    begin_straggler_vote();
    Partial total[1] = {};
    if (group.is_owner() && poll(group, partials_.rows, 0, partials_.rows + 1, total) != none) {
      propose_straggler(group.column / partials_.chunk_channels);
    }
    return {total[0], pick_straggler()};
  }

 private:
  static constexpr int word_count = sizeof(Partial) / sizeof(not_ready);
  static constexpr unsigned no_key = ~0U;

  struct Words {
    std::uint64_t at[word_count];
  };

  KERNELS_DEVICE bool is_coalesced() const { return config_.tiling.coalesced_samples > 1; }
  KERNELS_DEVICE int split_group() const { return is_coalesced() ? 0 : block_.tile; }

  KERNELS_DEVICE std::uint64_t* row_at(int row, const ChannelGroup& group) const {
    return partials_.words +
           ((split_group() * (partials_.rows + 1) + row) * word_count * partials_.channels +
            group.column);
  }

  KERNELS_DEVICE void publish(int row, const ChannelGroup& group, const Partial& partial,
                              bool is_fallback) const {
    if (!group.is_owner()) return;
    const auto words = std::bit_cast<Words>(partial);
    std::uint64_t* at = row_at(row, group);
    KERNELS_UNROLL
    for (int w = 0; w < word_count; ++w, at += partials_.channels) {
      const std::uint64_t word = words.at[w] - (is_not_ready(words.at[w]) ? 1 : 0);
      if (is_fallback) {
        platform::atomic_cas(at, not_ready, word);
      } else {
        platform::store_relaxed(at, word);
      }
    }
  }

  /// Reads the rows `apart` from `first` on, as far as `end`. Gives one that never came.
  template <int Count>
  KERNELS_DEVICE int poll(const ChannelGroup& group, int first, int stride, int end,
                          Partial (&loaded)[Count]) {
    const std::uint64_t* start = row_at(first, group);
    const int word_stride = partials_.channels;
    for (;; platform::backoff()) {
      Words words[Count] = {};
      KERNELS_UNROLL
      for (int i = 0; i < Count; ++i) {
        if (first + i * stride >= end) continue;
        KERNELS_UNROLL
        for (int w = 0; w < word_count; ++w)
          words[i].at[w] =
              platform::load_relaxed(start + (i * stride * word_count + w) * word_stride);
      }
      int straggler = none;
      KERNELS_UNROLL
      for (int i = 0; i < Count; ++i) {
        loaded[i] = std::bit_cast<Partial>(words[i]);
        if (is_not_ready(words[i].at[0]) || is_not_ready(words[i].at[word_count - 1]))
          straggler = first + i * stride;
      }
      if (straggler == none || spins_left_ == 0) return straggler;
      --spins_left_;
    }
  }

  // The threads agree on one of those who are missing: the least lot wins. Each member has lots of
  // its own, so that helpers take different work.

  static KERNELS_DEVICE unsigned* min_key() { return shared_array<unsigned, 1>(); }

  static KERNELS_DEVICE void begin_straggler_vote() {
    __syncthreads();
    if (thread_index() == 0) *min_key() = no_key;
    __syncthreads();
  }

  KERNELS_DEVICE void propose_straggler(int straggler) const {
    const auto mine = static_cast<unsigned>(straggler);
    const unsigned mixed =
        (mine * 0x9E3779B1U ^ static_cast<unsigned>(id_of(block_)) * 0x85EBCA6BU) * 0xC2B2AE35U;
    atomicMin(min_key(), mixed / 2 / max_splits * max_splits + mine);
  }

  KERNELS_DEVICE int pick_straggler() {
    __syncthreads();
    if (*min_key() == no_key) return none;
    spins_left_ = 0;
    return static_cast<int>(*min_key() % max_splits);
  }

  const LaunchConfig& config_;
  const PartialsBuffer& partials_;
  BlockIndex block_;
  int spins_left_;
};

template <class Partial>
struct TileTotal {
  /// At the seats' leaders.
  Partial total;
  /// False where a later kernel merges.
  bool known;
  /// Whether the ring still holds the block's own share.
  bool cached;
};

/// `fold(member, seat)` gives a share's partials to its seats' leaders.
template <class Partial, bool CanWait, class Fold>
KERNELS_DEVICE TileTotal<Partial> fold_tile(const LaunchConfig& config, const BlockIndex& block,
                                            const Fold& fold) {
  GridReduce<Partial> grid_reduce(config, block);
  const int id = grid_reduce.id_of(block);
  const bool one_level =
      config.partials.chunks.divisor() == 1 && config.tiling.coalesced_samples == 1;
  // What the block must still do: fold a rank's share, and then merge a group.
  int to_fold = id;
  int chunk = one_level ? 0 : (id < config.partials.chunks.divisor() ? id : none);
  bool cached = true;
  for (;;) {
    if (!CanWait || to_fold != none) {
      const BlockIndex folded_block = grid_reduce.block_at(to_fold);
      const ChannelGroup group = channel_group_in(config.tiling, folded_block.tile);
      const Partial partial = fold(folded_block, group);
      if (config.is_unsplit()) return {partial, true, true};
      // Only the board depends on the kernel that clears it, which has followed all earlier work.
      if (config.partials.single_pass) platform::grid_dependency_wait();
      grid_reduce.publish_partial(folded_block, group, partial);
      if (!CanWait || !config.partials.single_pass) return {partial, false, true};
      cached = to_fold == id;
    }
    if (chunk != none) {
      const ChannelGroup merger = grid_reduce.group_in_chunk(chunk);
      const auto [total, straggler] = grid_reduce.merge_partials(merger);
      to_fold = straggler;
      if (straggler != none) continue;
      if (one_level) return {total, true, cached};
      grid_reduce.publish_total(merger, total);
    }
    const auto [total, straggler] =
        grid_reduce.read_totals(channel_group_in(config.tiling, block.tile));
    if (straggler == none) return {total, true, cached};
    to_fold = none;
    chunk = straggler;
  }
}

/// One thread in the grid for each channel.
KERNELS_DEVICE bool writes_channel_outputs(const BlockIndex& block, const ChannelGroup& group) {
  return block.split == 0 && group.sample == 0 && group.is_owner();
}

}  // namespace kernels::detail::batchnorm
