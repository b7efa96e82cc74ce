// Quantization and dequantization with blocks and codes along the rows.
//
// A lane converts pieces of 8 elements, and adjacent lanes make a block: they agree on its greatest
// magnitude by lane exchanges. Every byte is read or written once.
#include "kernels/common/block_reduce.hpp"
#include "kernels/quantize/dispatch.hpp"
#include "kernels/quantize/scales.hpp"
#include "kernels/quantize/stretch.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace kernels::detail::quantize {
namespace {

KERNELS_DEVICE int64_t scale_offset(const RowArgs& args, const Stretch& stretch,
                                    const Piece& piece) {
  return stretch.row().scale +
         args.narrow.geometry.dims[0].scale(piece.first >> (piece_log2 + args.block_lanes_log2));
}

/// Writes the scales of the lane's pieces, and gives their factors. A block has two lanes or more,
/// and a scale can take three divisions, so odd lanes see to the odd pieces and even ones to the
/// even.
template <class Element, class T>
KERNELS_DEVICE void find_scales(const RowArgs& args, const Stretch& stretch,
                                const Values<T> (&values)[pieces_per_lane],
                                float (&factors)[pieces_per_lane]) {
  constexpr int pairs = pieces_per_lane / 2;
  const Scales<Element> scales(args.narrow);
  const int odd = thread_index() & 1;
  const int block_lanes = 1 << args.block_lanes_log2;

  struct Peaks {
    uint32_t at[pairs];
  } peaks;
  KERNELS_UNROLL
  for (int k = 0; k < pairs; ++k) {
    const uint32_t first = values[2 * k].peak_bits();
    const uint32_t second = values[2 * k + 1].peak_bits();
    peaks.at[k] = std::max(odd != 0 ? second : first, shuffle_xor(odd != 0 ? first : second, 1));
  }
  peaks = warp_reduce<2>(peaks, block_lanes, [](Peaks a, const Peaks& b) {
    KERNELS_UNROLL
    for (int k = 0; k < pairs; ++k) a.at[k] = std::max(a.at[k], b.at[k]);
    return a;
  });

  const bool leads = (thread_index() & (block_lanes - 1)) < 2;
  KERNELS_UNROLL
  for (int k = 0; k < pairs; ++k) {
    const uint32_t scale = scales.of_peak(peaks.at[k]);
    // A short block may have elements in the even lane alone.
    const Piece piece = stretch.piece(2 * k + odd);
    if (leads && piece.rest + odd * piece_elements > 0)
      store_scale(args.narrow, scale_offset(args, stretch, piece), scale);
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

/// `to` is where the piece's own codes start.
template <class Element>
KERNELS_DEVICE void store_six_bit_word(uint8_t* to, uint64_t word, const Piece& piece) {
  const int lane = thread_index() & 3;
  if (lane == 3) return;
  if (piece.whole) {
    *reinterpret_cast<uint64_t*>(to + 2 * lane) = word;
  } else if (const int bytes = Codes<Element>::bytes_for(piece.rest) - 2 * lane; bytes > 0) {
    Codes<Element>::scatter(to + 2 * lane, word, 1, bytes);
  }
}

/// A wave loads and then computes for long, so others must keep memory busy meanwhile.
template <class T>
inline constexpr int resident_rows = platform::streaming_blocks(SmallFloat<T> ? 6 : 4);

template <class T, class Element>
__global__ void __launch_bounds__(block_threads, resident_rows<T>)
    quantize_rows(KERNELS_PARAMETER RowArgs args, platform::Grid grid) {
  using Coded = Codes<Element>;
  const Narrow& narrow = args.narrow;
  if (grid.block() >= args.blocks) return write_padding(narrow, grid.block() - args.blocks);
  const Stretch stretch(narrow.geometry, args.stretches, grid.block());
  platform::grid_dependency_wait();

  Values<T> values[pieces_per_lane];
  stretch.load(values, args.wide);
  float factors[pieces_per_lane];
  find_scales<Element>(args, stretch, values, factors);

  uint64_t codes[pieces_per_lane];
  KERNELS_UNROLL
  for (int p = 0; p < pieces_per_lane; ++p) {
    codes[p] = Coded::encode([&](int i) { return platform::product(values[p][i], factors[p]); });
    // A choice rather than a branch, so that the instructions of a lane's pieces can interleave.
    codes[p] = factors[p] != factors[p] ? Coded::all_invalid : codes[p];
    if constexpr (Element::bits == 6) codes[p] = six_bit_word(codes[p]);
  }

  stretch.for_each(narrow.aligned, [&](int p, const Piece& piece) KERNELS_INLINE_LAMBDA {
    uint8_t* to = Coded::at(narrow, stretch.row().code + piece.first);
    if constexpr (Element::bits == 6) {
      store_six_bit_word<Element>(to, codes[p], piece);
    } else {
      Coded::store(to, codes[p], piece.count(), piece.is_whole(narrow.aligned));
    }
  });
}

template <class T, class Element>
__global__ void __launch_bounds__(block_threads)
    dequantize_rows(KERNELS_PARAMETER RowArgs args, platform::Grid grid) {
  using Coded = Codes<Element>;
  const Narrow& narrow = args.narrow;
  const Stretch stretch(narrow.geometry, args.stretches, grid.block());
  platform::grid_dependency_wait();
  const Scales<Element> scales(narrow);

  uint64_t codes[pieces_per_lane] = {};
  uint32_t stored[pieces_per_lane] = {};
  // The choice of type comes before all loads, as it would make each wait for the one before.
  scales.with_stored([&](const auto* all) KERNELS_INLINE_LAMBDA {
    stretch.for_each(narrow.aligned, [&](int p, const Piece& piece) KERNELS_INLINE_LAMBDA {
      stored[p] = all[scale_offset(args, stretch, piece)];
    });
  });
  stretch.for_each(narrow.aligned, [&](int p, const Piece& piece) KERNELS_INLINE_LAMBDA {
    codes[p] = Coded::load(Coded::at(narrow, stretch.row().code + piece.first), piece.count(),
                           piece.is_whole(narrow.aligned));
  });

  Values<T> values[pieces_per_lane];
  KERNELS_UNROLL
  for (int p = 0; p < pieces_per_lane; ++p) {
    const float scale = scales.value(stored[p]);
    values[p] = scales.template decode_piece<T>(
        codes[p], [&](int /*i*/) { return scale; }, std::fabs(scale));
  }

  stretch.for_each(args.wide.aligned, [&](int p, const Piece& piece) KERNELS_INLINE_LAMBDA {
    values[p].store(stretch.values_of<T>(piece, args.wide), narrow.geometry.dims[0].value_stride,
                    piece.count(), piece.is_whole(args.wide.aligned));
  });
}

}  // namespace

void launch(Direction direction, const RowArgs& args, void* stream) {
  launch_typed(args, args.narrow.element, args.blocks + padding_blocks(args.narrow), stream,
               [&]<class T, class Element>(T, Element) {
                 return direction == Direction::encode ? quantize_rows<T, Element>
                                                       : dequantize_rows<T, Element>;
               });
}

}  // namespace kernels::detail::quantize
