// Quantization and dequantization with scale blocks and codes along the rows.
//
// A thread converts four vectors of 8 elements. Adjacent lanes make up a scale block, and find its
// amax by shuffles. Every byte is read or written once. With a row tile of 4 threads and scale
// blocks of 16, each digit is the thread that converts a vector:
//
//   vectors        [0] [1] [2] [3] [0] [1] [2] [3] [0] [1] [2] [3] [0] [1] [2] [3]
//   scale blocks   |_____| |_____| |_____| |_____| |_____| |_____| |_____| |_____|
#include "kernels/common/block_reduce.hpp"
#include "kernels/formats/scales.hpp"
#include "kernels/quantize/dispatch.hpp"
#include "kernels/quantize/row_tile.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace kernels::detail::quantize {
namespace {

KERNELS_DEVICE int64_t scale_offset(const RowArgs& args, const RowTile& tile,
                                    const VecPosition& vec) {
  return tile.row().scale + args.quantized.geometry.dims[0].scale(
                                vec.first >> (vec_size_log2 + args.scale_block_lanes_log2));
}

/// Writes the scales of the thread's vectors, and gives their factors. A scale block has two lanes
/// or more, and a scale can take three divisions. So odd lanes compute the scales of the odd
/// vectors, and even lanes those of the even ones.
template <class Element, class T>
KERNELS_DEVICE void find_scales(const RowArgs& args, const RowTile& tile,
                                const Vec8<T> (&values)[vecs_per_thread],
                                float (&factors)[vecs_per_thread]) {
  constexpr int pairs = vecs_per_thread / 2;
  const Scales<Element> scales(args.quantized);
  const int odd = thread_index() & 1;
  const int scale_block_lanes = 1 << args.scale_block_lanes_log2;

  struct Amaxes {
    uint32_t at[pairs];
  } amaxes;
  KERNELS_UNROLL
  for (int k = 0; k < pairs; ++k) {
    const uint32_t first = values[2 * k].amax_bits();
    const uint32_t second = values[2 * k + 1].amax_bits();
    amaxes.at[k] = std::max(odd != 0 ? second : first, shuffle_xor(odd != 0 ? first : second, 1));
  }
  amaxes = warp_reduce<2>(amaxes, scale_block_lanes, [](Amaxes a, const Amaxes& b) {
    KERNELS_UNROLL
    for (int k = 0; k < pairs; ++k) a.at[k] = std::max(a.at[k], b.at[k]);
    return a;
  });

  const bool stores_scale = (thread_index() & (scale_block_lanes - 1)) < 2;
  KERNELS_UNROLL
  for (int k = 0; k < pairs; ++k) {
    const uint32_t scale = scales.of_amax(amaxes.at[k]);
    // A short scale block may have elements in the even lane alone.
    const VecPosition vec = tile.vec(2 * k + odd);
    if (stores_scale && vec.rest + odd * vec_size > 0)
      store_scale(args.quantized, scale_offset(args, tile, vec), scale);
    const float mine = scales.factor(scale);
    const float theirs = float_of(shuffle_xor(bits_in(mine), 1));
    factors[2 * k] = odd != 0 ? theirs : mine;
    factors[2 * k + 1] = odd != 0 ? mine : theirs;
  }
}

// Four lanes' 6-bit codes are three words. Stores of whole words leave no holes in a sector, so
// the first three lanes take one each.

KERNELS_DEVICE uint64_t six_bit_word(uint64_t codes) {
  const int lane = thread_index() & 3;
  const int to_next = lane == 1 ? 3 : 1;
  const uint64_t next = shuffle_xor(static_cast<uint32_t>(codes), to_next) |
                        uint64_t{shuffle_xor(static_cast<uint32_t>(codes >> 32), to_next)} << 32;
  return codes >> 16 * lane | next << (48 - 16 * lane);
}

/// `to` is where the vector's own codes start.
template <class Element>
KERNELS_DEVICE void store_six_bit_word(uint8_t* to, uint64_t word, const VecPosition& vec) {
  const int lane = thread_index() & 3;
  if (lane == 3) return;
  if (vec.whole) {
    *reinterpret_cast<uint64_t*>(to + 2 * lane) = word;
  } else if (const int bytes = Codes<Element>::bytes_for(vec.rest) - 2 * lane; bytes > 0) {
    Codes<Element>::scatter(to + 2 * lane, word, 1, bytes);
  }
}

/// A wavefront loads and then computes for long, so others must keep memory busy meanwhile.
template <class T>
inline constexpr int resident_rows = platform::streaming_blocks(SmallFloat<T> ? 6 : 4);

template <class T, class Element>
__global__ void __launch_bounds__(block_threads, resident_rows<T>)
    quantize_rows(KERNELS_PARAMETER RowArgs args, platform::Grid grid) {
  using Coded = Codes<Element>;
  const QuantizedTensor& quantized = args.quantized;
  if (grid.block() >= args.grid_size)
    return write_padding(quantized, grid.block() - args.grid_size);
  const RowTile tile(quantized.geometry, args.tiling, grid.block());
  platform::grid_dependency_wait();

  Vec8<T> values[vecs_per_thread];
  tile.load(values, args.high_precision);
  float factors[vecs_per_thread];
  find_scales<Element>(args, tile, values, factors);

  uint64_t codes[vecs_per_thread];
  KERNELS_UNROLL
  for (int p = 0; p < vecs_per_thread; ++p) {
    codes[p] = Coded::encode([&](int i) { return platform::product(values[p][i], factors[p]); });
    // This is a select rather than a branch, so that the instructions of a thread's vectors can
    // interleave.
    codes[p] = factors[p] != factors[p] ? Coded::all_invalid : codes[p];
    if constexpr (Element::bits == 6) codes[p] = six_bit_word(codes[p]);
  }

  tile.for_each(quantized.aligned, [&](int p, const VecPosition& vec) KERNELS_INLINE_LAMBDA {
    uint8_t* to = Coded::at(quantized, tile.row().code + vec.first);
    if constexpr (Element::bits == 6) {
      store_six_bit_word<Element>(to, codes[p], vec);
    } else {
      Coded::store(to, codes[p], vec.count(), vec.is_whole(quantized.aligned));
    }
  });
}

template <class T, class Element>
__global__ void __launch_bounds__(block_threads)
    dequantize_rows(KERNELS_PARAMETER RowArgs args, platform::Grid grid) {
  using Coded = Codes<Element>;
  const QuantizedTensor& quantized = args.quantized;
  const RowTile tile(quantized.geometry, args.tiling, grid.block());
  platform::grid_dependency_wait();
  const Scales<Element> scales(quantized);

  uint64_t codes[vecs_per_thread] = {};
  uint32_t stored[vecs_per_thread] = {};
  // The choice of type comes before all loads, as it would make each wait for the one before.
  scales.with_stored([&](const auto* all) KERNELS_INLINE_LAMBDA {
    tile.for_each(quantized.aligned, [&](int p, const VecPosition& vec) KERNELS_INLINE_LAMBDA {
      stored[p] = all[scale_offset(args, tile, vec)];
    });
  });
  tile.for_each(quantized.aligned, [&](int p, const VecPosition& vec) KERNELS_INLINE_LAMBDA {
    codes[p] = Coded::load(Coded::at(quantized, tile.row().code + vec.first), vec.count(),
                           vec.is_whole(quantized.aligned));
  });

  Vec8<T> values[vecs_per_thread];
  KERNELS_UNROLL
  for (int p = 0; p < vecs_per_thread; ++p) {
    const float scale = scales.value(stored[p]);
    values[p] =
        scales.template decode_vec<T>(codes[p], [&](int /*i*/) { return scale; }, std::fabs(scale));
  }

  tile.for_each(args.high_precision.aligned,
                [&](int p, const VecPosition& vec) KERNELS_INLINE_LAMBDA {
                  values[p].store(tile.values_of<T>(vec, args.high_precision),
                                  quantized.geometry.dims[0].value_stride, vec.count(),
                                  vec.is_whole(args.high_precision.aligned));
                });
}

}  // namespace

void launch(Direction direction, const RowArgs& args, void* stream) {
  launch_typed(args, args.quantized.element, args.grid_size + padding_grid_size(args.quantized),
               stream, [&]<class T, class Element>(T, Element) {
                 return direction == Direction::encode ? quantize_rows<T, Element>
                                                       : dequantize_rows<T, Element>;
               });
}

}  // namespace kernels::detail::quantize
