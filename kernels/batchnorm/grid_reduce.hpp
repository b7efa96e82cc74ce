// How the blocks of a split group merge their partials within one kernel.
//
// Each block publishes its partials in a buffer whose words have been marked as not ready. As
// in CUB's ScanTileState, every 64-bit word is its own ready flag, so there is no fence and no
// counter. The merge then has one level or two:
//
//   one level     every block polls all rows of partials, and merges them for itself
//   two levels    block k merges only the k-th chunk of channels, and publishes those totals;
//                 then every block polls the totals of its own channels
//
// Nothing promises that a split group's blocks are resident at the same time. So a thread polls
// only `max_spins` times. Then its block falls back: it picks a straggler, and does that block's
// work itself, in the same order and so with the same bits. No block can wait forever.
//
// The fallback is safe in place too. A block overwrites its input only once it has its channels'
// totals, and so after its own partial is published. A fallback publishes a partial by
// compare-and-swap, which never replaces a ready word, so whatever it computes from overwritten
// input is dropped. Totals take a plain store: they come from published partials alone, so every
// block that writes them writes the same bits.
//
// An earlier kernel marks the words, or in a small call each block marks all of its split group's
// before it reads any. So no block sees what the workspace held before the call. One that starts
// late erases what others have published, and the fallback computes that again. As it then needs
// the input whole, a call in place always takes the earlier kernel.
#pragma once

#include "kernels/batchnorm/channel_reduce.hpp"

#include <bit>
#include <cstdint>

namespace kernels::detail::batchnorm {

/// The sentinel is two NaNs. A word that begins with this very NaN is published with another NaN
/// instead.
inline constexpr std::uint64_t not_ready = ~std::uint64_t{0};
KERNELS_DEVICE bool is_not_ready(std::uint64_t word) {
  return static_cast<uint32_t>(word) == static_cast<uint32_t>(not_ready);
}

/// Stands for no block, row or chunk.
inline constexpr int none = -1;

template <class Partial>
class GridReduce {
 public:
  /// `merged` is valid on each channel's owner, and only if `straggler` is `none`.
  struct MergeResult {
    Partial merged;
    int straggler;
  };

  KERNELS_DEVICE GridReduce(const LaunchConfig& config, const BlockIndex& block)
      : config_(config),
        partials_(config.partials),
        block_(block),
        spins_left_(config.partials.max_spins) {}

  // An id numbers a block within its split group.

  KERNELS_DEVICE int id_of(const BlockIndex& block) const {
    return (is_joined() ? block.tile * config_.splits.count.divisor() : 0) + block.split;
  }

  KERNELS_DEVICE BlockIndex block_at(int id) const {
    const auto [tile, split] = config_.splits.count.divide(id);
    return {is_joined() ? tile : block_.tile, split};
  }

  /// The thread's group while its block merges a chunk of the split group's channels.
  KERNELS_DEVICE ChannelGroup group_in_chunk(int chunk) const {
    const int within = thread_index() >> partials_.group_size_log2;
    const int column = chunk * partials_.chunk_channels + within;
    const int64_t index = int64_t{split_group()} * partials_.channels + column;
    const bool valid = within < partials_.chunk_channels && column < partials_.channels &&
                       index < config_.tiling.channels;
    return {column, column, index, 0, valid, 1 << partials_.group_size_log2};
  }

  /// Marks all of the split group's words as not ready. A barrier must follow.
  KERNELS_DEVICE void clear() const {
    const int count = (partials_.rows + 1) * word_count * partials_.channels;
    KERNELS_NO_UNROLL
    for (int word = thread_index(); word < count; word += block_threads)
      platform::store_relaxed(partials_.words + (split_group() * count + word), not_ready);
  }

  /// Publishes the partial of `folded_block`, which is this block except in the fallback.
  KERNELS_DEVICE void publish_partial(const BlockIndex& folded_block, const ChannelGroup& group,
                                      const Partial& partial) const {
    publish(folded_block.split * config_.tiling.joined_samples + group.sample, group, partial,
            id_of(folded_block) != id_of(block_));
  }

