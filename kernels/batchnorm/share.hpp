// One block's share of a slice, as each of its lanes sees it.
#pragma once

#include "kernels/batchnorm/launch.hpp"
#include "kernels/common/block_reduce.hpp"
#include "kernels/common/pack.hpp"

#include <algorithm>

namespace kernels::detail::batchnorm {

struct Member {
  int slice;
  int index;
};

KERNELS_DEVICE Member member_of(const Sweep& sweep, int block) {
  if (sweep.shares.backwards) block = static_cast<int>(sweep.blocks()) - 1 - block;
  if (sweep.shares.teams_together) {
    const auto [slice, index] = sweep.shares.members.divide(block);
    return {slice, index};
  }
  const auto [index, slice] = sweep.slices.count.divide(block);
  return {slice, index};
}

/// Which of a pack's elements belong to the slice.
struct Mask {
  unsigned bits;

  KERNELS_DEVICE bool has(int j) const { return (bits >> j & 1) != 0; }
};

/// Where a pack begins.
struct Place {
  int64_t row;
  int64_t column;
};

/// All that a lane needs to find its packs in one tensor.
struct Track {
  void* base;
  int64_t leap;
};

/// `Channels` is 1 for slices of one channel, else the elements in a pack.
template <class T, int Channels, Grade KernelGrade>
class Share {
 public:
  using Element = T;
  static constexpr int width = pack_width(sizeof(T));
  static constexpr int channels = Channels;
  /// The elements of one channel in a pack.
  static constexpr int depth = width / Channels;
  static constexpr Grade grade = KernelGrade;

  KERNELS_DEVICE Share(const Sweep& sweep, const Member& member)
      : slices_(sweep.slices), begin_(static_cast<unsigned>(member.slice) * slices_.run) {
    const Shares& shares = sweep.shares;
    steps_ = shares.steps + (member.index < shares.longer ? 1 : 0);
    const int first_step =
        shares.in_turn ? member.index
                       : member.index * shares.steps + std::min(member.index, shares.longer);
    const int steps_apart = shares.in_turn ? shares.members.divisor() : 1;
    const bool ends_slice = first_step + (steps_ - 1) * steps_apart == shares.last_step;
    lane_steps_ = steps_ - (ends_slice && thread_index() >= shares.last_step_lanes ? 1 : 0);
    if constexpr (Channels == 1) {
      first_ = first_step * block_threads + thread_index();
      apart_ = steps_apart * block_threads;
    } else {
      const auto [row, pack] = slices_.packs.divide(thread_index());
      first_ = int64_t{first_step} * slices_.step_rows + row;
      apart_ = steps_apart * slices_.step_rows;
      row_in_step_ = row;
      in_run_ = pack * width - head_of(row);
      lane_mask_ = mask_of(
          -in_run_, at_most(slices_.row_length - begin_, static_cast<int>(slices_.run)) - in_run_);
      if (thread_index() >= slices_.lanes || lane_mask_ == 0) lane_steps_ = 0;
    }
    loadable_steps_ = lane_steps_;
    if (ragged() && lane_steps_ > 0) {
      const Place last = place(lane_steps_ - 1);
      tail_mask_ = mask_of(
          0, at_most(slices_.elements - (last.row * slices_.row_length + last.column), width));
      if (tail_mask_ != whole) --loadable_steps_;
    }
  }

  KERNELS_DEVICE const Slices& slices() const { return slices_; }
  KERNELS_DEVICE bool ragged() const {
    return is_lean(grade) ? grade == Grade::ragged : slices_.ragged;
  }
  KERNELS_DEVICE int steps() const { return steps_; }
  KERNELS_DEVICE int batches() const {
    return static_cast<int>(static_cast<unsigned>(steps_ + loads_per_thread - 1) /
                            loads_per_thread);
  }
  /// The steps in which this lane has a pack. They are the block's first ones.
  KERNELS_DEVICE int lane_steps() const { return lane_steps_; }
  /// One fewer, if its last pack reaches past the tensor's end.
  KERNELS_DEVICE int loadable_steps() const { return loadable_steps_; }

  /// True only if all of the pack belongs to the slice, and for nearly all such packs.
  KERNELS_DEVICE bool is_whole(int step) const {
    if constexpr (has_whole_packs(grade)) {
      return true;
    } else if constexpr (Channels == 1) {
      const int pack = slices_.packs.divide(pack_at(step)).remainder - slices_.first_whole_pack;
      return static_cast<unsigned>(pack) < static_cast<unsigned>(slices_.whole_packs) &&
             step < loadable_steps_;
    } else {
      return step < (lane_mask_ == whole ? loadable_steps_ : 0);
    }
  }

