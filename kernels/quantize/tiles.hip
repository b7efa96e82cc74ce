// Quantization and dequantization where scale blocks or codes run across the rows: column blocks,
// square blocks, transposed codes, and both directions from one read.
//
// A thread block takes a square tile of 128 x 128, and each thread 8 x 8 elements of it:
//
//                    contiguous dim
//                    0-7  8-15  ...  56-63   64-71  ...  120-127
//   other dim 0-7    t0   t1    ...  t7      t32    ...  t39
//             8-15   t8   t9    ...  t15     t40    ...  t47
//             ...
//             32-39  t64  t65   ...  t71     t96    ...  t103
//
// The threads' amaxes meet in shared memory, where each scale block's scale is computed. Every byte
// is read or written once. Below, a row runs in the direction of the scale blocks, whichever dim
// that is.
#include "kernels/common/block_reduce.hpp"
#include "kernels/formats/scales.hpp"
#include "kernels/quantize/dispatch.hpp"
#include "kernels/quantize/thread_tile.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace kernels::detail::quantize {
namespace {

/// A table in shared memory, with `Columns` numbers for each row of a tile.
template <int Columns>
class RowTable {
 public:
  KERNELS_DEVICE float& at(int column, int row) {
    return reinterpret_cast<float*>(packs_[column])[row];
  }

  /// Reads one column's numbers for the thread's 8 rows.
  KERNELS_DEVICE Vec8<float> read(int column, const ScaleBlockShape& shape) const {
    const int first = 2 * TilePosition::thread_coordinate(1 - shape.along);
    return {{packs_[column][first], packs_[column][first + 1]}};
  }
  KERNELS_DEVICE void write(int column, const ScaleBlockShape& shape, const Vec8<float>& numbers) {
    const int first = 2 * TilePosition::thread_coordinate(1 - shape.along);
    packs_[column][first] = numbers.packs[0];
    packs_[column][first + 1] = numbers.packs[1];
  }

 private:
  /// One pack of padding avoids bank conflicts between the columns.
  Pack<float, 4> packs_[Columns][tile_side / 4 + 1];
};

/// The first table has a column for each thread along a row, and the second one for each scale
/// block.
using AmaxTable = RowTable<side_threads>;
using ScaleTable = RowTable<tile_side / min_scale_block>;

KERNELS_DEVICE int threads_log2_of(const ScaleBlockShape& shape) {
  return shape.length_log2 - vec_size_log2;
}

/// Calls `visit(column, row, offset, exists)` for each row of each of the tile's scale blocks, in
/// whole wavefronts. The offset is that of the scale.
template <class Visit>
KERNELS_DEVICE void for_each_scale_block_row(const ScaleBlockShape& shape,
                                             const QuantizedTensor& quantized,
                                             const TilePosition& position, int64_t matrix_scale,
                                             const Visit& visit) {
  const int along = shape.along;
  const int columns_log2 = tile_log2 - shape.length_log2;
  KERNELS_NO_UNROLL
  for (int i = thread_index(); i < tile_side << columns_log2; i += block_threads) {
    const int column = shape.rows_fastest ? i >> tile_log2 : i & ((1 << columns_log2) - 1);
    const int row = shape.rows_fastest ? i & (tile_side - 1) : i >> columns_log2;
    const Dim* dims = quantized.geometry.dims;
    const int64_t offset =
        matrix_scale +
        dims[along].scale((position.tile_start(along) >> shape.length_log2) + column) +
        dims[1 - along].scale((position.tile_start(1 - along) + row) >> shape.rows_log2);
    visit(column, row, offset,
          column << shape.length_log2 < position.tile_count(along) &&
              row < position.tile_count(1 - along));
  }
}

/// The amax of each of the thread's 8 rows. Where a scale block has several rows, each gets that of
/// all 8.
template <class T>
KERNELS_DEVICE Vec8<float> row_amaxes(const ThreadTile<T>& thread_tile,
                                      const ScaleBlockShape& shape) {
  if (shape.rows_log2 == 0 && thread_tile.along == shape.along)
    return Vec8<float>::of([&](int p) { return float_of(thread_tile.vecs[p].amax_bits()); });
  const Vec8<T> amaxes = thread_tile.amaxes();
  if (shape.rows_log2 == 0) return Vec8<float>::of([&](int i) { return amaxes[i]; });
  const float amax = float_of(amaxes.amax_bits());
  return Vec8<float>::of([&](int /*i*/) { return amax; });
}

KERNELS_DEVICE uint32_t scale_block_amax(AmaxTable& amaxes, const ScaleBlockShape& shape,
                                         int column, int row) {
  // Where a scale block has several rows, adjacent lanes read one thread tile's amax each, and then
  // merge.
  const int within = (1 << shape.rows_log2) - 1;
  const int source = (row & ~within) | (row * vec_size & within);
  const auto greater = [](uint32_t a, uint32_t b) { return std::max(a, b); };
  uint32_t amax = 0;
  KERNELS_NO_UNROLL
  for (int thread = 0; thread < 1 << threads_log2_of(shape); thread += 2) {
    const int first = (column << threads_log2_of(shape)) + thread;
    amax = greater(
        amax, greater(bits_in(amaxes.at(first, source)), bits_in(amaxes.at(first + 1, source))));
  }
  return warp_reduce(amax, (within + 1) / vec_size, greater);
}

/// Gives each of a thread's 8 x 8 elements the number of its row: a factor or a scale.
class RowNumbers {
 public:
  KERNELS_DEVICE RowNumbers(const Vec8<float>& numbers, bool vecs_are_rows)
      : numbers_(numbers), vecs_are_rows_(vecs_are_rows) {}

