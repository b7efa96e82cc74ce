// A thread's vectors in a tile of one row. They are striped: adjacent threads take adjacent
// vectors, as rows.hip draws.
#pragma once

#include "kernels/formats/vec8.hpp"
#include "kernels/quantize/launch.hpp"

#include <algorithm>
#include <cstdint>

namespace kernels::detail::quantize {

struct VecPosition {
  /// The index of the vector's first element in the row.
  int64_t first;
  /// The elements from there to the row's end. Beyond 32, it is only a lower bound.
  int rest;
  /// Whether the vector and its neighbours are known to be whole, among the values and among the
  /// codes.
  bool whole;

  KERNELS_DEVICE int count() const { return std::min(rest, int{vec_size}); }
  KERNELS_DEVICE bool is_whole(bool aligned) const {
    return whole || (aligned && rest >= vec_size);
  }
};

/// What ShortRowTile and LongRowTile share. A thread has up to `Vecs` vectors.
template <int Vecs>
class RowTile {
 public:
  KERNELS_DEVICE const Offsets& row() const { return row_; }

  KERNELS_DEVICE VecPosition vec(int p, bool whole = false) const {
    const int ahead = p * vec_size << threads_log2_;
    return {.first = first_ + ahead, .rest = rest_ - ahead, .whole = whole};
  }

 protected:
  KERNELS_DEVICE explicit RowTile(int threads_log2) : threads_log2_(threads_log2) {}

  KERNELS_DEVICE int threads_log2() const { return threads_log2_; }

  /// The groups of threads in a block, and the thread's group among them.
  KERNELS_DEVICE int groups() const { return block_threads >> threads_log2_; }
  KERNELS_DEVICE int group() const { return platform::thread_index() >> threads_log2_; }

  /// Places the thread in a tile that has `length` elements from `start` on.
  KERNELS_DEVICE void place(const Offsets& row, int64_t start, int length) {
    const int in_tile = (platform::thread_index() & ((1 << threads_log2_) - 1)) * vec_size;
    row_ = row;
    first_ = start + in_tile;
    rest_ = length - in_tile;
  }

 private:
  int threads_log2_;
  int64_t first_ = 0;
  int rest_ = 0;
  Offsets row_;
};

/// A tile of the row kernels, in which nearly every thread has all its four vectors.
class ShortRowTile : public RowTile<vecs_per_thread> {
 public:
  KERNELS_DEVICE ShortRowTile(const Geometry& geometry, const RowTiling& tiling, int block)
      : RowTile(tiling.threads_log2), along_(geometry.dims[0]) {
    constexpr int longest = vecs_per_thread * block_threads * vec_size;
    const auto [row, tile] = along_.parts.divide(int64_t{block} * groups() + group());
    const int64_t start = tile * vecs_per_thread * vec_size << tiling.threads_log2;
    place(geometry.offsets(row, 1), start,
          row < tiling.rows ? at_most(along_.extent - start, 2 * longest) : 0);
  }

  /// Calls `visit(p, vec)` for the vectors that have elements. In the first loop, which nearly all
  /// threads take, the compiler drops every bounds check.
  template <class Visit>
  KERNELS_DEVICE void for_each(bool aligned, const Visit& visit) const {
    const int neighbours_after = ~platform::thread_index() & (min_row_tile_threads - 1);
    if (aligned && vec(vecs_per_thread - 1).rest >= (1 + neighbours_after) * vec_size) {
      KERNELS_UNROLL
      for (int p = 0; p < vecs_per_thread; ++p) visit(p, vec(p, true));
      return;
    }
    KERNELS_UNROLL
    for (int p = 0; p < vecs_per_thread; ++p) {
      if (vec(p).rest > 0) visit(p, vec(p));
    }
  }

  template <class T>
  KERNELS_DEVICE T* values_of(const VecPosition& vec,
                              const HighPrecisionTensor& high_precision) const {
    return static_cast<T*>(high_precision.data) + row().value +
           vec.first * (vec.whole ? 1 : along_.value_stride);
  }

  /// Loads the thread's vectors. A streaming hint would cost 3 to 8%.
  template <class T>
  KERNELS_DEVICE void load(Vec8<T> (&values)[vecs_per_thread],
                           const HighPrecisionTensor& high_precision) const {
    for_each(high_precision.aligned, [&](int p, const VecPosition& vec) KERNELS_INLINE_LAMBDA {
      values[p] = Vec8<T>::template load<CacheHint::keep>(values_of<T>(vec, high_precision),
                                                          along_.value_stride, vec.count(),
                                                          vec.is_whole(high_precision.aligned));
    });
  }

 private:
  const Dim& along_;
};

}  // namespace kernels::detail::quantize
