// Quantization and dequantization where blocks or codes run across the rows: column blocks, square
// blocks, transposed codes, and both directions from one read.
//
// A block of threads takes a tile, and each lane a square of it. The lanes' peaks meet in shared
// memory, where one thread for each block finds its scale. Every byte is read or written once.
#include "kernels/common/block_reduce.hpp"
#include "kernels/quantize/dispatch.hpp"
#include "kernels/quantize/scales.hpp"
#include "kernels/quantize/square.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace kernels::detail::quantize {
namespace {

/// A number for each line of a tile, at each of `Places` places along the lines.
template <int Places>
class LineTable {
 public:
  KERNELS_DEVICE float& at(int place, int line) {
    return reinterpret_cast<float*>(packs_[place])[line];
  }

  /// The lane's 8 lines.
  KERNELS_DEVICE Values<float> read(int place, const TileBlocks& shape) const {
    const int first = 2 * Seat::lane(1 - shape.along);
    return {{packs_[place][first], packs_[place][first + 1]}};
  }
  KERNELS_DEVICE void write(int place, const TileBlocks& shape, const Values<float>& numbers) {
    const int first = 2 * Seat::lane(1 - shape.along);
    packs_[place][first] = numbers.packs[0];
    packs_[place][first + 1] = numbers.packs[1];
  }

 private:
  /// One pack more keeps the places on separate banks.
  Pack<float, 4> packs_[Places][tile_side / 4 + 1];
};

/// A place for each lane along a line, and one for each block.
using PeakTable = LineTable<side_lanes>;
using ScaleTable = LineTable<tile_side / min_block>;

KERNELS_DEVICE int lanes_log2_of(const TileBlocks& shape) { return shape.length_log2 - piece_log2; }

/// Calls `visit(place, line, offset, exists)` for each line of each of the tile's blocks, in whole
/// waves. The offset is that of the block's scale.
template <class Visit>
KERNELS_DEVICE void for_each_block_line(const TileBlocks& shape, const Narrow& narrow,
                                        const Seat& seat, int64_t matrix_scale,
                                        const Visit& visit) {
  const int along = shape.along;
  const int places_log2 = tile_log2 - shape.length_log2;
  KERNELS_NO_UNROLL
  for (int i = thread_index(); i < tile_side << places_log2; i += block_threads) {
    const int place = shape.lines_fastest ? i >> tile_log2 : i & ((1 << places_log2) - 1);
    const int line = shape.lines_fastest ? i & (tile_side - 1) : i >> places_log2;
    const Dim* dims = narrow.geometry.dims;
    const int64_t offset =
        matrix_scale + dims[along].scale((seat.tile_start(along) >> shape.length_log2) + place) +
        dims[1 - along].scale((seat.tile_start(1 - along) + line) >> shape.lines_log2);
    visit(place, line, offset,
          place << shape.length_log2 < seat.tile_count(along) && line < seat.tile_count(1 - along));
  }
}

/// Each of the lane's lines' peak, or where a block has several lines, the square's for them all.
template <class T>
KERNELS_DEVICE Values<float> line_peaks(const Square<T>& square, const TileBlocks& shape) {
  if (shape.lines_log2 == 0 && square.along == shape.along)
    return Values<float>::of([&](int p) { return float_of(square.pieces[p].peak_bits()); });
  const Values<T> peaks = square.peaks();
  if (shape.lines_log2 == 0) return Values<float>::of([&](int i) { return peaks[i]; });
  const float peak = float_of(peaks.peak_bits());
  return Values<float>::of([&](int /*i*/) { return peak; });
}

KERNELS_DEVICE uint32_t block_peak(PeakTable& peaks, const TileBlocks& shape, int place, int line) {
  // Where a block has several lines, adjacent threads take one square's each, and then merge.
  const int within = (1 << shape.lines_log2) - 1;
  const int source = (line & ~within) | (line * piece_elements & within);
  const auto greater = [](uint32_t a, uint32_t b) { return std::max(a, b); };
  uint32_t peak = 0;
  KERNELS_NO_UNROLL
  for (int lane = 0; lane < 1 << lanes_log2_of(shape); lane += 2) {
    const int first = (place << lanes_log2_of(shape)) + lane;
    peak = greater(peak,
                   greater(bits_in(peaks.at(first, source)), bits_in(peaks.at(first + 1, source))));
  }
  return warp_reduce(peak, (within + 1) / piece_elements, greater);
}

/// Gives each element of a square the number of its line.
class LineNumbers {
 public:
  KERNELS_DEVICE LineNumbers(const Values<float>& numbers, bool pieces_are_lines)
      : numbers_(numbers), pieces_are_lines_(pieces_are_lines) {}

