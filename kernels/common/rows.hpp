// The traversal for a reduced fastest axis. A group of 1 to 256 adjacent lanes owns one output, and
// reads its segments as aligned packs. The elements before the first pack boundary and after the
// last are "loose" and go one by one, so odd lengths keep their 16-byte loads. With a stride other
// than 1, every element is loose.
#pragma once

#include "kernels/common/block_reduce.hpp"
#include "kernels/common/fragment.hpp"
#include "kernels/common/shapes.hpp"

namespace kernels::detail {

template <class T>
class RowWalk {
 public:
  using Element = T;
  using Shape = Rows;
  /// Outputs per lane.
  static constexpr int outputs = 1;

  KERNELS_DEVICE RowWalk(const Rows& shape, int block)
      : shape_(shape),
        share_(shape.partition.share_of(block)),
        lane_(thread_index() & (lanes() - 1)),
        output_(int64_t{share_.tile} * (block_threads >> shape.lanes_log2) +
                (thread_index() >> shape.lanes_log2)),
        origin_(output_ < shape.outputs ? shape.output_offset(output_) : 0) {}

  KERNELS_DEVICE int split() const { return share_.split; }

  /// Calls `visit(batch, load(batch))` for all of the lane's batches.
  template <class Load, class Visit>
  KERNELS_DEVICE void for_each_batch(const Load& load, const Visit& visit) const {
    if (output_ >= shape_.outputs) return;

    // The first loose element travels with the packs, rather than in a round trip of its own.
    const int64_t loose_count = shape_.segments * shape_.loose.divisor();
    int64_t n = int64_t{share_.split} * lanes() + lane_;
    Loose loose{};
    typename Loose::Data loose_data{};
    if (n < loose_count) {
      loose = loose_element(n);
      loose_data = load(loose);
    }

    KERNELS_NO_UNROLL
    for (int step = share_.split; step < shape_.steps; step += shape_.partition.splits) {
      const Packs batch = packs_at(step);
      visit(batch, load(batch));
    }

    KERNELS_NO_UNROLL
    while (n < loose_count) {
      visit(loose, loose_data);
      n += int64_t{shape_.partition.splits} * lanes();
      if (n >= loose_count) break;
      loose = loose_element(n);
      loose_data = load(loose);
    }
  }

  /// Calls `take(output, partial)` on one thread for each of the block's outputs, with the lanes'
  /// partials merged.
  template <class Partial, class Merge, class Take>
  KERNELS_DEVICE void merge(const Partial (&mine)[outputs], const Merge& merge,
                            const Take& take) const {
    const Partial merged = block_reduce(mine[0], lanes(), merge);
    if (lane_ == 0 && output_ < shape_.outputs) take(output_, merged);
  }

 private:
  static constexpr int width = pack_width(sizeof(T));
  using Packs = Batch<T, loads_per_thread, width, Packing::along_depth>;
  using Loose = Batch<T, 1, 1, Packing::along_depth>;

  KERNELS_DEVICE int lanes() const { return 1 << shape_.lanes_log2; }

  /// The elements before a segment's first pack boundary.
  KERNELS_DEVICE int head_of(int64_t segment_offset) const {
    return static_cast<int>(-(shape_.misalignment + segment_offset) & (width - 1));
  }

  KERNELS_DEVICE Packs packs_at(int step) const {
    const int64_t first = int64_t{step} * (loads_per_thread * lanes()) + lane_;
    return shape_.segments == 1 ? packs_of_one_segment(first) : packs_of_segments(first);
  }

  KERNELS_DEVICE Packs packs_of_one_segment(int64_t first) const {
    const int64_t at = head_of(origin_) + first * width;
    const int rest = at_most(shape_.length - at, loads_per_thread * block_threads * width);
    Packs batch;
    batch.stride = shape_.index_stride;
    KERNELS_UNROLL
    for (int p = 0; p < loads_per_thread; ++p) {
      const int ahead = p * width * lanes();
      batch.present[p] = ahead + width <= rest;
      batch.offset[p] = origin_ + at + ahead;
      batch.first_index[p] = (at + ahead) * shape_.index_stride;
    }
    return batch;
  }

  /// Where a pack starts, and the elements from there to its segment's end, or enough for a batch.
  struct Spot {
    int64_t offset;
    int64_t index;
    int rest;
  };

  KERNELS_DEVICE Spot spot_of(int64_t n) const {
    const auto [segment, pack] = shape_.packs.divide(n);
    const int64_t start = origin_ + shape_.segment_offset(segment);
    const int64_t at = head_of(start) + pack * width;
    return {start + at, shape_.segment_index(segment) + at * shape_.index_stride,
            segment < shape_.segments
                ? at_most(shape_.length - at, loads_per_thread * block_threads * width)
                : 0};
  }

  KERNELS_DEVICE Packs packs_of_segments(int64_t first) const {
    const int apart = width * lanes();
    Packs batch;
    batch.stride = shape_.index_stride;
    // A long segment holds several of the batch's packs, which share the cost of finding it.
    Spot spot{};
    KERNELS_UNROLL
    for (int p = 0; p < loads_per_thread; ++p) {
      if (spot.rest < width) spot = spot_of(first + p * lanes());
      batch.present[p] = spot.rest >= width;
      batch.offset[p] = spot.offset;
      batch.first_index[p] = spot.index;
      spot = {spot.offset + apart, spot.index + apart * shape_.index_stride, spot.rest - apart};
    }
    return batch;
  }

  KERNELS_DEVICE Loose loose_element(int64_t n) const {
    auto [segment, at] = shape_.loose.divide(n);
    const int64_t start = origin_ + shape_.segment_offset(segment);
    const int head = head_of(start);
    if (shape_.packs.divisor() > 0 && at >= head) at += (shape_.length - head) & -width;
    return {.present = {at < shape_.length},
            .offset = {start + at * shape_.stride},
            .first_index = {shape_.segment_index(segment) + at * shape_.index_stride},
            .stride = 0,
            .count = 0};
  }

  const Rows& shape_;
  Partition::Share share_;
  int lane_;
  int64_t output_;
  int64_t origin_;
};

}  // namespace kernels::detail