  KERNELS_DEVICE void publish_total(const ChannelGroup& group, const Partial& total) const {
    publish(partials_.rows, group, total, false);
  }

  /// Polls and merges all partials of the groups' channels. The straggler is a block's id.
  KERNELS_DEVICE MergeResult merge_partials(const ChannelGroup& group) {
    begin_straggler_vote();
    const Partial total = group_reduce<Partial>(
        group, partials_.rows, [&](int first, int stride, Partial(&loaded)[merge_loads]) {
          const auto row_of = [&](int i) { return first + i * stride; };
          const int row = poll(group, row_of, partials_.rows, loaded);
          if (row == none) return;

          const Tiling& tiling = config_.tiling;
          const int sample = row % tiling.joined_samples;
          const int tile =
              tiling.tile_channels.divide(sample * partials_.channels + group.partials_column)
                  .quotient;
          propose_straggler(id_of({tile, row / tiling.joined_samples}));
        });
    return {total, pick_straggler()};
  }

  /// Polls some partials of the group's channel, for each thread: the i-th is of `split_of(i)`, if
  /// there is such a split. Returns one that is not ready, or `none`.
  template <class SplitOf, int Count>
  KERNELS_DEVICE int read_partials(const ChannelGroup& group, const SplitOf& split_of,
                                   Partial (&partials)[Count]) {
    begin_straggler_vote();
    const int late = group.valid ? poll(group, split_of, partials_.rows, partials) : none;
    if (late != none) propose_straggler(late);
    return pick_straggler();
  }

  /// Polls the totals of the groups' channels. The straggler is a chunk whose totals are not ready.
  KERNELS_DEVICE MergeResult read_totals(const ChannelGroup& group) {
    begin_straggler_vote();
    Partial total[1] = {};
    const auto last_row = [&](int /*i*/) { return partials_.rows; };
    if (group.is_owner() && poll(group, last_row, partials_.rows + 1, total) != none) {
      propose_straggler(group.partials_column / partials_.chunk_channels);
    }
    return {total[0], pick_straggler()};
  }

 private:
  static constexpr int word_count = sizeof(Partial) / sizeof(not_ready);
  static_assert(word_count <= 2, "poll() checks the first and the last word");
  static constexpr unsigned no_key = ~0U;

  struct Words {
    std::uint64_t at[word_count];
  };

  KERNELS_DEVICE bool is_joined() const { return config_.tiling.joined_samples > 1; }
  KERNELS_DEVICE int split_group() const { return is_joined() ? 0 : block_.tile; }

