// The traversal for a kept fastest axis. A lane owns one pack's worth of outputs, and the rows of
// the block share their depth. A narrow matrix takes few lanes and many rows, so a wave still reads
// memory in one piece. The members mean what RowWalk's do.
//
// Where packs are not whole and aligned, a lane gathers its outputs one by one. They are then
// spaced apart, so that in each load neighbouring lanes take neighbouring elements.
#pragma once

#include "kernels/common/block_reduce.hpp"
#include "kernels/common/fragment.hpp"
#include "kernels/common/shapes.hpp"
#include "kernels/common/sums.hpp"

#include <cstdint>

namespace kernels::detail {

template <class T>
class ColumnWalk {
 public:
  using Element = T;
  using Shape = Columns;
  static constexpr int outputs = pack_width(sizeof(T));

  KERNELS_DEVICE ColumnWalk(const Columns& shape, int block)
      : shape_(shape),
        share_(shape.partition.share_of(block)),
        row_(shape.lanes.divide(thread_index()).quotient),
        lane_(thread_index() - row_ * lanes()) {}

  KERNELS_DEVICE int split() const { return share_.split; }

  template <class Load, class Visit>
  KERNELS_DEVICE void for_each_batch(const Load& load, const Visit& visit) const {
    const Place place = place_of(lane_);
    if (row_ >= shape_.rows || place.line >= shape_.lines) return;
    if (shape_.whole_packs) {
      sweep<loads_per_thread, Packing::across_outputs>(place, load, visit);
    } else {
      // A gathered element takes a register of its own.
      sweep<(outputs > 4 ? 2 : loads_per_thread), Packing::across_gathered>(place, load, visit);
    }
  }

  template <class Partial, class Merge, class Take>
  KERNELS_DEVICE void merge(const Partial (&mine)[outputs], const Merge& merge,
                            const Take& take) const {
    block_reduce_columns(mine, shape_.rows, lanes(), merge,
                         [&](int lane, int j, const Partial& merged) {
                           if_output(lane, j, [&](int64_t output) { take(output, merged); });
                         });
  }

  /// Whether a lane sees the whole depth of its outputs, and so has nothing to merge.
  KERNELS_DEVICE bool lanes_work_alone() const {
    return shape_.rows == 1 && shape_.partition.splits == 1;
  }

  /// For lanes that work alone. `tensor` holds the outputs in their order.
  KERNELS_DEVICE void store_outputs(T* tensor, const Pack<T, outputs>& values) const {
    const Place place = place_of(lane_);
    if (row_ > 0 || place.line >= shape_.lines) return;
    T* to = tensor + (place.line * shape_.width + place.column);
    if (shape_.whole_packs && reinterpret_cast<std::uintptr_t>(tensor) % sizeof(values) == 0) {
      values.template store<CacheHint::streaming>(to);
    } else {
      values.scatter(to, place.spacing, count_at(place));
    }
  }

 private:
  /// A lane's first output, and the columns from one of its outputs to the next.
  struct Place {
    int64_t line;
    int64_t column;
    int spacing;
  };

  KERNELS_DEVICE int lanes() const { return shape_.lanes.divisor(); }

  KERNELS_DEVICE Place place_of(int lane) const {
    const auto [line, pack] = shape_.packs_per_line.divide(int64_t{share_.tile} * lanes() + lane);
    if (shape_.whole_packs) return {line, pack * outputs, 1};
    const int64_t within = shape_.gathering_lanes.divide(pack).remainder;
    const int64_t first = pack - within;
    return {line, first * outputs + within,
            at_most(shape_.packs_per_line.divisor() - first, lanes())};
  }

  KERNELS_DEVICE int count_at(const Place& place) const {
    const int rest = at_most(shape_.width - place.column, outputs * block_threads);
    return tree_sum<outputs>([&](int j) { return j * place.spacing < rest ? 1 : 0; });
  }

  template <class Take>
  KERNELS_DEVICE void if_output(int lane, int j, const Take& take) const {
    int64_t output = (int64_t{share_.tile} * lanes() + lane) * outputs + j;
    if (!shape_.whole_packs) {
      const Place place = place_of(lane);
      const int64_t column = place.column + int64_t{j} * place.spacing;
      if (column >= shape_.width) return;
      output = place.line * shape_.width + column;
    }
    if (output < shape_.lines * shape_.width) take(output);
  }

  template <int Packs, Packing packing, class Load, class Visit>
  KERNELS_DEVICE void sweep(const Place& place, const Load& load, const Visit& visit) const {
    const Sequences& sequences = shape_.sequences;
    int64_t origin = shape_.line_offset(place.line) + place.column * shape_.stride;
    int64_t depth = shape_.depth;
    if (sequences.kind != Sequences::Kind::none) {
      const int64_t sample = shape_.lines_per_sample.divide(place.line).quotient;
      origin += sequences.sample_offset(sample);
      depth = sequences.length(sample);
    }

    Batch<T, Packs, outputs, packing> batch;
    batch.stride = shape_.stride * place.spacing;
    batch.count = count_at(place);
    const bool by_table = sequences.kind == Sequences::Kind::packed_time_major;
    const int apart = shape_.rows;
    const int step_rows = Packs * shape_.rows;
    KERNELS_NO_UNROLL
    for (int64_t first = int64_t{share_.split} * step_rows + row_; first < depth;
         first += int64_t{shape_.partition.splits} * step_rows) {
      const int rest = at_most(depth - first, step_rows);

      KERNELS_UNROLL
      for (int p = 0; p < Packs; ++p) {
        batch.present[p] = p == 0 || p * shape_.rows < rest;
        batch.first_index[p] = first + int64_t{p} * apart;
      }
      if (shape_.depth_offset.inner_rank == 0 && !by_table) {
        const int64_t stride = shape_.depth_offset.slowest_stride;
        KERNELS_UNROLL
        for (int p = 0; p < Packs; ++p)
          batch.offset[p] = origin + first * stride + p * (apart * stride);
      } else {
        KERNELS_UNROLL
        for (int p = 0; p < Packs; ++p) {
          const int64_t at = batch.present[p] ? batch.first_index[p] : first;
          batch.offset[p] =
              origin + (by_table ? sequences.step_offset(at) : shape_.depth_offset(at));
        }
      }
      visit(batch, load(batch));
    }
  }

  const Columns& shape_;
  Partition::Share share_;
  int row_;
  int lane_;
};

}  // namespace kernels::detail
