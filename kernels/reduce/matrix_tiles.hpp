// The two traversals of the single pass. They draw as rows.hpp and columns.hpp do, but take only
// plain matrices, with a fixed shape of block and 32-bit offsets. A small reduction's time is that
// of one thread's chain of instructions, and this halves the chain.
//
// Each has, for one tile:
//
//   outputs, thread_outputs                the most outputs of the tile, and those of a thread
//   first_output(), has_output(i)          the tile's place among all outputs
//   for_each_fragment(split, load, visit)  calls `visit(fragment, load(fragment))`
//   merge(mine, merge, take)               calls `take(i, partial)` once for each i < outputs
#pragma once

#include "kernels/reduce/fragment.hpp"
#include "kernels/reduce/shapes.hpp"
#include "kernels/reduce/unrolled_block_reduce.hpp"
#include "kernels/reduce/variant.hpp"

#include <algorithm>

namespace kernels::detail::reduce {

/// A tile is one row, and the whole block shares it.
template <class T>
class MatrixRow {
 public:
  using Element = T;
  static constexpr TraversalKind kind = TraversalKind::rows;
  static constexpr int outputs = 1;
  static constexpr int thread_outputs = 1;

  KERNELS_DEVICE MatrixRow(const Matrices& shape, int tile) : shape_(shape), tile_(tile) {}

  KERNELS_DEVICE int first_output() const { return tile_; }
  KERNELS_DEVICE bool has_output(int /*i*/) const { return true; }

  template <class Load, class Visit>
  KERNELS_DEVICE void for_each_fragment(int split, const Load& load, const Visit& visit) const {
    constexpr int pack_stride = block_threads * width;
    constexpr int step = loads_per_thread * pack_stride;
    const int origin = tile_ * shape_.row_stride;
    const int head = std::min(-(shape_.misalignment + origin) & (width - 1), shape_.columns);
    const int tail = head + ((shape_.columns - head) & -width);

    // The last split has the least to do, and loads the peeled elements ahead of its packs.
    const int at = thread_index() < head ? thread_index() : thread_index() - head + tail;
    const Fragment<T, 1, 1, Packing::along_reduced> peeled{
        .present = {split == shape_.partition.splits - 1 && at < shape_.columns},
        .offset = {origin + at},
        .first_index = {at},
        .stride = 0,
        .count = 0};
    const auto peeled_data = load(peeled);

    KERNELS_NO_UNROLL
    for (int first = head + split * step + thread_index() * width; first < tail;
         first += shape_.partition.splits * step) {
      Fragment<T, loads_per_thread, width, Packing::along_reduced> fragment;
      fragment.stride = 1;
      KERNELS_UNROLL
      for (int p = 0; p < loads_per_thread; ++p) {
        fragment.present[p] = p == 0 || p * pack_stride < tail - first;
        fragment.offset[p] = int64_t{origin + first} + p * pack_stride;
        fragment.first_index[p] = first + p * pack_stride;
      }
      visit(fragment, load(fragment));
    }
    if (peeled.present[0]) visit(peeled, peeled_data);
  }

  template <class Partial, class Merge, class Take>
  KERNELS_DEVICE void merge(const Partial (&mine)[1], const Merge& merge, const Take& take) const {
    const Partial merged = unrolled_block_reduce<block_threads>(mine[0], merge);
    if (thread_index() == 0) take(0, merged);
  }

 private:
  static constexpr int width = 16 / sizeof(T);

  const Matrices& shape_;
  int tile_;
};

/// A tile is one cache line of a matrix's columns, which are whole and aligned packs.
template <class T>
class MatrixColumns {
 public:
  using Element = T;
  static constexpr TraversalKind kind = TraversalKind::columns;
  static constexpr int thread_outputs = 16 / sizeof(T);
  static constexpr int outputs = Matrices::block_width * thread_outputs;

  KERNELS_DEVICE MatrixColumns(const Matrices& shape, int tile) : shape_(shape) {
    const auto [matrix, within] = shape.tiles_per_matrix.divide(tile);
    matrix_ = matrix;
    column_ = within * outputs;
  }

  KERNELS_DEVICE int first_output() const { return matrix_ * shape_.columns + column_; }
  KERNELS_DEVICE bool has_output(int i) const { return column_ + i < shape_.columns; }

  template <class Load, class Visit>
  KERNELS_DEVICE void for_each_fragment(int split, const Load& load, const Visit& visit) const {
    constexpr int height = Matrices::block_height;
    constexpr int step = loads_per_thread * height;
    const auto thread = static_cast<unsigned>(thread_index());
    const auto within = static_cast<int>(thread % Matrices::block_width * thread_outputs);
    if (!has_output(within)) return;
    const unsigned origin = matrix_ * shape_.matrix_stride + column_ + within;

    KERNELS_NO_UNROLL
    for (int row = split * step + static_cast<int>(thread / Matrices::block_width);
         row < shape_.rows; row += shape_.partition.splits * step) {
      Fragment<T, loads_per_thread, thread_outputs, Packing::across_outputs> fragment;
      KERNELS_UNROLL
      for (int p = 0; p < loads_per_thread; ++p) {
        fragment.present[p] = p == 0 || p * height < shape_.rows - row;
        fragment.offset[p] = origin + static_cast<unsigned>(row + p * height) * shape_.row_stride;
        fragment.first_index[p] = row + p * height;
      }
      visit(fragment, load(fragment));
    }
  }

  template <class Partial, class Merge, class Take>
  KERNELS_DEVICE void merge(const Partial (&mine)[thread_outputs], const Merge& merge,
                            const Take& take) const {
    unrolled_block_reduce_columns<Matrices::block_width>(mine, merge, take);
  }

 private:
  const Matrices& shape_;
  int matrix_;
  int column_;
};

}  // namespace kernels::detail::reduce