  KERNELS_DEVICE std::uint64_t* row_at(int row, const ChannelGroup& group) const {
    return partials_.words +
           ((split_group() * (partials_.rows + 1) + row) * word_count * partials_.channels +
            group.partials_column);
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

  /// Polls the rows `row_of(i)` that are below `end`, until all are ready or the spins are used up.
  /// Returns a row that is still not ready, or `none`.
  template <class RowOf, int Count>
  KERNELS_DEVICE int poll(const ChannelGroup& group, const RowOf& row_of, int end,
                          Partial (&loaded)[Count]) {
    const std::uint64_t* start = row_at(row_of(0), group);
    const int word_stride = partials_.channels;
    for (;; platform::backoff()) {
      Words words[Count] = {};
      KERNELS_UNROLL
      for (int i = 0; i < Count; ++i) {
        if (row_of(i) >= end) continue;
        KERNELS_UNROLL
        for (int w = 0; w < word_count; ++w)
          words[i].at[w] = platform::load_relaxed(
              start + ((row_of(i) - row_of(0)) * word_count + w) * word_stride);
      }
      int late_row = none;
      KERNELS_UNROLL
      for (int i = 0; i < Count; ++i) {
        loaded[i] = std::bit_cast<Partial>(words[i]);
        if (is_not_ready(words[i].at[0]) || is_not_ready(words[i].at[word_count - 1]))
          late_row = row_of(i);
      }
      if (late_row == none || spins_left_ == 0) return late_row;
      --spins_left_;
    }
  }

  // The next four functions pick one straggler, which is a block or a chunk, for the whole block.
  // Each thread proposes one, and the choice is an atomicMin over a hash of (straggler, this
  // block), so that different blocks pick different ones. Once a block has fallen back, it no
  // longer spins.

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
  /// The total over the whole tile, which is valid on each channel's owner.
  Partial total;
  /// Whether `total` is known. It is not where a second kernel merges the partials.
  bool known;
  /// Whether the pipeline still holds this block's own input, rather than a straggler's.
  bool cached;
};

/// A folding kernel calls this before it touches memory.
template <class Partial>
KERNELS_DEVICE void begin_fold(const LaunchConfig& config, const BlockIndex& block) {
  if (config.partials.clearing != Clearing::by_kernel) platform::grid_dependency_wait();
  if (config.partials.clearing == Clearing::by_blocks) GridReduce<Partial>(config, block).clear();
}

/// Folds the block's part of its tile, and merges the result with the other splits'. `fold(block,
/// group)` folds any block's part, and gives each channel's owner the partial.
template <class Partial, bool CanWait, class Fold>
KERNELS_DEVICE TileTotal<Partial> fold_tile(const LaunchConfig& config, const BlockIndex& block,
                                            const Fold& fold) {
  GridReduce<Partial> grid_reduce(config, block);
  const int id = grid_reduce.id_of(block);
  const bool one_level = config.partials.chunks.divisor() == 1 && config.tiling.joined_samples == 1;
  // The block's remaining work: the id whose part it must fold, and then the chunk that it must
  // merge. Without a straggler, the loop runs once. For block 0 in two levels, with block 2 late:
  //
  //   to_fold  chunk
  //   0        0        folds and publishes its own part; chunk 0 lacks block 2's partial
  //   2        0        folds and publishes block 2's part; merges chunk 0; chunk 2 has no totals
  //   none     2        merges chunk 2; now all its totals are ready
  int to_fold = id;
  int chunk = one_level ? 0 : (id < config.partials.chunks.divisor() ? id : none);
  bool cached = true;
  for (;;) {
    if (!CanWait || to_fold != none) {
      const BlockIndex folded_block = grid_reduce.block_at(to_fold);
      const ChannelGroup group = channel_group_in(config.tiling, folded_block.tile);
      const Partial partial = fold(folded_block, group);
      if (config.is_unsplit()) return {partial, true, true};
      // Only the partials buffer depends on the kernel that clears it, which has itself waited for
      // all earlier work.
      if (config.partials.single_pass()) platform::grid_dependency_wait();
      grid_reduce.publish_partial(folded_block, group, partial);
      if (!CanWait || !config.partials.single_pass()) return {partial, false, true};
      cached = to_fold == id;
    }
    if (chunk != none) {
      const ChannelGroup merger = grid_reduce.group_in_chunk(chunk);
      const auto [total, late_block] = grid_reduce.merge_partials(merger);
      to_fold = late_block;
      if (late_block != none) continue;
      // With one chunk, `merger` is the same as the tile's own group, so the owners have the
      // totals.

      if (one_level) return {total, true, cached};
      grid_reduce.publish_total(merger, total);
    }
    const auto [total, late_chunk] =
        grid_reduce.read_totals(channel_group_in(config.tiling, block.tile));
    if (late_chunk == none) return {total, true, cached};
    to_fold = none;
    chunk = late_chunk;
  }
}

/// True on exactly one thread of the grid for each channel: the one that writes its statistics or
/// gradients.
KERNELS_DEVICE bool writes_channel_outputs(const BlockIndex& block, const ChannelGroup& group) {
  return block.split == 0 && group.sample == 0 && group.is_owner();
}

}  // namespace kernels::detail::batchnorm
