// A thread's 8 x 8 elements of a square tile of 128 x 128.
//
// They stay in registers, where the thread can transpose them. So they move as vectors along
// whichever dim a tensor is contiguous in, and no element passes through shared memory.
#pragma once

#include "kernels/formats/codes.hpp"
#include "kernels/formats/vec8.hpp"
#include "kernels/quantize/launch.hpp"

#include <algorithm>
#include <cstdint>

namespace kernels::detail::quantize {

/// The threads along a side of a tile.
inline constexpr int side_threads = tile_side / vec_size;
static_assert(side_threads * side_threads == block_threads);

/// Where a thread's 8 x 8 elements lie in the tensor. `d` is the dim 0 or 1.
class TilePosition {
 public:
  KERNELS_DEVICE TilePosition(const Geometry& geometry, int block) : geometry_(geometry) {
    const auto [rest, across] = geometry.dims[0].parts.divide(block);
    const auto [matrix, down] = geometry.dims[1].parts.divide(rest);
    across_ = static_cast<int>(across);
    down_ = static_cast<int>(down);
    matrix_ = matrix;
  }

  /// The tile's position among the dims after the first two.
  KERNELS_DEVICE int64_t matrix() const { return matrix_; }

  KERNELS_DEVICE int64_t tile_start(int d) const {
    return int64_t{d == 0 ? across_ : down_} * tile_side;
  }
  KERNELS_DEVICE int tile_count(int d) const {
    return at_most(geometry_.dims[d].extent - tile_start(d), tile_side);
  }

  /// The thread's coordinate along a side. 32 threads are 8 across and 4 down: a cache line of
  /// 16-bit values in one direction, and a sector of 8-bit codes in the other.
  static KERNELS_DEVICE int thread_coordinate(int d) {
    const int thread = platform::thread_index();
    return d == 0 ? (thread & 7) | (thread >> 2 & 8) : (thread >> 3 & 3) | (thread >> 4 & 12);
  }

  /// The thread's first element along a dim, the elements from there to the tile's end, and how
  /// many of those it has. The counts can be negative.
  KERNELS_DEVICE int64_t start(int d) const {
    return tile_start(d) + thread_coordinate(d) * vec_size;
  }
  KERNELS_DEVICE int rest(int d) const { return tile_count(d) - thread_coordinate(d) * vec_size; }
  KERNELS_DEVICE int count(int d) const { return std::min(rest(d), int{vec_size}); }

  /// Calls `visit(p, offset, count, whole)` for the vectors along `d` that have elements. The
  /// strides are a tensor's along `d` and across it.
  template <class Visit>
  KERNELS_DEVICE void for_each_vec(int d, int64_t along, int64_t across, bool aligned,
                                   const Visit& visit) const {
    const int64_t corner = start(d) * along + start(1 - d) * across;
    if (aligned && count(0) == vec_size && count(1) == vec_size) {
      KERNELS_UNROLL
      for (int p = 0; p < vec_size; ++p) visit(p, corner + p * across, vec_size, true);
    } else if (count(d) > 0) {
      KERNELS_UNROLL
      for (int p = 0; p < vec_size; ++p) {
        if (p < count(1 - d)) visit(p, corner + p * across, count(d), false);
      }
    }
  }

 private:
  const Geometry& geometry_;
  int across_;
  int down_;
  int64_t matrix_;
};

template <class T>
struct ThreadTile {
  /// The dim that the vectors run along.
  int along = 0;
  Vec8<T> vecs[vec_size];

  KERNELS_DEVICE void orient_along(int d) {
    if (d == along) return;
    const ThreadTile before = *this;
    along = d;
    KERNELS_UNROLL
    for (int p = 0; p < vec_size; ++p) {
      vecs[p] = Vec8<T>::of([&](int i) { return before.vecs[i].element(p); });
    }
  }

  /// The elementwise amax of the 8 vectors.
  KERNELS_DEVICE Vec8<T> amaxes() const {
    Vec8<T> amaxes;
    KERNELS_UNROLL
    for (const Vec8<T>& vec : vecs) amaxes.accumulate_amax(vec);
    return amaxes;
  }
};

/// Transposes 8 x 8 codes, by exchanging ever larger off-diagonal corners.
template <class Element>
KERNELS_DEVICE void transpose(uint64_t (&codes)[vec_size]) {
  KERNELS_UNROLL
  for (int side = 1; side < vec_size; side *= 2) {
    const uint64_t low = Codes<Element>::mask([&](int i) { return (i & side) == 0; });
    KERNELS_UNROLL
    for (int p = 0; p < vec_size; ++p) {
      if ((p & side) != 0) continue;
      const uint64_t changes = (codes[p] >> side * Element::bits ^ codes[p + side]) & low;
      codes[p] ^= changes << side * Element::bits;
      codes[p + side] ^= changes;
    }
  }
}

}  // namespace kernels::detail::quantize
