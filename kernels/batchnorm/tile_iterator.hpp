// One block's share of a slice, as each of its lanes sees it.
#pragma once

#include "kernels/batchnorm/launch.hpp"
#include "kernels/common/block_reduce.hpp"
#include "kernels/common/pack.hpp"

#include <algorithm>

namespace kernels::detail::batchnorm {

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

/// Which of a pack's elements belong to the slice.
struct Mask {
  unsigned bits;

  KERNELS_DEVICE bool has(int j) const { return (bits >> j & 1) != 0; }
};

/// Where a pack begins.
struct Coordinate {
  int64_t row;
  int64_t column;
};

/// All that a lane needs to find its packs in one tensor.
struct StridedPointer {
  void* base;
  int64_t byte_stride;
};

/// `Channels` is 1 for slices of one channel, else the elements in a pack.
template <class T, int Channels, Specialization Which>
class TileIterator {
 public:
  using Element = T;
  static constexpr int width = pack_width(sizeof(T));
  static constexpr int channels = Channels;
  /// The elements of one channel in a pack.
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
    return is_fast_path(specialization) ? specialization == Specialization::relu_unaligned
                                        : tiling_.unaligned;
  }
  KERNELS_DEVICE int steps() const { return steps_; }
  KERNELS_DEVICE int fragments() const {
    return static_cast<int>(static_cast<unsigned>(steps_ + loads_per_thread - 1) /
                            loads_per_thread);
  }
  /// The steps in which this lane has a pack. They are the block's first ones.
  KERNELS_DEVICE int thread_steps() const { return thread_steps_; }
  /// One fewer, if its last pack reaches past the tensor's end.
  KERNELS_DEVICE int loadable_steps() const { return loadable_steps_; }

  /// True only if all of the pack belongs to the slice, and for nearly all such packs.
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

  /// Whether a fold must leave some of the pack out. A lane that keeps its elements apart folds
  /// those of other slices too, as nothing comes of that.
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

  // The next two are the quick way, for a tensor that is reached by packs.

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

  // The next two are for slices of several channels.

  /// Calls `take(j, channel)` with the slice's channel for each element of the lane's packs. One
  /// that has none gets any.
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

  /// Calls `take(j, position)` for the lane's own elements, with a step seen as [samples, slice
  /// channels, plane].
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

  /// The elements from `first` up to `end`. Either can be outside the pack.
  static KERNELS_DEVICE unsigned mask_of(int first, int end) {
    return whole >> (width - std::clamp(end, 0, int{width})) & whole << std::max(first, 0);
  }

  KERNELS_DEVICE int pack_at(int step) const {
    return static_cast<int>(first_) + step * step_stride_;
  }

  /// The elements of a run's first pack that come before it.
  KERNELS_DEVICE int head_of(int row) const {
    if constexpr (has_whole_packs(specialization)) return 0;
    const unsigned start = static_cast<unsigned>(row) * static_cast<unsigned>(tiling_.row_length) +
                           static_cast<unsigned>(begin_);
    return static_cast<int>(start % width);
  }

  const Tiling& tiling_;
  /// The slice's first column.
  int64_t begin_;
  int steps_;
  int thread_steps_;
  int loadable_steps_;
  /// The lane's first row and the rows between its steps. With one channel they count packs.
  int64_t first_;
  int step_stride_;
  /// What there is of the lane's last pack.
  unsigned tail_mask_ = whole;
  /// With several channels: the lane's row within a step, its first column within the slice, and
  /// its part of each pack.
  int row_in_step_ = 0;
  int column_in_tile_ = 0;
  unsigned thread_mask_ = whole;
};

}  // namespace kernels::detail::batchnorm
