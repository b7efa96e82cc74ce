// The traversal for a kept fastest axis. The block is two-dimensional: along x each thread owns one
// pack of outputs, and along y the threads divide the reduced axes among them. A narrow matrix gets
// a narrow and tall block, so that a wavefront's loads are still contiguous. The interface is
// RowTraversal's.
//
// With a block of 2 x 2 threads and packs of 4, each digit is the thread that loads that element:
//
//               outputs 0-3  outputs 4-7
//   reduced 0:  [0 0 0 0]    [1 1 1 1]
//   reduced 1:  [2 2 2 2]    [3 3 3 3]
//   reduced 2:  [0 0 0 0]    [1 1 1 1]
//
// Where packs are not whole and aligned, a thread gathers its outputs one by one. Those are then
// striped (0 1 0 1 0 1 0 1), so that each load is still coalesced.
#pragma once

#include "kernels/common/block_reduce.hpp"
#include "kernels/common/sums.hpp"
#include "kernels/reduce/fragment.hpp"
#include "kernels/reduce/shapes.hpp"

#include <algorithm>
#include <cstdint>

namespace kernels::detail::reduce {

template <class T, int Width>
class ColumnTraversal {
 public:
  using Element = T;
  using Shape = Columns;
  static constexpr int outputs = Width;

  KERNELS_DEVICE ColumnTraversal(const Columns& shape, int block)
      : shape_(shape),
        block_(shape.partition.block_index(block)),
        thread_y_(shape.block_width.divide(thread_index()).quotient),
        thread_x_(thread_index() - thread_y_ * block_width()) {}

  KERNELS_DEVICE int split() const { return block_.split; }

  template <class Load, class Visit>
  KERNELS_DEVICE void for_each_fragment(const Load& load, const Visit& visit) const {
    const Position position = position_of(thread_x_);
    if (thread_y_ >= shape_.block_height || position.outer >= shape_.outer_size) return;
    if (shape_.whole_packs) {
      traverse<loads_per_thread, Packing::across_outputs>(position, load, visit);
    } else {
      // A gathered element takes a register of its own.
      constexpr int packs = std::min(16 / outputs, int{loads_per_thread});
      traverse<packs, Packing::across_gathered>(position, load, visit);
    }
  }

  template <class Partial, class Merge, class Take>
  KERNELS_DEVICE void merge(const Partial (&mine)[outputs], const Merge& merge,
                            const Take& take) const {
    block_reduce_columns(mine, shape_.block_height, block_width(), merge,
                         [&](int thread_x, int j, const Partial& merged) {
                           if_output(thread_x, j, [&](int64_t output) { take(output, merged); });
                         });
  }

  /// Whether each thread sees all the elements of its outputs, and so has nothing to merge.
  KERNELS_DEVICE bool threads_work_alone() const {
    return shape_.block_height == 1 && shape_.partition.splits == 1;
  }

  /// Stores the outputs of a thread that works alone. `tensor` holds the outputs in their order.
  KERNELS_DEVICE void store_outputs(T* tensor, const Pack<T, outputs>& values) const {
    const Position position = position_of(thread_x_);
    if (thread_y_ > 0 || position.outer >= shape_.outer_size) return;
    T* to = tensor + (position.outer * shape_.width + position.column);
    if (shape_.whole_packs && reinterpret_cast<std::uintptr_t>(tensor) % sizeof(values) == 0) {
      values.template store<CacheHint::streaming>(to);
    } else {
      values.scatter(to, position.spacing, count_at(position));
    }
  }

 private:
  /// A thread's first output, and the columns from one of its outputs to the next.
  struct Position {
    int64_t outer;
    int64_t column;
    int spacing;
  };

  KERNELS_DEVICE int block_width() const { return shape_.block_width.divisor(); }

  KERNELS_DEVICE Position position_of(int thread_x) const {
    const auto [outer, pack] =
        shape_.packs_in_width.divide(int64_t{block_.tile} * block_width() + thread_x);
    if (shape_.whole_packs) return {outer, pack * outputs, 1};
    const int64_t within = shape_.gather_width.divide(pack).remainder;
    const int64_t first = pack - within;
    return {outer, first * outputs + within,
            at_most(shape_.packs_in_width.divisor() - first, block_width())};
  }

  KERNELS_DEVICE int count_at(const Position& position) const {
    const int rest = at_most(shape_.width - position.column, outputs * block_threads);
    return tree_sum<outputs>([&](int j) { return j * position.spacing < rest ? 1 : 0; });
  }

  template <class Take>
  KERNELS_DEVICE void if_output(int thread_x, int j, const Take& take) const {
    int64_t output = (int64_t{block_.tile} * block_width() + thread_x) * outputs + j;
    if (!shape_.whole_packs) {
      const Position position = position_of(thread_x);
      const int64_t column = position.column + int64_t{j} * position.spacing;
      if (column >= shape_.width) return;
      output = position.outer * shape_.width + column;
    }
    if (output < shape_.outer_size * shape_.width) take(output);
  }

  template <int Packs, Packing packing, class Load, class Visit>
  KERNELS_DEVICE void traverse(const Position& position, const Load& load,
                               const Visit& visit) const {
    const Sequences& sequences = shape_.sequences;
    int64_t origin = shape_.outer_offset(position.outer) + position.column * shape_.stride;
    int64_t reduce_size = shape_.reduce_size;
    if (sequences.kind != Sequences::Kind::none) {
      const int64_t sample = shape_.outer_per_sample.divide(position.outer).quotient;
      origin += sequences.sample_offset(sample);
      reduce_size = sequences.length(sample);
    }

    Fragment<T, Packs, outputs, packing> fragment;
    fragment.stride = shape_.stride * position.spacing;
    fragment.count = count_at(position);
    const bool by_table = sequences.kind == Sequences::Kind::packed_time_major;
    const int row_stride = shape_.block_height;
    const int rows_per_step = Packs * shape_.block_height;
    KERNELS_NO_UNROLL
    for (int64_t first = int64_t{block_.split} * rows_per_step + thread_y_; first < reduce_size;
         first += int64_t{shape_.partition.splits} * rows_per_step) {
      const int rest = at_most(reduce_size - first, rows_per_step);

      KERNELS_UNROLL
      for (int p = 0; p < Packs; ++p) {
        fragment.present[p] = p == 0 || p * shape_.block_height < rest;
        fragment.first_index[p] = first + int64_t{p} * row_stride;
      }
      if (shape_.reduced_offset.inner_rank == 0 && !by_table) {
        const int64_t stride = shape_.reduced_offset.slowest_stride;
        KERNELS_UNROLL
        for (int p = 0; p < Packs; ++p)
          fragment.offset[p] = origin + first * stride + p * (row_stride * stride);
      } else {
        KERNELS_UNROLL
        for (int p = 0; p < Packs; ++p) {
          const int64_t at = fragment.present[p] ? fragment.first_index[p] : first;
          fragment.offset[p] =
              origin + (by_table ? sequences.step_offset(at) : shape_.reduced_offset(at));
        }
      }
      visit(fragment, load(fragment));
    }
  }

  const Columns& shape_;
  Partition::BlockIndex block_;
  int thread_y_;
  int thread_x_;
};

}  // namespace kernels::detail::reduce
