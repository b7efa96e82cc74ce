// The scales of short scale blocks in a row tile. Adjacent lanes make up a scale block, and find its
// amax by shuffles.
#pragma once

#include "kernels/common/block_reduce.hpp"
#include "kernels/formats/scales.hpp"
#include "kernels/quantize/row_tile.hpp"

#include <algorithm>
#include <cstdint>

namespace kernels::detail::quantize {

/// Writes the scales of the thread's four vectors from `First` on, and gives their factors. A scale
/// block has two lanes or more, and a scale can take three divisions. So odd lanes compute the
/// scales of the odd vectors, and even lanes those of the even ones.
template <int First, class Element, class T, int Vecs>
KERNELS_DEVICE void scale_short_blocks(const QuantizedTensor& quantized, int lanes_log2,
                                       const RowTile<Vecs>& tile, const Vec8<T> (&values)[Vecs],
                                       float (&factors)[Vecs]) {
  constexpr int pairs = vecs_per_thread / 2;
  const Scales<Element> scales(quantized, tile.row());
  const int odd = thread_index() & 1;
  const int lanes = 1 << lanes_log2;

  struct Amaxes {
    uint32_t at[pairs];
  } amaxes;
  KERNELS_UNROLL
  for (int k = 0; k < pairs; ++k) {
    const uint32_t first = values[First + 2 * k].amax_bits();
    const uint32_t second = values[First + 2 * k + 1].amax_bits();
    amaxes.at[k] = std::max(odd != 0 ? second : first, shuffle_xor(odd != 0 ? first : second, 1));
  }
  amaxes = warp_reduce<2>(amaxes, lanes, [](Amaxes a, const Amaxes& b) {
    KERNELS_UNROLL
    for (int k = 0; k < pairs; ++k) a.at[k] = std::max(a.at[k], b.at[k]);
    return a;
  });

  const bool stores_scale = (thread_index() & (lanes - 1)) < 2;
  KERNELS_UNROLL
  for (int k = 0; k < pairs; ++k) {
    const int even = First + 2 * k;
    const uint32_t scale = scales.of_amax(amaxes.at[k]);
    // A short scale block may have elements in the even lane alone.
    const VecPosition vec = tile.vec(even + odd);
    if (stores_scale && vec.rest + odd * vec_size > 0) {
      const int64_t scale_block = vec.first >> (vec_size_log2 + lanes_log2);
      store_scale(quantized, tile.row().scale + quantized.geometry.dims[0].scale(scale_block),
                  scale);
    }
    const float mine = scales.factor(scale);
    const float theirs = float_of(shuffle_xor(bits_in(mine), 1));
    factors[even] = odd != 0 ? theirs : mine;
    factors[even + 1] = odd != 0 ? mine : theirs;
  }
}

}  // namespace kernels::detail::quantize
