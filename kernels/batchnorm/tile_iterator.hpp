// Which packs of a tile a thread takes, and which of their elements count. tiling.hpp draws the
// mapping.
#pragma once

#include "kernels/batchnorm/launch.hpp"
#include "kernels/common/block_reduce.hpp"
#include "kernels/common/pack.hpp"

#include <algorithm>

namespace kernels::detail::batchnorm {

/// A block's tile, and which of that tile's splits it takes.
struct BlockIndex {
  int tile;
  int split;
};

KERNELS_DEVICE BlockIndex block_index_of(const LaunchConfig& config, int block) {
  if (config.splits.backwards) block = static_cast<int>(config.blocks()) - 1 - block;
  if (config.splits.splits_adjacent) {
    const auto [tile, split] = config.splits.count.divide(block);
    return {tile, split};
  }
  const auto [split, tile] = config.tiling.tiles.divide(block);
  return {tile, split};
}

/// Which of a pack's elements belong to the tile.
struct Mask {
  unsigned bits;

  KERNELS_DEVICE bool has(int j) const { return (bits >> j & 1) != 0; }
};

/// The row and the column of a pack's first element.
struct Coordinate {
  int64_t row;
  int64_t column;
};

/// All that a thread needs to find its packs in one tensor.
struct StridedPointer {
  void* base;
  int64_t byte_stride;
};

/// One thread's view of its block's part of a tile. Steps are numbered from 0 within the block.
/// `Channels` is the accumulators per thread: 1 for tiles of one channel, and otherwise the
/// elements in a pack.
template <class T, int Channels, Specialization Which>
class TileIterator {
 public:
  using Element = T;
  static constexpr int width = pack_width(sizeof(T));
  static constexpr int channels = Channels;
  /// The elements of a pack that go to each accumulator. Either this or `channels` is 1, so the
  /// i-th element of accumulator c is the pack's element c + i.
  static constexpr int elements_per_channel = width / Channels;
  static constexpr Specialization specialization = Which;

  KERNELS_DEVICE TileIterator(const LaunchConfig& config, const BlockIndex& block)
      : tiling_(config.tiling), begin_(static_cast<unsigned>(block.tile) * tiling_.tile_columns) {
    const Splits& splits = config.splits;
    steps_ = splits.steps + (block.split < splits.longer_splits ? 1 : 0);
    const int first_step = splits.interleaved ? block.split
                                              : block.split * splits.steps +
                                                    std::min(block.split, splits.longer_splits);
    const int step_interval = splits.interleaved ? splits.count.divisor() : 1;
    const bool ends_tile = first_step + (steps_ - 1) * step_interval == splits.last_step;
    thread_steps_ = steps_ - (ends_tile && thread_index() >= splits.last_step_threads ? 1 : 0);
    if constexpr (Channels == 1) {
      first_ = first_step * block_threads + thread_index();
      step_stride_ = step_interval * block_threads;
    } else {
      const auto [row, pack] = tiling_.packs_per_row.divide(thread_index());
      first_ = int64_t{first_step} * tiling_.rows_per_step + row;
      step_stride_ = step_interval * tiling_.rows_per_step;
      row_in_step_ = row;
      column_in_tile_ = pack * width - head_of(row);
      thread_mask_ = mask_of(-column_in_tile_, at_most(tiling_.row_length - begin_,
                                                       static_cast<int>(tiling_.tile_columns)) -
                                                   column_in_tile_);
      if (thread_index() >= tiling_.active_threads || thread_mask_ == 0) thread_steps_ = 0;
    }
    loadable_steps_ = thread_steps_;
    if (unaligned() && thread_steps_ > 0) {
      const Coordinate last = coordinate(thread_steps_ - 1);
      tail_mask_ = mask_of(
          0, at_most(tiling_.elements - (last.row * tiling_.row_length + last.column), width));
      if (tail_mask_ != whole) --loadable_steps_;
    }
  }

  KERNELS_DEVICE const Tiling& tiling() const { return tiling_; }
  KERNELS_DEVICE bool unaligned() const {
    return !has_whole_packs(specialization) &&
           (specialization == Specialization::relu_unaligned || tiling_.unaligned);
  }
  KERNELS_DEVICE int steps() const { return steps_; }
  KERNELS_DEVICE int fragments() const {
    return static_cast<int>(static_cast<unsigned>(steps_ + loads_per_thread - 1) /
                            loads_per_thread);
  }
  /// The steps in which this thread has a pack. They are the block's first ones.
  KERNELS_DEVICE int thread_steps() const { return thread_steps_; }
  /// The steps whose packs a vector load may read: one fewer, if the last pack reaches past the
  /// tensor's end.
  KERNELS_DEVICE int loadable_steps() const { return loadable_steps_; }

  /// Whether a pack needs no mask. It is never true of a pack with foreign elements, and is true of
  /// nearly all others.
  KERNELS_DEVICE bool is_whole(int step) const {
    if constexpr (has_whole_packs(specialization)) {
      return true;
    } else if constexpr (Channels == 1) {
      const int pack =
          tiling_.packs_per_row.divide(pack_at(step)).remainder - tiling_.first_whole_pack;
      return static_cast<unsigned>(pack) < static_cast<unsigned>(tiling_.whole_packs) &&
             step < loadable_steps_;
    } else {
      return step < (thread_mask_ == whole ? loadable_steps_ : 0);
    }
  }

