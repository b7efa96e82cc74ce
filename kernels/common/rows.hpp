// The traversal for a reduced fastest axis. A group of 1 to 256 adjacent lanes owns one output, and
// reads its segments as aligned packs. The elements before the first pack boundary and after the
// last are "loose" and go one by one, so odd lengths keep their 16-byte loads. With a stride other
// than 1, every element is loose.
#pragma once

#include "kernels/common/batch.hpp"
#include "kernels/common/merge.hpp"
#include "kernels/common/shapes.hpp"

namespace kernels::detail {

template <class T>
class RowWalk {
 public:
  using Element = T;
  using Shape = Rows;
  /// Outputs per lane.
  static constexpr int outputs = 1;

  KERNELS_DEVICE RowWalk(const Rows& shape, int64_t block)
      : shape_(shape),
        share_(shape.partition.share_of(block)),
        lane_(thread_index() & ((1 << shape.lanes_log2) - 1)),
        output_(share_.tile * (block_threads >> shape.lanes_log2) + slot(0)) {}

  KERNELS_DEVICE int64_t split() const { return share_.split; }

  /// A number for the lane's j-th output that no other output of the block has.
  KERNELS_DEVICE int slot(int /*j*/) const { return thread_index() >> shape_.lanes_log2; }

  template <class Visit>
  KERNELS_DEVICE void for_each_batch(const Visit& visit) const {
    if (output_ >= shape_.outputs) return;
    const int64_t origin = shape_.output_offset(output_);
    sweep<batch_packs, width>(origin, shape_.packs, visit);
    sweep<batch_packs, 1>(origin, shape_.loose, visit);
  }

  /// Calls `take(slot, output)` on one thread for each of the block's outputs.
  template <class Take>
  KERNELS_DEVICE void for_each_output(const Take& take) const {
    if (lane_ == 0 && output_ < shape_.outputs) take(slot(0), output_);
  }

  /// Likewise `take(slot, output, partial)`, with the lanes' partials merged.
  template <class Partial, class Merge, class Take>
  KERNELS_DEVICE void merge(const Partial (&mine)[outputs], const Merge& merge,
                            const Take& take) const {
    const Partial merged = merge_adjacent(mine[0], 1 << shape_.lanes_log2, merge);
    for_each_output([&](int slot, int64_t output) { take(slot, output, merged); });
  }

 private:
  static constexpr int width = pack_width(sizeof(T));

  /// Where in its segment the n-th pack or loose element starts. It may lie past the end.
  template <int Width>
  KERNELS_DEVICE int64_t position(int64_t segment_offset, int64_t n) const {
    const int64_t head = -(shape_.misalignment + segment_offset) & (width - 1);
    if constexpr (Width > 1) return head + n * width;
    if (shape_.packs.divisor() == 0 || n < head) return n;
    return n + ((shape_.length - head) & -width);
  }

  template <int Packs, int Width, class Visit>
  KERNELS_DEVICE void sweep(int64_t origin, const Divider& per_segment, const Visit& visit) const {
    const int64_t count = shape_.segments * per_segment.divisor();
    const int64_t steps =
        ceil_div((count + (1 << shape_.lanes_log2) - 1) >> shape_.lanes_log2, Packs);
    KERNELS_NO_UNROLL
    for (int64_t step = share_.split; step < steps; step += shape_.partition.splits) {
      const int64_t first = shape_.partition.in_order(step, steps) * Packs;
      Batch<T, Packs, Width, Packing::along_depth> batch;
      batch.stride = shape_.index_stride;
      KERNELS_UNROLL
      for (int p = 0; p < Packs; ++p) {
        const int64_t n = ((first + p) << shape_.lanes_log2) + lane_;
        int64_t within = n;
        int64_t offset = origin;
        int64_t index = 0;
        if (shape_.segments > 1) {
          const Division<int64_t> parts = per_segment.divide(n);
          within = parts.remainder;
          offset += shape_.segment_offset(parts.quotient);
          index = shape_.segment_index(parts.quotient);
        }
        const int64_t at = position<Width>(offset, within);
        batch.present[p] = n < count && at + Width <= shape_.length;
        batch.offset[p] = offset + (Width > 1 ? at : at * shape_.stride);
        batch.first_index[p] = index + at * shape_.index_stride;
      }
      visit(batch);
    }
  }

  const Rows& shape_;
  Partition::Share share_;
  int lane_;
  int64_t output_;
};

}  // namespace kernels::detail
