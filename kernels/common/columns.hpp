// The traversal for a kept fastest axis. A lane owns one pack of neighbouring outputs, and the rows
// of the block share their depth. A narrow matrix takes few lanes and many rows, so a wave still
// reads memory in one piece. The members mean what RowWalk's do.
#pragma once

#include "kernels/common/batch.hpp"
#include "kernels/common/merge.hpp"
#include "kernels/common/shapes.hpp"

namespace kernels::detail {

template <class T>
class ColumnWalk {
 public:
  using Element = T;
  using Shape = Columns;
  static constexpr int outputs = pack_width(sizeof(T));

  KERNELS_DEVICE ColumnWalk(const Columns& shape, int64_t block)
      : shape_(shape),
        share_(shape.partition.share_of(block)),
        row_(shape.lanes.divide(thread_index()).quotient),
        lane_(thread_index() - row_ * lanes()) {}

  KERNELS_DEVICE int64_t split() const { return share_.split; }

  KERNELS_DEVICE int slot(int j) const { return j * lanes() + lane_; }

  template <class Visit>
  KERNELS_DEVICE void for_each_batch(const Visit& visit) const {
    const Place place = place_of(lane_);
    if (row_ >= shape_.rows || place.line >= shape_.lines) return;
    if (shape_.whole_packs) {
      sweep<Packing::across_outputs>(place, visit);
    } else {
      sweep<Packing::across_gathered>(place, visit);
    }
  }

  template <class Take>
  KERNELS_DEVICE void for_each_output(const Take& take) const {
    for (int i = thread_index(); i < lanes() * outputs; i += block_threads) {
      if_output(i / outputs, i % outputs, take);
    }
  }

  template <class Partial, class Merge, class Take>
  KERNELS_DEVICE void merge(const Partial (&mine)[outputs], const Merge& merge,
                            const Take& take) const {
    merge_down(mine, shape_.rows, lanes(), merge, [&](int lane, int j, const Partial& merged) {
      if_output(lane, j, [&](int slot, int64_t output) { take(slot, output, merged); });
    });
  }

 private:
  struct Place {
    int64_t line;
    int64_t column;
  };

  KERNELS_DEVICE int lanes() const { return shape_.lanes.divisor(); }

  KERNELS_DEVICE Place place_of(int lane) const {
    const Division<int64_t> parts = shape_.packs_per_line.divide(share_.tile * lanes() + lane);
    return {parts.quotient, parts.remainder * outputs};
  }

  template <class Take>
  KERNELS_DEVICE void if_output(int lane, int j, const Take& take) const {
    const Place place = place_of(lane);
    if (place.line < shape_.lines && place.column + j < shape_.width) {
      take(j * lanes() + lane, place.line * shape_.width + place.column + j);
    }
  }

  template <Packing packing, class Visit>
  KERNELS_DEVICE void sweep(const Place& place, const Visit& visit) const {
    const Sequences& sequences = shape_.sequences;
    int64_t origin = shape_.line_offset(place.line) + place.column * shape_.stride;
    int64_t depth = shape_.depth;
    if (sequences.kind != Sequences::Kind::none) {
      const int64_t sample = shape_.lines_per_sample.divide(place.line).quotient;
      origin += sequences.sample_offset(sample);
      depth = sequences.length(sample);
    }

    Batch<T, batch_packs, outputs, packing> batch;
    batch.stride = shape_.stride;
    const int64_t rest = shape_.width - place.column;
    batch.count = rest < outputs ? static_cast<int>(rest) : outputs;

    // Going backwards counts down from the last row, which needs no division by the step's size.
    const int64_t step_rows = int64_t{batch_packs} * shape_.rows;
    KERNELS_NO_UNROLL
    for (int64_t first = share_.split * step_rows + row_; first < depth;
         first += shape_.partition.splits * step_rows) {
      KERNELS_UNROLL
      for (int p = 0; p < batch_packs; ++p) {
        const int64_t n = first + int64_t{p} * shape_.rows;
        batch.present[p] = n < depth;
        batch.first_index[p] = shape_.partition.in_order(batch.present[p] ? n : first, depth);
      }
      KERNELS_UNROLL
      for (int p = 0; p < batch_packs; ++p) {
        batch.offset[p] = origin + (sequences.kind == Sequences::Kind::packed_time_major
                                        ? sequences.step_offset(batch.first_index[p])
                                        : shape_.depth_offset(batch.first_index[p]));
      }
      visit(batch);
    }
  }

  const Columns& shape_;
  Partition::Share share_;
  int row_;
  int lane_;
};

}  // namespace kernels::detail
