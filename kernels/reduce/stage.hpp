// Copies a box of x into shared memory, for tiles. x is read once, but for the packs that
// neighbouring boxes share.
#pragma once

#include "kernels/common/pack.hpp"
#include "kernels/reduce/boxes.hpp"

namespace kernels::detail::reduce {

/// Starts to copy the packs from 0 to `count`.
template <class T, class GapAt>
KERNELS_DEVICE void copy_packs(const T* from, T* to, int count, bool streaming,
                               const GapAt& gap_at) {
  constexpr int width = tile_width(sizeof(T));
  KERNELS_NO_UNROLL
  for (int first = thread_index(); first < count; first += loads_per_thread * block_threads) {
    const T* run = from + first * width;
    T* smem = to + first * width;
    platform::Copy copies[loads_per_thread];
    KERNELS_UNROLL
    for (int p = 0; p < loads_per_thread; ++p) {
      const int ahead = p * block_threads;
      const PackOffsets gap = gap_at(first + ahead);
      copies[p] = {.to = smem + gap.smem_offset + ahead * width,
                   .from = run + gap.offset + ahead * width,
                   .wanted = ahead < count - first};
    }
    platform::copy_async(copies, streaming);
  }
}

/// Copies a box, and returns the address of its first element once the whole block can read it.
template <class T>
KERNELS_DEVICE const T* stage(const Tiles& shape, const T* x, const Box& box) {
  constexpr int width = tile_width(sizeof(T));
  auto* tile = static_cast<T*>(platform::dynamic_shared());
  const int shift = shift_of<width>(shape, box);
  const int64_t start = box.offset - shift;

  const int per_segment = shape.packs_per_segment.divisor();
  const int segments = shape.segmented ? box.extent : 1;
  const auto run = static_cast<unsigned>(shift + shape.inner_span + (box.extent - 1) * shape.pitch);
  const int count =
      shape.segmented ? segments * per_segment : static_cast<int>((run + width - 1) / width);

  // Only the first and the last boxes have packs that reach outside x.
  if (start < 0 ||
      box.offset + (segments - 1) * shape.reduced.stride + int64_t{per_segment} * width >
          shape.span) [[unlikely]] {
    KERNELS_NO_UNROLL
    for (int n = thread_index(); n < count; n += block_threads) {
      const PackOffsets offsets = pack_offsets<width>(shape, box, n);
      const auto has = [&](int i) {
        return offsets.offset + i >= 0 && offsets.offset + i < shape.span;
      };
      if (has(0) && has(width - 1)) {
        platform::copy_async({{tile + offsets.smem_offset, x + offsets.offset, true}}, true);
      } else {
        Pack<T, width>::of([&](int i) {
          return has(i) ? x[offsets.offset + i] : T{};
        }).template store<CacheHint::keep>(tile + offsets.smem_offset);
      }
    }
  } else if (segments > 1) {
    copy_packs(x + start, tile, count, shape.streaming,
               [&](int n) { return segment_gap<width>(shape, shift, n); });
  } else {
    copy_packs(x + start, tile, count, shape.streaming, [](int /*n*/) { return PackOffsets{}; });
  }
  platform::commit_async_copies();
  platform::wait_async_copies(0);
  __syncthreads();
  return tile + shift;
}

/// The staged elements that a thread reads before it uses any.
inline constexpr int max_at_once = 8;

/// Covers the positions below `count` with calls of `visit.operator()<Count>(from)`.
template <class Visit>
KERNELS_DEVICE void in_groups(int count, const Visit& visit) {
  KERNELS_NO_UNROLL
  for (int from = 0; from + max_at_once <= count; from += max_at_once)
    visit.template operator()<max_at_once>(from);
  if ((count & 4) != 0) visit.template operator()<4>(count & -8);
  if ((count & 2) != 0) visit.template operator()<2>(count & -4);
  if ((count & 1) != 0) visit.template operator()<1>(count & -2);
}

/// Folds `element(0)`, `element(1)`, ... of a staged box.
template <int Count, class Fold, class Element, class Index>
KERNELS_DEVICE void add_staged(const Fold& fold, typename Fold::State& state,
                               const Element& element, const Index& index) {
  // The values are loaded first, or the compiler would put the loads inside the fold's conditions,
  // as branches.
  typename Fold::Real values[Count];
  KERNELS_UNROLL
  for (int i = 0; i < Count; ++i) values[i] = fold.value_of(element(i));
  fold.template add<Count>(state, [&](int i) { return values[i]; }, index);
}

}  // namespace kernels::detail::reduce
