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
//
// Larger scale blocks take two passes of the same kernel: see ScaleStage.
#include "kernels/common/block_reduce.hpp"
#include "kernels/formats/scales.hpp"
#include "kernels/formats/unaligned_codes.hpp"
#include "kernels/formats/unaligned_vec8.hpp"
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

  /// Sets the numbers of the 8 rows from `row` on.
  KERNELS_DEVICE void fill(int column, int row, float number) {
    packs_[column][row / 4] = packs_[column][row / 4 + 1] = Pack<float, 4>::filled(number);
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

/// A row of a scale block in the tile. Where a scale block has several rows, one stands for 8.
struct ScaleBlockRow {
  int column;
  int row;
  /// False in the lanes that only fill up a wavefront.
  bool in_tile;
  bool in_tensor;
  /// Whether it is the first row of a scale block in the tensor.
  bool leads;
  int64_t scale_offset;
};

/// Calls `visit(ScaleBlockRow)` for all of the tile's, in whole wavefronts.
template <class Visit>
KERNELS_DEVICE void for_each_scale_block_row(const ScaleBlockShape& shape,
                                             const QuantizedTensor& quantized,
                                             const TilePosition& position, int64_t matrix_scale,
                                             const Visit& visit) {
  const int along = shape.along;
  const int step_log2 = shape.rows_log2 == 0 ? 0 : vec_size_log2;
  const int rows_log2 = tile_log2 - step_log2;
  const int columns_log2 = tile_log2 - shape.length_log2;
  const int count = 1 << (rows_log2 + columns_log2);
  KERNELS_NO_UNROLL
  for (int i = thread_index(); i < std::max(count, platform::wave_size()); i += block_threads) {
    const int column = (shape.rows_fastest ? i >> rows_log2 : i) & ((1 << columns_log2) - 1);
    const int row = (shape.rows_fastest ? i : i >> columns_log2) << step_log2 & (tile_side - 1);
    const int first = column << shape.length_log2;
    const bool in_tensor =
        i < count && first < position.tile_count(along) && row < position.tile_count(1 - along);
    const auto scale_of = [&](int d, int in_tile, int part_log2) {
      const Dim& dim = quantized.geometry.dims[d];
      const int64_t index = position.tile_start(d) + in_tile;
      return quantized.scaling.stage == ScaleStage::compute ? dim.scale(index >> part_log2)
                                                            : dim.scale_of(index);
    };
    visit(ScaleBlockRow{.column = column,
                        .row = row,
                        .in_tile = i < count,
                        .in_tensor = in_tensor,
                        .leads = in_tensor && (row & ((1 << shape.rows_log2) - 1)) == 0,
                        .scale_offset = matrix_scale + scale_of(along, first, shape.length_log2) +
                                        scale_of(1 - along, row, shape.rows_log2)});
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
  if (shape.rows_log2 == 0) return Vec8<float>::of([&](int i) { return std::fabs(amaxes[i]); });
  const float amax = float_of(amaxes.amax_bits());
  return Vec8<float>::of([&](int /*i*/) { return amax; });
}

KERNELS_DEVICE uint32_t scale_block_amax(AmaxTable& amaxes, const ScaleBlockShape& shape,
                                         int column, int row) {
  // Where a scale block has several rows, adjacent lanes read one thread tile's amax each, and then
  // merge.
  const auto greater = [](uint32_t a, uint32_t b) { return std::max(a, b); };
  uint32_t amax = 0;
  KERNELS_NO_UNROLL
  for (int thread = 0; thread < 1 << threads_log2_of(shape); thread += 2) {
    const int first = (column << threads_log2_of(shape)) + thread;
    amax =
        greater(amax, greater(bits_in(amaxes.at(first, row)), bits_in(amaxes.at(first + 1, row))));
  }
  return warp_reduce(amax, (1 << shape.rows_log2) / vec_size, greater);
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
KERNELS_DEVICE void encode(const ThreadTile<T>& thread_tile, const Scales<Element>& scales,
                           const RowNumbers& factors, uint64_t (&codes)[vec_size]) {
  KERNELS_UNROLL
  for (int p = 0; p < vec_size; ++p) {
    codes[p] = Codes<Element>::encode(
        [&](int i) { return platform::product(thread_tile.vecs[p][i], factors(p, i)); },
        scales.max_value());
  }
  if (!std::isnan(factors.amax())) return;
  KERNELS_UNROLL
  for (int p = 0; p < vec_size; ++p) {
    const uint64_t mask = factors.nan_mask<Element>(p);
    codes[p] = (codes[p] & ~mask) | (Codes<Element>::all_invalid & mask);
  }
}

template <class T>
KERNELS_DEVICE void load(const TileArgs& args, const TilePosition& position, int64_t matrix_value,
                         ThreadTile<T>& thread_tile) {
  const HighPrecisionTensor& tensor = args.high_precision;
  const int64_t pitch = args.tensors[0].geometry.dims[1].value_stride;
  const int64_t corner = matrix_value + position.start(0) + position.start(1) * pitch;
  const int rows = position.count(0) > 0 ? position.count(1) : 0;
  if (tensor.aligned || !can_load_around(corner, corner + (rows - 1) * pitch, tensor.span)) {
    return for_each_value_vec<T>(
        args, position, matrix_value,
        [&](int p, const T* from, int64_t stride, int count, bool whole) KERNELS_INLINE_LAMBDA {
          thread_tile.vecs[p] =
              Vec8<T>::template load<CacheHint::prefetch_line>(from, stride, count, whole);
        });
  }
  const T* first = static_cast<const T*>(tensor.data) + corner;
  const auto odd = [&](int p) { return UnalignedVec8<T>::is_odd(first + p * pitch); };
  UnalignedVec8<T> pairs[vec_size];
  KERNELS_UNROLL
  for (int p = 0; p < vec_size; ++p) {
    if (p < rows) pairs[p].load(first + p * pitch, odd(p));
  }
  KERNELS_UNROLL
  for (int p = 0; p < vec_size; ++p) thread_tile.vecs[p] = pairs[p].shifted(odd(p));
  if (position.count(0) < vec_size) {
    KERNELS_UNROLL
    for (Vec8<T>& vec : thread_tile.vecs) vec.truncate(position.count(0));
  }
  if constexpr (SmallFloat<T>) {
    // Otherwise the aligned loads above go to other registers, and wait to be copied.
    KERNELS_UNROLL
    for (Vec8<T>& vec : thread_tile.vecs) vec = vec.opaque();
  }
}

template <class Element>
KERNELS_DEVICE void store(const QuantizedTensor& quantized, const TilePosition& position,
                          int64_t matrix_code, const uint64_t (&codes)[vec_size]) {
  using Coded = Codes<Element>;
  if (quantized.aligned) {
    return for_each_code_vec<Element>(
        quantized, position, matrix_code,
        [&](int p, uint8_t* to, int count, bool whole)
            KERNELS_INLINE_LAMBDA { Coded::store(to, codes[p], count, whole); });
  }
  // A wavefront's threads are 8 across and 4 down, which gives the runs of lanes.
  const int d = quantized.pack_dim;
  const int last = d == 0 ? 7 : 3;
  const int lane = TilePosition::thread_coordinate(d) & last;
  const int to_next = (lane ^ ((lane + 1) & last)) << (d == 0 ? 0 : 3);
  const int rest = position.rest(d);
  const int64_t pitch = quantized.geometry.dims[1 - d].code_stride;
  const int64_t corner = matrix_code + position.start(d) + position.start(1 - d) * pitch;
  KERNELS_UNROLL
  for (int p = 0; p < vec_size; ++p) {
    const uint64_t next = shuffle_xor(codes[p], to_next);
    if (rest <= 0 || p >= position.count(1 - d)) continue;
    uint8_t* to = Coded::at(quantized, corner + p * pitch);
    const UnalignedCodes<Element> unaligned(to);
    unaligned.store(to, codes[p], next, unaligned.stores_for(rest, lane == 0, lane == last));
  }
}

template <class Element, class T>
KERNELS_DEVICE void invalidate_non_finite(const QuantizedTensor& quantized,
                                          const TilePosition& position,
                                          const ThreadTile<T>& thread_tile) {
  // A neighbour may have stored the codes.
  __syncthreads();
  if (thread_tile.amaxes().amax_bits() < float_exponent_field) [[likely]]
    return;
  for_each_code_vec<Element>(
      quantized, position, quantized.geometry.offsets(position.matrix(), 2).code,
      [&](int p, uint8_t* to, int /*count*/, bool /*whole*/) KERNELS_INLINE_LAMBDA {
        overwrite_non_finite(to, thread_tile.vecs[p], Element::invalid_code);
      });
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
  const ScaleStage stage = args.tensors[0].scaling.stage;
  // A pass that accumulates goes backwards, so that the cache ends up holding what the next reads
  // first.
  const int block =
      stage == ScaleStage::accumulate ? args.grid_size - 1 - grid.block() : grid.block();
  const TilePosition position(args.tensors[0].geometry, platform::opaque(block));
  const int64_t matrix_value = args.tensors[0].geometry.offsets(position.matrix(), 2).value;
  if (!args.tensors[0].scaling.follows_own_pass()) platform::grid_dependency_wait();
  ThreadTile<T> thread_tile;
  load(args, position, matrix_value, thread_tile);
  platform::grid_dependency_wait();
  if (stage == ScaleStage::accumulate) platform::launch_dependents();

  // Each table is rewritten only after the barrier that its last readers have passed.
  KERNELS_NO_UNROLL
  for (int n = 0; n < args.count; ++n) {
    const QuantizedTensor& quantized = platform::parameters(passed).tensors[n];
    const ScaleBlockShape& shape = args.shapes[n];
    const Offsets matrix = quantized.geometry.offsets(position.matrix(), 2);
    const Scales<Element> scales(quantized, matrix);
    if (stage != ScaleStage::load) {
      amaxes.write(TilePosition::thread_coordinate(shape.along), shape,
                   row_amaxes(thread_tile, shape));
      __syncthreads();
    }

    for_each_scale_block_row(shape, quantized, position, matrix.scale,
                             [&](const ScaleBlockRow& at) KERNELS_INLINE_LAMBDA {
                               float factor = 0;
                               if (stage != ScaleStage::load) {
                                 const uint32_t amax =
                                     scale_block_amax(amaxes, shape, at.column, at.row);
                                 const uint32_t scale = scales.of_amax(amax);
                                 if (at.leads) scales.record(at.scale_offset, amax, scale);
                                 factor = scales.factor(scale);
                               } else if (at.in_tensor) {
                                 factor = scales.factor(scales.known(at.scale_offset, at.leads));
                               }
                               if (shape.rows_log2 == 0) {
                                 factors.at(at.column, at.row) = factor;
                               } else if (at.in_tile) {
                                 factors.fill(at.column, at.row, factor);
                               }
                             });
    if (stage == ScaleStage::accumulate) return;
    __syncthreads();

    thread_tile.orient_along(quantized.pack_dim);
    uint64_t codes[vec_size];
    const int column = TilePosition::thread_coordinate(shape.along) >> threads_log2_of(shape);
    encode(thread_tile, scales, {factors.read(column, shape), quantized.pack_dim == shape.along},
           codes);
    store<Element>(platform::parameters(passed).tensors[n], position, matrix.code, codes);
  }

  if (Element::bits == 8 && args.tensors[0].scaling.given_scales != nullptr)
    invalidate_non_finite<Element>(platform::parameters(passed).tensors[0], position, thread_tile);
}

/// The values of the scales of the thread's 8 rows.
template <class Element>
KERNELS_DEVICE Vec8<float> row_scales(const QuantizedTensor& quantized,
                                      const ScaleBlockShape& shape, const TilePosition& position,
                                      const Offsets& matrix) {
  const Dim* dims = quantized.geometry.dims;
  const int along = shape.along;
  const int64_t first =
      matrix.scale + dims[0].scale_of(position.start(0)) + dims[1].scale_of(position.start(1));
  const int rows = position.count(along) > 0 ? position.count(1 - along) : 0;
  const Scales<Element> scales(quantized, matrix);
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
  const Scales<Element> scales(quantized, matrix);

  uint64_t codes[vec_size] = {};
  for_each_code_vec<Element>(
      quantized, position, matrix.code,
      [&](int p, const uint8_t* from, int count, bool whole)
          KERNELS_INLINE_LAMBDA { codes[p] = Codes<Element>::load(from, count, whole); });
  const RowNumbers numbers(row_scales<Element>(quantized, shape, position, matrix),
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