  KERNELS_DEVICE float operator()(int piece, int i) const {
    // A choice between two places, rather than two values, would keep the numbers out of registers.
    const float of_piece = numbers_[piece];
    const float of_element = numbers_[i];
    return pieces_are_lines_ ? of_piece : of_element;
  }

  /// The greatest magnitude, or NaN.
  KERNELS_DEVICE float peak() const { return float_of(numbers_.peak_bits()); }

  /// The bits of a piece's codes whose numbers are NaN.
  template <class Element>
  KERNELS_DEVICE uint64_t nan_mask(int piece) const {
    const uint64_t crossing = Codes<Element>::mask([&](int i) { return std::isnan(numbers_[i]); });
    const uint64_t own = std::isnan(numbers_[piece]) ? ~uint64_t{0} : 0;
    return pieces_are_lines_ ? own : crossing;
  }

 private:
  Values<float> numbers_;
  bool pieces_are_lines_;
};

/// Calls `visit(p, address, count, whole)`.
template <class Element, class Visit>
KERNELS_DEVICE void for_each_code_piece(const Narrow& narrow, const Seat& seat, int64_t matrix_code,
                                        const Visit& visit) {
  seat.for_each_piece(narrow.packed, 1, narrow.geometry.dims[1 - narrow.packed].code_stride,
                      narrow.aligned,
                      [&](int p, int64_t offset, int count, bool whole) KERNELS_INLINE_LAMBDA {
                        visit(p, Codes<Element>::at(narrow, matrix_code + offset), count, whole);
                      });
}

/// Calls `visit(p, address, stride, count, whole)`.
template <class T, class Visit>
KERNELS_DEVICE void for_each_value_piece(const TileArgs& args, const Seat& seat,
                                         int64_t matrix_value, const Visit& visit) {
  const Dim* dims = args.narrows[0].geometry.dims;
  T* matrix = static_cast<T*>(args.wide.data) + matrix_value;
  seat.for_each_piece(0, dims[0].value_stride, dims[1].value_stride, args.wide.aligned,
                      [&](int p, int64_t offset, int count, bool whole) KERNELS_INLINE_LAMBDA {
                        visit(p, matrix + offset, dims[0].value_stride, count, whole);
                      });
}

template <class Element, class T>
KERNELS_DEVICE void encode(const Square<T>& square, const LineNumbers& factors,
                           uint64_t (&codes)[piece_elements]) {
  KERNELS_UNROLL
  for (int p = 0; p < piece_elements; ++p) {
    codes[p] = Codes<Element>::encode(
        [&](int i) { return platform::product(square.pieces[p][i], factors(p, i)); });
  }
  if (!std::isnan(factors.peak())) return;
  KERNELS_UNROLL
  for (int p = 0; p < piece_elements; ++p) {
    const uint64_t mask = factors.nan_mask<Element>(p);
    codes[p] = (codes[p] & ~mask) | (Codes<Element>::all_invalid & mask);
  }
}

/// A block loads, computes and stores in turn, so others must keep memory busy meanwhile.
template <class T>
inline constexpr int resident_tiles = platform::streaming_blocks(SmallFloat<T> ? 3 : 2);

template <class T, class Element>
__global__ void __launch_bounds__(block_threads, resident_tiles<T>)
    quantize_tiles(KERNELS_PARAMETER TileArgs passed, platform::Grid grid) {
  const auto& args = platform::parameters(passed);
  __shared__ PeakTable peaks;
  __shared__ ScaleTable factors;
  if (grid.block() >= args.blocks) {
    KERNELS_NO_UNROLL
    for (int n = 0; n < args.count; ++n) write_padding(args.narrows[n], grid.block() - args.blocks);
    return;
  }
  const Seat seat(args.narrows[0].geometry, platform::opaque(grid.block()));
  const int64_t matrix_value = args.narrows[0].geometry.offsets(seat.matrix(), 2).value;
  platform::grid_dependency_wait();

  Square<T> square;
  for_each_value_piece<T>(
      args, seat, matrix_value,
      [&](int p, const T* from, int64_t stride, int count, bool whole) KERNELS_INLINE_LAMBDA {
        square.pieces[p] =
            Values<T>::template load<CacheHint::prefetch_line>(from, stride, count, whole);
      });

  // Each table is rewritten only after the barrier that its last readers have passed.
  KERNELS_NO_UNROLL
  for (int n = 0; n < args.count; ++n) {
    const Narrow& narrow = platform::parameters(passed).narrows[n];
    const TileBlocks& shape = args.shapes[n];
    const Offsets matrix = narrow.geometry.offsets(seat.matrix(), 2);
    const Scales<Element> scales(narrow);
    peaks.write(Seat::lane(shape.along), shape, line_peaks(square, shape));
    __syncthreads();

    for_each_block_line(
        shape, narrow, seat, matrix.scale,
        [&](int place, int line, int64_t offset, bool exists) KERNELS_INLINE_LAMBDA {
          const uint32_t scale = scales.of_peak(block_peak(peaks, shape, place, line));
          if (exists && (line & ((1 << shape.lines_log2) - 1)) == 0)
            store_scale(narrow, offset, scale);
          factors.at(place, line) = scales.factor(scale);
        });
    __syncthreads();

    square.turn_along(narrow.packed);
    uint64_t codes[piece_elements];
    const int place = Seat::lane(shape.along) >> lanes_log2_of(shape);
    encode<Element>(square, {factors.read(place, shape), narrow.packed == shape.along}, codes);
    for_each_code_piece<Element>(
        narrow, seat, matrix.code,
        [&](int p, uint8_t* to, int count, bool whole)
            KERNELS_INLINE_LAMBDA { Codes<Element>::store(to, codes[p], count, whole); });
  }
}

/// The values of the scales of the lane's lines.
template <class Element>
KERNELS_DEVICE Values<float> line_scales(const Narrow& narrow, const TileBlocks& shape,
                                         const Seat& seat, int64_t matrix_scale) {
  const Dim* dims = narrow.geometry.dims;
  const int along = shape.along;
  const int64_t first = matrix_scale + dims[along].scale(seat.start(along) >> shape.length_log2) +
                        dims[1 - along].scale(seat.start(1 - along) >> shape.lines_log2);
  const int lines = seat.count(along) > 0 ? seat.count(1 - along) : 0;
  const Scales<Element> scales(narrow);
  uint32_t stored[piece_elements] = {};
  scales.with_stored([&](const auto* all) KERNELS_INLINE_LAMBDA {
    KERNELS_UNROLL
    for (int i = 0; i < piece_elements; ++i) {
      // Each bit of an index has its own stride, so the offsets of its parts add up.
      if (i < lines) stored[i] = all[first + dims[1 - along].scale(i >> shape.lines_log2)];
    }
  });
  return Values<float>::of([&](int i) { return scales.value(stored[i]); });
}

template <class T, class Element>
__global__ void __launch_bounds__(block_threads, platform::streaming_blocks(4))
    dequantize_tiles(KERNELS_PARAMETER TileArgs passed, platform::Grid grid) {
  const auto& args = platform::parameters(passed);
  const Narrow& narrow = args.narrows[0];
  const TileBlocks& shape = args.shapes[0];
  const Seat seat(narrow.geometry, grid.block());
  const Offsets matrix = narrow.geometry.offsets(seat.matrix(), 2);
  platform::grid_dependency_wait();
  const Scales<Element> scales(narrow);

  uint64_t codes[piece_elements] = {};
  for_each_code_piece<Element>(
      narrow, seat, matrix.code,
      [&](int p, const uint8_t* from, int count, bool whole)
          KERNELS_INLINE_LAMBDA { codes[p] = Codes<Element>::load(from, count, whole); });
  const LineNumbers numbers(line_scales<Element>(narrow, shape, seat, matrix.scale),
                            shape.along == 0);

  // Codes take fewer registers to turn than values, which can then leave one piece at a time.
  if (narrow.packed != 0) turn<Element>(codes);
  for_each_value_piece<T>(args, seat, matrix.value,
                          [&](int p, T* to, int64_t stride, int count, bool whole)
                              KERNELS_INLINE_LAMBDA {
                                const auto scale = [&](int i) { return numbers(p, i); };
                                scales.template decode_piece<T>(codes[p], scale, numbers.peak())
                                    .store(to, stride, count, whole);
                              });
}

}  // namespace

void launch(Direction direction, const TileArgs& args, void* stream) {
  const int64_t padding =
      std::max(padding_blocks(args.narrows[0]), padding_blocks(args.narrows[args.count - 1]));
  launch_typed(args, args.narrows[0].element, args.blocks + padding, stream,
               [&]<class T, class Element>(T, Element) {
                 return direction == Direction::encode ? quantize_tiles<T, Element>
                                                       : dequantize_tiles<T, Element>;
               });
}

}  // namespace kernels::detail::quantize