  KERNELS_DEVICE float operator()(int vec, int i) const {
    // Selecting between two addresses, rather than two values, would keep the numbers out of
    // registers.
    const float of_vec = numbers_[vec];
    const float of_element = numbers_[i];
    return vecs_are_rows_ ? of_vec : of_element;
  }

  /// The greatest magnitude, or NaN.
  KERNELS_DEVICE float amax() const { return float_of(numbers_.amax_bits()); }

  /// The bits of a vector's codes whose numbers are NaN.
  template <class Element>
  KERNELS_DEVICE uint64_t nan_mask(int vec) const {
    const uint64_t crossing = Codes<Element>::mask([&](int i) { return std::isnan(numbers_[i]); });
    const uint64_t own = std::isnan(numbers_[vec]) ? ~uint64_t{0} : 0;
    return vecs_are_rows_ ? own : crossing;
  }

 private:
  Vec8<float> numbers_;
  bool vecs_are_rows_;
};

/// Calls `visit(p, address, count, whole)`.
template <class Element, class Visit>
KERNELS_DEVICE void for_each_code_vec(const QuantizedTensor& quantized,
                                      const TilePosition& position, int64_t matrix_code,
                                      const Visit& visit) {
  position.for_each_vec(
      quantized.pack_dim, 1, quantized.geometry.dims[1 - quantized.pack_dim].code_stride,
      quantized.aligned, [&](int p, int64_t offset, int count, bool whole) KERNELS_INLINE_LAMBDA {
        visit(p, Codes<Element>::at(quantized, matrix_code + offset), count, whole);
      });
}

/// Calls `visit(p, address, stride, count, whole)`.
template <class T, class Visit>
KERNELS_DEVICE void for_each_value_vec(const TileArgs& args, const TilePosition& position,
                                       int64_t matrix_value, const Visit& visit) {
  const Dim* dims = args.tensors[0].geometry.dims;
  T* matrix = static_cast<T*>(args.high_precision.data) + matrix_value;
  position.for_each_vec(0, dims[0].value_stride, dims[1].value_stride, args.high_precision.aligned,
                        [&](int p, int64_t offset, int count, bool whole) KERNELS_INLINE_LAMBDA {
                          visit(p, matrix + offset, dims[0].value_stride, count, whole);
                        });
}

template <class Element, class T>
KERNELS_DEVICE void encode(const ThreadTile<T>& thread_tile, const RowNumbers& factors,
                           uint64_t (&codes)[vec_size]) {
  KERNELS_UNROLL
  for (int p = 0; p < vec_size; ++p) {
    codes[p] = Codes<Element>::encode(
        [&](int i) { return platform::product(thread_tile.vecs[p][i], factors(p, i)); });
  }
  if (!std::isnan(factors.amax())) return;
  KERNELS_UNROLL
  for (int p = 0; p < vec_size; ++p) {
    const uint64_t mask = factors.nan_mask<Element>(p);
    codes[p] = (codes[p] & ~mask) | (Codes<Element>::all_invalid & mask);
  }
}

/// A thread block loads, computes and stores in turn, so others must keep memory busy meanwhile.
template <class T>
inline constexpr int resident_tiles = platform::streaming_blocks(SmallFloat<T> ? 3 : 2);

template <class T, class Element>
__global__ void __launch_bounds__(block_threads, resident_tiles<T>)
    quantize_tiles(KERNELS_PARAMETER TileArgs passed, platform::Grid grid) {
  const auto& args = platform::parameters(passed);
  __shared__ AmaxTable amaxes;
  __shared__ ScaleTable factors;
  if (grid.block() >= args.grid_size) {
    KERNELS_NO_UNROLL
    for (int n = 0; n < args.count; ++n)
      write_padding(args.tensors[n], grid.block() - args.grid_size);
    return;
  }
  const TilePosition position(args.tensors[0].geometry, platform::opaque(grid.block()));
  const int64_t matrix_value = args.tensors[0].geometry.offsets(position.matrix(), 2).value;
  platform::grid_dependency_wait();

  ThreadTile<T> thread_tile;
  for_each_value_vec<T>(
      args, position, matrix_value,
      [&](int p, const T* from, int64_t stride, int count, bool whole) KERNELS_INLINE_LAMBDA {
        thread_tile.vecs[p] =
            Vec8<T>::template load<CacheHint::prefetch_line>(from, stride, count, whole);
      });

  // Each table is rewritten only after the barrier that its last readers have passed.
  KERNELS_NO_UNROLL
  for (int n = 0; n < args.count; ++n) {
    const QuantizedTensor& quantized = platform::parameters(passed).tensors[n];
    const ScaleBlockShape& shape = args.shapes[n];
    const Offsets matrix = quantized.geometry.offsets(position.matrix(), 2);
    const Scales<Element> scales(quantized);
    amaxes.write(TilePosition::thread_coordinate(shape.along), shape,
                 row_amaxes(thread_tile, shape));
    __syncthreads();

    for_each_scale_block_row(
        shape, quantized, position, matrix.scale,
        [&](int column, int row, int64_t offset, bool exists) KERNELS_INLINE_LAMBDA {
          const uint32_t scale = scales.of_amax(scale_block_amax(amaxes, shape, column, row));
          if (exists && (row & ((1 << shape.rows_log2) - 1)) == 0)
            store_scale(quantized, offset, scale);
          factors.at(column, row) = scales.factor(scale);
        });
    __syncthreads();

    thread_tile.orient_along(quantized.pack_dim);
    uint64_t codes[vec_size];
    const int column = TilePosition::thread_coordinate(shape.along) >> threads_log2_of(shape);
    encode<Element>(thread_tile, {factors.read(column, shape), quantized.pack_dim == shape.along},
                    codes);
    for_each_code_vec<Element>(
        quantized, position, matrix.code,
        [&](int p, uint8_t* to, int count, bool whole)
            KERNELS_INLINE_LAMBDA { Codes<Element>::store(to, codes[p], count, whole); });
  }
}

/// The values of the scales of the thread's 8 rows.
template <class Element>
KERNELS_DEVICE Vec8<float> row_scales(const QuantizedTensor& quantized,
                                      const ScaleBlockShape& shape, const TilePosition& position,
                                      int64_t matrix_scale) {
  const Dim* dims = quantized.geometry.dims;
  const int along = shape.along;
  const int64_t first = matrix_scale +
                        dims[along].scale(position.start(along) >> shape.length_log2) +
                        dims[1 - along].scale(position.start(1 - along) >> shape.rows_log2);
  const int rows = position.count(along) > 0 ? position.count(1 - along) : 0;
  const Scales<Element> scales(quantized);
  uint32_t stored[vec_size] = {};
  scales.with_stored([&](const auto* all) KERNELS_INLINE_LAMBDA {
    KERNELS_UNROLL
    for (int i = 0; i < vec_size; ++i) {
      // Each bit of an index has its own stride, so the offsets of its parts add up.
      if (i < rows) stored[i] = all[first + dims[1 - along].scale(i >> shape.rows_log2)];
    }
  });
  return Vec8<float>::of([&](int i) { return scales.value(stored[i]); });
}

template <class T, class Element>
__global__ void __launch_bounds__(block_threads, platform::streaming_blocks(4))
    dequantize_tiles(KERNELS_PARAMETER TileArgs passed, platform::Grid grid) {
  const auto& args = platform::parameters(passed);
  const QuantizedTensor& quantized = args.tensors[0];
  const ScaleBlockShape& shape = args.shapes[0];
  const TilePosition position(quantized.geometry, grid.block());
  const Offsets matrix = quantized.geometry.offsets(position.matrix(), 2);
  platform::grid_dependency_wait();
  const Scales<Element> scales(quantized);

  uint64_t codes[vec_size] = {};
  for_each_code_vec<Element>(
      quantized, position, matrix.code,
      [&](int p, const uint8_t* from, int count, bool whole)
          KERNELS_INLINE_LAMBDA { codes[p] = Codes<Element>::load(from, count, whole); });
  const RowNumbers numbers(row_scales<Element>(quantized, shape, position, matrix.scale),
                           shape.along == 0);

  // Codes take fewer registers to transpose than values, which can then be stored one vector at a
  // time.
  if (quantized.pack_dim != 0) transpose<Element>(codes);
  for_each_value_vec<T>(args, position, matrix.value,
                        [&](int p, T* to, int64_t stride, int count, bool whole)
                            KERNELS_INLINE_LAMBDA {
                              const auto scale = [&](int i) { return numbers(p, i); };
                              scales.template decode_vec<T>(codes[p], scale, numbers.amax())
                                  .store(to, stride, count, whole);
                            });
}

}  // namespace

void launch(Direction direction, const TileArgs& args, void* stream) {
  const int64_t padding =
      std::max(padding_grid_size(args.tensors[0]), padding_grid_size(args.tensors[args.count - 1]));
  launch_typed(args, args.tensors[0].element, args.grid_size + padding, stream,
               [&]<class T, class Element>(T, Element) {
                 return direction == Direction::encode ? quantize_tiles<T, Element>
                                                       : dequantize_tiles<T, Element>;
               });
}

}  // namespace kernels::detail::quantize