  /// Whether a fold must mask the pack. With one accumulator for each element, those of
  /// neighbouring tiles are accumulated but never merged, so only the tensor's last pack needs a
  /// mask.
  KERNELS_DEVICE bool needs_mask(int step) const {
    return unaligned() && (Channels == 1 ? !is_whole(step) : step >= loadable_steps_);
  }

  KERNELS_DEVICE Mask mask(int step) const {
    unsigned bits = thread_mask_;
    if constexpr (Channels == 1) {
      const auto [row, pack] = tiling_.packs_per_row.divide(pack_at(step));
      const int64_t column_in_tile = int64_t{pack} * width - head_of(row);
      bits = mask_of(pack == 0 ? head_of(row) : 0,
                     at_most(tiling_.tile_columns - column_in_tile, width));
    }
    return {step < loadable_steps_ ? bits : bits & tail_mask_};
  }

  KERNELS_DEVICE Coordinate coordinate(int step) const {
    if constexpr (Channels == 1) {
      const auto [row, pack] = tiling_.packs_per_row.divide(pack_at(step));
      return {row, begin_ + int64_t{pack} * width - head_of(row)};
    } else {
      return {first_ + int64_t{step} * step_stride_, begin_ + column_in_tile_};
    }
  }

  // The next two functions are the fast addressing, for a tensor that is accessed by packs.

  KERNELS_DEVICE StridedPointer pointer_into(const TensorRef& tensor) const {
    T* base = static_cast<T*>(tensor.base);
    return {Channels == 1 ? base : base + (first_ * tensor.pitch + begin_ + column_in_tile_),
            tensor.byte_stride};
  }

  KERNELS_DEVICE T* pack_address(const StridedPointer& pointer, int step) const {
    int64_t bytes = static_cast<unsigned>(step) * pointer.byte_stride;
    if constexpr (Channels == 1) {
      const auto pack = static_cast<unsigned>(pack_at(step));
      const auto row = static_cast<unsigned>(tiling_.packs_per_row.divide(pack_at(step)).quotient);
      bytes = (begin_ * int64_t{sizeof(T)} + int64_t{pack} * 16 + row * pointer.byte_stride) & -16;
    }
    return reinterpret_cast<T*>(static_cast<char*>(pointer.base) + bytes);
  }

  // The next two functions are for tiles of several channels.

  /// Calls `take(j, channel)` for each element j of the thread's packs, with its channel within the
  /// tile. An element outside the tile gets an arbitrary valid channel.
  template <class Take>
  KERNELS_DEVICE void for_each_channel(const Take& take) const {
    if (tiling_.tile_columns == tiling_.tile_channels.divisor() && !unaligned()) [[likely]] {
      KERNELS_UNROLL
      for (int j = 0; j < width; ++j) take(j, (column_in_tile_ & -width) | j);
    } else {
      KERNELS_UNROLL
      for (int j = 0; j < width; ++j) {
        const int planes = tiling_.short_plane.divide(std::max(column_in_tile_ + j, 0)).quotient;
        take(j, tiling_.tile_channels.divide(planes).remainder);
      }
    }
  }

  /// Calls `take(j, position)` for each element j that belongs to the tile. The position is the
  /// element's flat index within a step, which is seen as [samples, tile channels, plane].
  template <class Take>
  KERNELS_DEVICE void for_each_position(const Take& take) const {
    if (thread_index() >= tiling_.active_threads || thread_mask_ == 0) return;
    const int first = row_in_step_ * static_cast<int>(tiling_.tile_columns) + column_in_tile_;
    KERNELS_UNROLL
    for (int j = 0; j < width; ++j) {
      if constexpr (has_whole_packs(specialization)) {
        take(j, (first & -width) | j);
      } else if (Mask{thread_mask_}.has(j)) {
        take(j, first + j);
      }
    }
  }

 private:
  static constexpr unsigned whole = (1U << width) - 1;

  /// The mask of the elements from `first` up to `end`. Either can be outside the pack.
  static KERNELS_DEVICE unsigned mask_of(int first, int end) {
    return whole >> (width - std::clamp(end, 0, int{width})) & whole << std::max(first, 0);
  }

  KERNELS_DEVICE int pack_at(int step) const {
    return static_cast<int>(first_) + step * step_stride_;
  }

  /// How many elements of a row's first pack come before the tile.
  KERNELS_DEVICE int head_of(int row) const {
    if constexpr (has_whole_packs(specialization)) return 0;
    const unsigned start = static_cast<unsigned>(row) * static_cast<unsigned>(tiling_.row_length) +
                           static_cast<unsigned>(begin_);
    return static_cast<int>(start % width);
  }

  const Tiling& tiling_;
  /// The tile's first column.
  int64_t begin_;
  int steps_;
  int thread_steps_;
  int loadable_steps_;
  /// The thread's first row, and the rows from one of its steps to the next. In a tile of one
  /// channel, both count packs instead.
  int64_t first_;
  int step_stride_;
  /// The elements of the thread's last pack that lie within the tensor.
  unsigned tail_mask_ = whole;
  /// In a tile of several channels: the thread's row within a step, its first column within the
  /// tile, and the mask of each of its packs.
  int row_in_step_ = 0;
  int column_in_tile_ = 0;
  unsigned thread_mask_ = whole;
};

}  // namespace kernels::detail::batchnorm
