// The traversal for a reduced fastest axis. A group of 1 to 256 adjacent threads owns one output,
// and reads its row as aligned packs. The elements before the first pack boundary and after the
// last are peeled off and loaded one by one, so odd lengths keep their 16-byte loads. With a stride
// other than 1, every element is peeled.
//
// With 2 threads per row and packs of 4, each digit is the thread that loads that element:
//
//              head  packs                          tail
//   output 0:        [0 0 0 0] [1 1 1 1] [0 0 0 0]  0 1
//   output 1:  2 3   [2 2 2 2] [3 3 3 3] [2 2 2 2]
//
// Where further axes are reduced, an output has several such rows, which are called its segments.
#pragma once

#include "kernels/common/block_reduce.hpp"
#include "kernels/reduce/fragment.hpp"
#include "kernels/reduce/shapes.hpp"

namespace kernels::detail::reduce {

template <class T, int Width>
class RowTraversal {
 public:
  using Element = T;
  using Shape = Rows;
  /// The outputs per thread.
  static constexpr int outputs = 1;

  KERNELS_DEVICE RowTraversal(const Rows& shape, int block)
      : shape_(shape),
        block_(shape.partition.block_index(block)),
        thread_(thread_index() & (threads_per_row() - 1)),
        output_(int64_t{block_.tile} * (block_threads >> shape.threads_per_row_log2) +
                (thread_index() >> shape.threads_per_row_log2)),
        origin_(output_ < shape.outputs ? shape.output_offset(output_) : 0) {}

  KERNELS_DEVICE int split() const { return block_.split; }

  /// Calls `visit(fragment, load(fragment))` for each of the thread's fragments.
  template <class Load, class Visit>
  KERNELS_DEVICE void for_each_fragment(const Load& load, const Visit& visit) const {
    if (output_ >= shape_.outputs) return;

    // The first peeled element is loaded ahead of the packs, so that its latency overlaps theirs.
    const int64_t peeled_count = shape_.segments * shape_.peeled.divisor();
    int64_t n = int64_t{block_.split} * threads_per_row() + thread_;
    Peeled peeled{};
    typename Peeled::Data peeled_data{};
    if (n < peeled_count) {
      peeled = peeled_element(n);
      peeled_data = load(peeled);
    }

    KERNELS_NO_UNROLL
    for (int step = block_.split; step < shape_.steps; step += shape_.partition.splits) {
      const Packs fragment = packs_at(step);
      visit(fragment, load(fragment));
    }

    KERNELS_NO_UNROLL
    while (n < peeled_count) {
      visit(peeled, peeled_data);
      n += int64_t{shape_.partition.splits} * threads_per_row();
      if (n >= peeled_count) break;
      peeled = peeled_element(n);
      peeled_data = load(peeled);
    }
  }

  /// Merges the threads' partials, and calls `take(output, partial)` on one thread for each of the
  /// block's outputs.
  template <class Partial, class Merge, class Take>
  KERNELS_DEVICE void merge(const Partial (&mine)[outputs], const Merge& merge,
                            const Take& take) const {
    const Partial merged = block_reduce(mine[0], threads_per_row(), merge);
    if (thread_ == 0 && output_ < shape_.outputs) take(output_, merged);
  }

 private:
  static constexpr int width = Width;
  using Packs = Fragment<T, loads_per_thread, width, Packing::along_reduced>;
  using Peeled = Fragment<T, 1, 1, Packing::along_reduced>;

  KERNELS_DEVICE int threads_per_row() const { return 1 << shape_.threads_per_row_log2; }

  /// The elements before a segment's first pack boundary.
  KERNELS_DEVICE int head_of(int64_t segment_offset) const {
    return static_cast<int>(-(shape_.misalignment + segment_offset) & (width - 1));
  }

  KERNELS_DEVICE Packs packs_at(int step) const {
    const int64_t first = int64_t{step} * (loads_per_thread * threads_per_row()) + thread_;
    return shape_.segments == 1 ? packs_of_one_segment(first) : packs_of_segments(first);
  }

  KERNELS_DEVICE Packs packs_of_one_segment(int64_t first) const {
    const int64_t at = head_of(origin_) + first * width;
    const int rest = at_most(shape_.length - at, loads_per_thread * block_threads * width);
    Packs fragment;
    fragment.stride = shape_.index_stride;
    KERNELS_UNROLL
    for (int p = 0; p < loads_per_thread; ++p) {
      const int ahead = p * width * threads_per_row();
      fragment.present[p] = ahead + width <= rest;
      fragment.offset[p] = origin_ + at + ahead;
      fragment.first_index[p] = (at + ahead) * shape_.index_stride;
    }
    return fragment;
  }

  /// Where a pack starts. `rest` counts the elements from there to the segment's end, but no more
  /// than a fragment can span.
  struct Cursor {
    int64_t offset;
    int64_t index;
    int rest;
  };

  KERNELS_DEVICE Cursor cursor_at(int64_t n) const {
    const auto [segment, pack] = shape_.packs.divide(n);
    const int64_t start = origin_ + shape_.segment_offset(segment);
    const int64_t at = head_of(start) + pack * width;
    return {start + at, shape_.segment_index(segment) + at * shape_.index_stride,
            segment < shape_.segments
                ? at_most(shape_.length - at, loads_per_thread * block_threads * width)
                : 0};
  }

  KERNELS_DEVICE Packs packs_of_segments(int64_t first) const {
    const int pack_stride = width * threads_per_row();
    Packs fragment;
    fragment.stride = shape_.index_stride;
    // A long segment holds several of the fragment's packs, which share the cost of finding it.
    Cursor cursor{};
    KERNELS_UNROLL
    for (int p = 0; p < loads_per_thread; ++p) {
      if (cursor.rest < width) cursor = cursor_at(first + p * threads_per_row());
      fragment.present[p] = cursor.rest >= width;
      fragment.offset[p] = cursor.offset;
      fragment.first_index[p] = cursor.index;
      cursor = {cursor.offset + pack_stride, cursor.index + pack_stride * shape_.index_stride,
                cursor.rest - pack_stride};
    }
    return fragment;
  }

  KERNELS_DEVICE Peeled peeled_element(int64_t n) const {
    auto [segment, at] = shape_.peeled.divide(n);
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
  Partition::BlockIndex block_;
  int thread_;
  int64_t output_;
  int64_t origin_;
};

}  // namespace kernels::detail::reduce
