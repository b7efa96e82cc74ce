// A lane's pieces of a stretch of one row. Adjacent lanes take adjacent pieces, several times over.
#pragma once

#include "kernels/quantize/piece.hpp"

#include <algorithm>
#include <cstdint>

namespace kernels::detail::quantize {

struct Piece {
  /// Its place in the row, in elements.
  int64_t first;
  /// The elements from its first to the row's end, or some number from 32 on.
  int rest;
  /// Whether it and its neighbours are known to be whole, among the values and among the codes.
  bool whole;

  KERNELS_DEVICE int count() const { return std::min(rest, int{piece_elements}); }
  KERNELS_DEVICE bool is_whole(bool aligned) const {
    return whole || (aligned && rest >= piece_elements);
  }
};

class Stretch {
 public:
  KERNELS_DEVICE Stretch(const Geometry& geometry, const Stretches& stretches, int block)
      : along_(geometry.dims[0]), lanes_log2_(stretches.lanes_log2) {
    constexpr int longest = pieces_per_lane * block_threads * piece_elements;
    const int thread = platform::thread_index();
    const int64_t group = int64_t{block} * (block_threads >> lanes_log2_) + (thread >> lanes_log2_);
    const auto [row, stretch] = along_.parts.divide(group);
    const int lane = thread & ((1 << lanes_log2_) - 1);
    first_ = ((stretch * pieces_per_lane << lanes_log2_) + lane) * piece_elements;
    rest_ = row < stretches.rows ? at_most(along_.extent - first_, 2 * longest) : -longest;
    row_ = geometry.offsets(row, 1);
  }

  KERNELS_DEVICE const Offsets& row() const { return row_; }

  KERNELS_DEVICE Piece piece(int p, bool whole = false) const {
    const int ahead = p * piece_elements << lanes_log2_;
    return {.first = first_ + ahead, .rest = rest_ - ahead, .whole = whole};
  }

  /// Calls `visit(p, piece)` for those with elements. In the first loop, which nearly all lanes
  /// take, the compiler drops every test on the piece.
  template <class Visit>
  KERNELS_DEVICE void for_each(bool aligned, const Visit& visit) const {
    const int neighbours_after = ~platform::thread_index() & (min_stretch_lanes - 1);
    if (aligned && piece(pieces_per_lane - 1).rest >= (1 + neighbours_after) * piece_elements) {
      KERNELS_UNROLL
      for (int p = 0; p < pieces_per_lane; ++p) visit(p, piece(p, true));
      return;
    }
    KERNELS_UNROLL
    for (int p = 0; p < pieces_per_lane; ++p) {
      if (piece(p).rest > 0) visit(p, piece(p));
    }
  }

  template <class T>
  KERNELS_DEVICE T* values_of(const Piece& piece, const Wide& wide) const {
    return static_cast<T*>(wide.data) + row_.value +
           piece.first * (piece.whole ? 1 : along_.value_stride);
  }

  /// A hint of last use would cost 3 to 8%.
  template <class T>
  KERNELS_DEVICE void load(Values<T> (&values)[pieces_per_lane], const Wide& wide) const {
    for_each(wide.aligned, [&](int p, const Piece& piece) KERNELS_INLINE_LAMBDA {
      values[p] =
          Values<T>::template load<CacheHint::keep>(values_of<T>(piece, wide), along_.value_stride,
                                                    piece.count(), piece.is_whole(wide.aligned));
    });
  }

 private:
  const Dim& along_;
  int lanes_log2_;
  int64_t first_;
  int rest_;
  Offsets row_;
};

}  // namespace kernels::detail::quantize
