// The scales of short scale blocks in a row tile. Adjacent lanes make up a scale block, and find
// its amax by shuffles.
//
// A scale can take three divisions, which all those lanes would repeat. So they take several
// vectors at a time, and each lane computes the scale of one.
#pragma once

#include "kernels/common/block_reduce.hpp"
#include "kernels/formats/scales.hpp"
#include "kernels/quantize/row_tile.hpp"

#include <algorithm>
#include <cstdint>

namespace kernels::detail::quantize {

/// Of `Count` adjacent lanes, the one numbered i gets the greatest of their `amax(i)`.
template <int Count, class Amax>
KERNELS_DEVICE uint32_t reduce_scatter(const Amax& amax) {
  if constexpr (Count == 1) {
    return amax(0);
  } else {
    constexpr int half = Count / 2;
    const uint32_t low = reduce_scatter<half>(amax);
    const uint32_t high = reduce_scatter<half>([&](int i) { return amax(half + i); });
    const bool is_high = (thread_index() & half) != 0;
    return std::max(is_high ? high : low, shuffle_xor(is_high ? low : high, half));
  }
}

/// Writes the scales of the thread's `Count` vectors from `first` on, and gives their factors. A
/// scale block has that many lanes, or more.
template <int Count, class Element, class T, int Vecs>
KERNELS_DEVICE void scale_vecs(const QuantizedTensor& quantized, const Scales<Element>& scales,
                               int lanes_log2, const RowTile<Vecs>& tile, int first,
                               const Vec8<T> (&values)[Vecs], float (&factors)[Vecs]) {
  uint32_t amax = reduce_scatter<Count>([&](int i) { return values[first + i].amax_bits(); });
  KERNELS_UNROLL
  for (int mask = Count; mask < max_row_scale_block / vec_size; mask *= 2) {
    if (mask < 1 << lanes_log2) amax = std::max(amax, shuffle_xor(amax, mask));
  }
  const uint32_t scale = scales.of_amax(amax);

  const int lane = thread_index() & ((1 << lanes_log2) - 1);
  const VecPosition vec = tile.vec(first + lane);
  // A short scale block may have elements in its first lane alone.
  if (lane < Count && vec.rest + lane * vec_size > 0) {
    const int64_t scale_block = vec.first >> (vec_size_log2 + lanes_log2);
    store_scale(quantized, tile.row().scale + quantized.geometry.dims[0].scale(scale_block), scale);
  }

  const float factor = scales.factor(scale);
  KERNELS_UNROLL
  for (int i = 0; i < Count; ++i) factors[first + i] = shuffle_xor(factor, (lane % Count) ^ i);
}

/// Writes the scales of the thread's first `count` vectors or a few more, and gives their factors.
/// A scale block has two lanes or more.
template <class Element, class T, int Vecs>
KERNELS_DEVICE void scale_short_blocks(const QuantizedTensor& quantized, int lanes_log2,
                                       const RowTile<Vecs>& tile, int count,
                                       const Vec8<T> (&values)[Vecs], float (&factors)[Vecs]) {
  const Scales<Element> scales(quantized, tile.row());
  const auto in_groups_of = [&]<int Count>() KERNELS_INLINE_LAMBDA {
    KERNELS_UNROLL
    for (int first = 0; first < Vecs; first += Count) {
      if (first < count)
        scale_vecs<Count>(quantized, scales, lanes_log2, tile, first, values, factors);
    }
  };
  if (lanes_log2 > 1) {
    in_groups_of.template operator()<4>();
  } else {
    in_groups_of.template operator()<2>();
  }
}

}  // namespace kernels::detail::quantize