  /// Whether a fold must leave some of the pack out. A lane that keeps its elements apart folds
  /// those of other slices too, as nothing comes of that.
  KERNELS_DEVICE bool needs_mask(int step) const {
    return ragged() && (Channels == 1 ? !is_whole(step) : step >= loadable_steps_);
  }

  KERNELS_DEVICE Mask mask(int step) const {
    unsigned bits = lane_mask_;
    if constexpr (Channels == 1) {
      const auto [row, pack] = slices_.packs.divide(pack_at(step));
      const int64_t in_run = int64_t{pack} * width - head_of(row);
      bits = mask_of(pack == 0 ? head_of(row) : 0, at_most(slices_.run - in_run, width));
    }
    return {step < loadable_steps_ ? bits : bits & tail_mask_};
  }

  KERNELS_DEVICE Place place(int step) const {
    if constexpr (Channels == 1) {
      const auto [row, pack] = slices_.packs.divide(pack_at(step));
      return {row, begin_ + int64_t{pack} * width - head_of(row)};
    } else {
      return {first_ + int64_t{step} * apart_, begin_ + in_run_};
    }
  }

  // The next two are the quick way, for a tensor that is reached by packs.

  KERNELS_DEVICE Track track_in(const Data& tensor) const {
    T* base = static_cast<T*>(tensor.base);
    return {Channels == 1 ? base : base + (first_ * tensor.pitch + begin_ + in_run_), tensor.leap};
  }

  KERNELS_DEVICE T* pack_on(const Track& track, int step) const {
    int64_t bytes = static_cast<unsigned>(step) * track.leap;
    if constexpr (Channels == 1) {
      const auto pack = static_cast<unsigned>(pack_at(step));
      const auto row = static_cast<unsigned>(slices_.packs.divide(pack_at(step)).quotient);
      bytes = (begin_ * int64_t{sizeof(T)} + int64_t{pack} * 16 + row * track.leap) & -16;
    }
    return reinterpret_cast<T*>(static_cast<char*>(track.base) + bytes);
  }

  // The next two are for slices of several channels.

  /// Calls `take(j, channel)` with the slice's channel for each element of the lane's packs. One
  /// that has none gets any.
  template <class Take>
  KERNELS_DEVICE void for_each_channel(const Take& take) const {
    if (slices_.run == slices_.slice_channels.divisor() && !ragged()) [[likely]] {
      KERNELS_UNROLL
      for (int j = 0; j < width; ++j) take(j, (in_run_ & -width) | j);
    } else {
      KERNELS_UNROLL
      for (int j = 0; j < width; ++j) {
        const int planes = slices_.short_plane.divide(std::max(in_run_ + j, 0)).quotient;
        take(j, slices_.slice_channels.divide(planes).remainder);
      }
    }
  }

  /// Calls `take(j, position)` for the lane's own elements, with a step seen as [samples, slice
  /// channels, plane].
  template <class Take>
  KERNELS_DEVICE void for_each_position(const Take& take) const {
    if (thread_index() >= slices_.lanes || lane_mask_ == 0) return;
    const int first = row_in_step_ * static_cast<int>(slices_.run) + in_run_;
    KERNELS_UNROLL
    for (int j = 0; j < width; ++j) {
      if constexpr (has_whole_packs(grade)) {
        take(j, (first & -width) | j);
      } else if (Mask{lane_mask_}.has(j)) {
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

  KERNELS_DEVICE int pack_at(int step) const { return static_cast<int>(first_) + step * apart_; }

  /// The elements of a run's first pack that come before it.
  KERNELS_DEVICE int head_of(int row) const {
    if constexpr (has_whole_packs(grade)) return 0;
    const unsigned start = static_cast<unsigned>(row) * static_cast<unsigned>(slices_.row_length) +
                           static_cast<unsigned>(begin_);
    return static_cast<int>(start % width);
  }

  const Slices& slices_;
  /// The slice's first column.
  int64_t begin_;
  int steps_;
  int lane_steps_;
  int loadable_steps_;
  /// The lane's first row and the rows between its steps. With one channel they count packs.
  int64_t first_;
  int apart_;
  /// What there is of the lane's last pack.
  unsigned tail_mask_ = whole;
  /// With several channels: the lane's row within a step, its first column within the slice, and
  /// its part of each pack.
  int row_in_step_ = 0;
  int in_run_ = 0;
  unsigned lane_mask_ = whole;
};

}  // namespace kernels::detail::batchnorm
