// Copies the boxes of the tiles traversal from x to shared memory, as aligned packs, whatever axes
// they cross.
#pragma once

#include "kernels/common/merge.hpp"
#include "kernels/common/pack.hpp"
#include "kernels/reduce/launch.hpp"

namespace kernels::detail::reduce {

/// One step of one tile.
struct Box {
  int64_t offset;
  int64_t first_index;
  /// Its extent along the cut reduced axis.
  int depth;
};

/// Where a pack lies in x and in shared memory.
struct Route {
  int64_t offset;
  int place;
};

/// Copies the packs from 0 to `count`, with all of a thread's loads in flight at once.
template <class T, class RouteOf>
KERNELS_DEVICE void copy_packs(const T* x, T* tile, int count, const RouteOf& route_of) {
  using Packed = Pack<T, pack_width(sizeof(T))>;
  Packed packs[batch_packs];
  int places[batch_packs];
  KERNELS_UNROLL
  for (int p = 0; p < batch_packs; ++p) {
    const int n = p * block_threads + thread_index();
    const Route route = route_of(n);
    places[p] = route.place;
    if (n < count) packs[p] = Packed::template load<Use::last>(x + route.offset);
  }
  KERNELS_UNROLL
  for (int p = 0; p < batch_packs; ++p) {
    if (p * block_threads + thread_index() < count)
      packs[p].template store<Use::again>(tile + places[p]);
  }
}

/// Returns the place of the box's first element, once the whole block can read the box.
template <class T>
KERNELS_DEVICE const T* stage(const Tiles& shape, const T* x, const Box& box) {
  constexpr int width = pack_width(sizeof(T));
  auto* tile = reinterpret_cast<T*>(shared_array<Pack<uint32_t, 4>, tile_packs + 2>());
  const int shift = static_cast<int>((shape.misalignment + box.offset) & (width - 1));
  const int64_t start = box.offset - shift;

  const int per_segment = shape.packs_per_segment.divisor();
  const int segments = shape.segmented ? box.depth : 1;
  const auto run = static_cast<unsigned>(shift + shape.inner_span + (box.depth - 1) * shape.pitch);
  const int count =
      shape.segmented ? segments * per_segment : static_cast<int>((run + width - 1) / width);
  const auto in_one_run = [&](int n) { return Route{start + int64_t{n} * width, n * width}; };
  const auto in_segments = [&](int n) {
    const auto [segment, pack] = shape.packs_per_segment.divide(n);
    const int within = shift + pack * width;
    return Route{start + ((segment * shape.depth.stride + within) & -width),
                 (segment * shape.pitch + within) & -width};
  };

  // Only the first and the last boxes have packs that reach outside x.
  if (start < 0 || box.offset + (segments - 1) * shape.depth.stride + int64_t{per_segment} * width >
                       shape.span) [[unlikely]] {
    KERNELS_NO_UNROLL
    for (int n = thread_index(); n < count; n += block_threads) {
      const Route route = in_segments(n);
      const auto element = [&](int i) {
        return route.offset + i >= 0 && route.offset + i < shape.span ? x[route.offset + i] : T{};
      };
      Pack<T, width>::of(element).template store<Use::again>(tile + route.place);
    }
  } else if (shape.segmented) {
    copy_packs(x, tile, count, in_segments);
  } else {
    copy_packs(x, tile, count, in_one_run);
  }
  __syncthreads();
  return tile + shift;
}

}  // namespace kernels::detail::reduce
