// Quantization that needs a whole row at once: for its amax, or for a norm in front of it.
//
// A group of adjacent threads holds up to 16384 elements in registers, 8 vectors each, striped as
// in rows.hip. It loads them, applies the producer, finds the scales, and encodes. Every byte is
// read or written once. What is longer takes further passes of the same kernel: see ScaleStage and
// MomentStage.
//
// Within a Form, the producer and the element type are uniform branches, each taken once for the
// whole tile.
#include "kernels/formats/scales.hpp"
#include "kernels/quantize/long_row_tile.hpp"
#include "kernels/quantize/producers.hpp"
#include "kernels/quantize/row_reduce.hpp"
#include "kernels/quantize/short_blocks.hpp"

#include <algorithm>
#include <cstdint>
#include <type_traits>

namespace kernels::detail::quantize {
namespace {

/// What one kernel has code for, and its blocks on a compute unit with 16-bit values. A
/// block loads, computes and stores in turn, so others must keep memory busy meanwhile. What a
/// kernel leaves out spares it the registers for more of them.
template <class TileType, bool Combines, bool Normalizes, int Blocks>
struct Form {
  using Tile = TileType;
  static constexpr bool may_combine = Combines;
  static constexpr bool may_normalize = Normalizes;
  static constexpr int blocks = Blocks;
};

struct Plain : Form<LongRowTile<true, long_row_vecs>, false, false, 4> {};
struct Norm : Form<LongRowTile<true, long_row_vecs>, false, true, 4> {};
struct Fused : Form<LongRowTile<true, long_row_vecs>, true, true, 3> {};
struct ShortFused : Form<LongRowTile<true, long_row_vecs / 2>, true, true, 4> {};
struct PlainUnaligned : Form<LongRowTile<false, long_row_vecs>, false, false, 4> {};
struct FusedUnaligned : Form<LongRowTile<false, long_row_vecs>, true, true, 2> {};

KERNELS_DEVICE int threads_of(const LongRowArgs& args) { return 1 << args.tiling.threads_log2; }

template <class Tile>
KERNELS_DEVICE bool leads(const LongRowArgs& args, const Tile& tile) {
  return (thread_index() & (threads_of(args) - 1)) == 0 && tile.length() > 0;
}

template <class T, class Tile>
KERNELS_DEVICE void apply_norm(const LongRowArgs& passed, const Tile& tile,
                               Vec8<T> (&values)[Tile::max_vecs]) {
  const LongRowArgs& args = platform::parameters(passed);
  const ProducerArgs& producer = args.producer;
  if (producer.has_residual_sum) tile.store(values, producer.residual_sum);

  const Moments moments =
      producer.stage == MomentStage::load
          ? row_moments(producer, tile.row_index(), static_cast<int>(args.tiling.row_length))
          : tile_moments(producer.kind, tile, threads_of(args), values);
  if (producer.stage != MomentStage::store) {
    normalize(platform::parameters(passed).producer, tile, moments, values);
  } else if (leads(args, tile)) {
    const int in_row = static_cast<int>(tile.vec(0).first) / producer.moments_length;
    producer.moments[int64_t{tile.row_index()} * producer.moments_per_row + in_row] = moments;
  }
}

template <class T, int Vecs>
KERNELS_DEVICE uint32_t thread_amax(const Vec8<T> (&values)[Vecs]) {
  Vec8<T> amaxes = values[0];
  KERNELS_UNROLL
  for (int p = 1; p < Vecs; ++p) amaxes.accumulate_amax(values[p]);
  return amaxes.amax_bits();
}

/// The factor of a tile that lies within one scale block.
template <class T, class Tile>
KERNELS_DEVICE float scale_tile(const LongRowArgs& args, const Tile& tile,
                                const Vec8<T> (&values)[Tile::max_vecs]) {
  const QuantizedTensor& quantized = args.quantized;
  const Scales<AnyElement> scales(quantized, tile.row());
  const int64_t offset = tile.row().scale;
  if (quantized.scaling.stage == ScaleStage::load)
    return tile.has(0) ? scales.factor(scales.known(offset, leads(args, tile))) : 0;

  const uint32_t amax = row_reduce<RowReduction::amax>(
      thread_amax(values), threads_of(args), [](uint32_t a, uint32_t b) { return std::max(a, b); });
  const uint32_t scale = scales.of_amax(amax);
  if (leads(args, tile)) scales.record(offset, amax, scale);
  return scales.factor(scale);
}

template <class T, class Tile>
KERNELS_DEVICE void invalidate_non_finite(const QuantizedTensor& quantized, const Tile& tile,
                                          const Vec8<T> (&values)[Tile::max_vecs]) {
  // A neighbour may have stored the codes.
  if (!Tile::aligned) __syncthreads();
  if (thread_amax(values) < float_exponent_field) [[likely]]
    return;
  uint32_t invalid = 0;
  with_element_type(quantized.element,
                    [&]<class Element>(Element) { invalid = Element::invalid_code; });
  VecPointer to = tile.pointer_into(quantized.codes + tile.row().code, 1);
  KERNELS_UNROLL
  for (int p = 0; p < Tile::max_vecs; ++p, to.advance())
    overwrite_non_finite(to.at, values[p], invalid);
}

template <class T, class Form>
__global__ void __launch_bounds__(block_threads, SmallFloat<T> ? Form::blocks : 2)
    quantize_long_rows(KERNELS_PARAMETER LongRowArgs passed, platform::Grid grid) {
  using Tile = typename Form::Tile;
  const auto args = [&]() -> const LongRowArgs& { return platform::parameters(passed); };
  if (grid.block() >= args().grid_size)
    return write_padding(args().quantized, grid.block() - args().grid_size);
  const bool normalizes = Form::may_normalize && is_norm(args().producer.kind);
  const bool stores_moments = normalizes && args().producer.stage == MomentStage::store;
  const bool accumulates = args().quantized.scaling.stage == ScaleStage::accumulate;
  // A pass that accumulates goes backwards, so that the cache ends up holding what the next reads
  // first.
  const Tile tile(args().quantized.geometry, args().tiling,
                  accumulates ? args().grid_size - 1 - grid.block() : grid.block());
  if (stores_moments || !args().quantized.scaling.follows_own_pass())
    platform::grid_dependency_wait();
  Vec8<T> values[Tile::max_vecs];
  if constexpr (SmallFloat<T> && std::is_same_v<Form, Plain>) {
    // Otherwise clang 19 loads to other registers, and waits for each load to copy them.
    KERNELS_UNROLL
    for (Vec8<T>& vec : values) vec = vec.opaque();
  }
  tile.load(values, 0, args().high_precision, tile.row().value,
            args().quantized.geometry.dims[0].value_stride);
  platform::grid_dependency_wait();
  if (stores_moments || accumulates) platform::launch_dependents();

  if (normalizes) prefetch_parameters(args().producer);
  if (Form::may_combine && args().producer.has_second) combine(args().producer, tile, values);
  if (normalizes) apply_norm(passed, tile, values);
  if (stores_moments) return;
  if ((Form::may_combine || Form::may_normalize) && args().producer.has_unquantized)
    tile.store(values, args().producer.unquantized);

  float factors[Tile::max_vecs] = {};
  if (const int lanes_log2 = args().scale_block_lanes_log2; lanes_log2 > 0) {
    scale_short_blocks<AnyElement>(args().quantized, lanes_log2, tile, tile.vecs(), values,
                                   factors);
  } else {
    const float factor = scale_tile(args(), tile, values);
    if (accumulates) return;
    KERNELS_UNROLL
    for (float& each : factors) each = factor;
  }

  with_element_type(args().quantized.element, [&]<class Element>(Element) KERNELS_INLINE_LAMBDA {
    const Scales<Element> scales(args().quantized, tile.row());
    tile.template store_codes<Element>(args().quantized, [&](int p) KERNELS_INLINE_LAMBDA {
      return scales.encode_vec(values[p], factors[p]);
    });
  });
  if (args().quantized.scaling.given_scales != nullptr)
    invalidate_non_finite(args().quantized, tile, values);
}

template <class T>
auto kernel_for(const LongRowArgs& args) {
  if (args.producer.kind == Producer::none)
    return args.aligned ? quantize_long_rows<T, Plain> : quantize_long_rows<T, PlainUnaligned>;
  // Models do not run in f32, so one kernel serves it.
  if constexpr (SmallFloat<T>) {
    if (args.aligned && args.tiling.vecs <= ShortFused::Tile::max_vecs)
      return quantize_long_rows<T, ShortFused>;
    if (args.aligned)
      return args.producer.has_second ? quantize_long_rows<T, Fused> : quantize_long_rows<T, Norm>;
  }
  return quantize_long_rows<T, FusedUnaligned>;
}

}  // namespace

void launch(const LongRowArgs& args, void* stream) {
  with_float_type(args.high_precision.type, [&]<class T>(T) {
    platform::launch(
        kernel_for<T>(args),
        {.blocks = args.grid_size + padding_grid_size(args.quantized), .stream = stream}, args);
  });
}

}  // namespace kernels::detail::quantize
