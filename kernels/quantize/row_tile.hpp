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

class RowTile {
 public:
  KERNELS_DEVICE RowTile(const Geometry& geometry, const RowTiling& tiling, int block)
      : along_(geometry.dims[0]), threads_log2_(tiling.threads_log2) {
    constexpr int longest = vecs_per_thread * block_threads * vec_size;
    const int thread = platform::thread_index();
    const int64_t group =
        int64_t{block} * (block_threads >> threads_log2_) + (thread >> threads_log2_);
    const auto [row, tile] = along_.parts.divide(group);
    const int thread_in_tile = thread & ((1 << threads_log2_) - 1);
    first_ = ((tile * vecs_per_thread << threads_log2_) + thread_in_tile) * vec_size;
    rest_ = row < tiling.rows ? at_most(along_.extent - first_, 2 * longest) : -longest;
    row_ = geometry.offsets(row, 1);
  }

  KERNELS_DEVICE const Offsets& row() const { return row_; }

  KERNELS_DEVICE VecPosition vec(int p, bool whole = false) const {
    const int ahead = p * vec_size << threads_log2_;
    return {.first = first_ + ahead, .rest = rest_ - ahead, .whole = whole};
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
    return static_cast<T*>(high_precision.data) + row_.value +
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
  int threads_log2_;
  int64_t first_;
  int rest_;
  Offsets row_;
};

}  // namespace kernels::detail::quantize
