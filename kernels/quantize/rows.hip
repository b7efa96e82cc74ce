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
#include "kernels/quantize/short_blocks.hpp"

#include <cmath>
#include <cstdint>

namespace kernels::detail::quantize {
namespace {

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
  const ShortRowTile tile(quantized.geometry, args.tiling, grid.block());
  platform::grid_dependency_wait();

  Vec8<T> values[vecs_per_thread];
  tile.load(values, args.high_precision);
  float factors[vecs_per_thread];
  scale_short_blocks<Element>(quantized, args.scale_block_lanes_log2, tile, vecs_per_thread, values,
                              factors);

  const Scales<Element> scales(quantized, tile.row());
  uint64_t codes[vecs_per_thread];
  KERNELS_UNROLL
  for (int p = 0; p < vecs_per_thread; ++p) {
    codes[p] = scales.encode_vec(values[p], factors[p]);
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
  const ShortRowTile tile(quantized.geometry, args.tiling, grid.block());
  platform::grid_dependency_wait();
  const Scales<Element> scales(quantized, tile.row());

  uint64_t codes[vecs_per_thread] = {};
  uint32_t stored[vecs_per_thread] = {};
  // The choice of type comes before all loads, as it would make each wait for the one before.
  scales.with_stored([&](const auto* all) KERNELS_INLINE_LAMBDA {
    tile.for_each(quantized.aligned, [&](int p, const VecPosition& vec) KERNELS_INLINE_LAMBDA {
      stored[p] = all[tile.row().scale + quantized.geometry.dims[0].scale_of(vec.first)];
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
