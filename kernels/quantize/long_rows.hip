// Quantization that needs a whole row at once: for its amax, or for a norm in front of it.
//
// A group of adjacent threads holds up to 16384 elements in registers, 8 vectors each, striped as in
// rows.hip. It loads them, applies the producer, finds the scales, and encodes. Every byte is read or
// written once. What is longer takes further passes of the same kernel: see ScaleStage and
// MomentStage.
//
// The producer and the element type are uniform branches, each taken once for the whole tile.
#include "kernels/formats/scales.hpp"
#include "kernels/quantize/producers.hpp"
#include "kernels/quantize/row_reduce.hpp"
#include "kernels/quantize/long_row_tile.hpp"
#include "kernels/quantize/short_blocks.hpp"

#include <algorithm>
#include <cstdint>

namespace kernels::detail::quantize {
namespace {

using RowFactors = float[long_row_vecs];

KERNELS_DEVICE int threads_of(const LongRowArgs& args) { return 1 << args.tiling.threads_log2; }

template <bool Aligned>
KERNELS_DEVICE bool leads(const LongRowArgs& args, const LongRowTile<Aligned>& tile) {
  return (thread_index() & (threads_of(args) - 1)) == 0 && tile.length() > 0;
}

template <class T, bool Aligned>
KERNELS_DEVICE void apply_norm(const LongRowArgs& passed, const LongRowTile<Aligned>& tile,
                               RowValues<T>& values) {
  const LongRowArgs& args = platform::parameters(passed);
  const ProducerArgs& producer = args.producer;
  const auto row_length = static_cast<int>(args.quantized.geometry.dims[0].extent);
  if (producer.residual_sum.data != nullptr) tile.store(values, producer.residual_sum);

  const Moments moments = producer.stage == MomentStage::load
                              ? row_moments(producer, tile.row_index(), row_length)
                              : tile_moments(producer.kind, tile, threads_of(args), values);
  if (producer.stage != MomentStage::store) {
    normalize(platform::parameters(passed).producer, tile, moments, row_length, values);
  } else if (leads(args, tile)) {
    const int in_row = static_cast<int>(tile.vec(0).first) / producer.moments_length;
    producer.moments[int64_t{tile.row_index()} * producer.moments_per_row + in_row] = moments;
  }
}

/// The factor of a tile that lies within one scale block.
template <class T, bool Aligned>
KERNELS_DEVICE float scale_tile(const LongRowArgs& args, const LongRowTile<Aligned>& tile,
                                const RowValues<T>& values) {
  const QuantizedTensor& quantized = args.quantized;
  const Scales<AnyElement> scales(quantized, tile.row());
  const int64_t offset = tile.row().scale + quantized.geometry.dims[0].scale_of(tile.vec(0).first);
  if (quantized.scaling.stage == ScaleStage::load)
    return tile.has(0) ? scales.factor(scales.known(offset, leads(args, tile))) : 0;

  Vec8<T> amaxes;
  KERNELS_UNROLL
  for (const Vec8<T>& vec : values) amaxes.accumulate_amax(vec);
  const uint32_t amax = row_reduce<RowReduction::amax>(
      amaxes.amax_bits(), threads_of(args), [](uint32_t a, uint32_t b) { return std::max(a, b); });
  const uint32_t scale = scales.of_amax(amax);
  if (leads(args, tile)) scales.record(offset, amax, scale);
  return scales.factor(scale);
}

template <class Element, class T, bool Aligned>
KERNELS_DEVICE void encode(const QuantizedTensor& quantized, const LongRowTile<Aligned>& tile,
                           const RowValues<T>& values, const RowFactors& factors) {
  using Coded = Codes<Element>;
  const Scales<Element> scales(quantized, tile.row());
  VecPointer to = tile.template codes_in<Element>(quantized);
  KERNELS_UNROLL
  for (int p = 0; p < long_row_vecs; ++p, to.advance()) {
    if (p >= tile.vecs()) break;
    uint64_t codes = scales.encode_vec(values[p], factors[p]);
    if (scales.is_given()) codes = Coded::invalidate_non_finite(codes, values[p]);
    tile.template store_codes<Element>(to.at, p, codes);
  }
}

/// A thread block loads, computes and stores in turn, so others must keep memory busy meanwhile.
template <class T, bool Aligned>
inline constexpr int resident_long_rows = platform::streaming_blocks(!SmallFloat<T> ? 2 : Aligned ? 4 : 3);

template <class T, bool Aligned>
__global__ void __launch_bounds__(block_threads, (resident_long_rows<T, Aligned>))
    quantize_long_rows(KERNELS_PARAMETER LongRowArgs passed, platform::Grid grid) {
  const auto args = [&]() -> const LongRowArgs& { return platform::parameters(passed); };
  if (grid.block() >= args().grid_size)
    return write_padding(args().quantized, grid.block() - args().grid_size);
  const Producer producer = args().producer.kind;
  const bool stores_moments = args().producer.stage == MomentStage::store;
  const bool accumulates = args().quantized.scaling.stage == ScaleStage::accumulate;
  // A pass that accumulates goes backwards, so that the cache ends up holding what the next reads
  // first.
  const LongRowTile<Aligned> tile(args().quantized.geometry, args().tiling,
                                  accumulates ? args().grid_size - 1 - grid.block() : grid.block());
  platform::grid_dependency_wait();
  if (stores_moments || accumulates) platform::launch_dependents();

  RowValues<T> values;
  tile.load(values, 0, args().high_precision, tile.row().value,
            args().quantized.geometry.dims[0].value_stride);
  if (producer != Producer::none) {
    prefetch(args().producer.weight);
    prefetch(args().producer.bias);
    if (args().producer.second.data != nullptr) combine(args().producer, tile, values);
    if (producer != Producer::silu_mul) apply_norm(passed, tile, values);
    if (stores_moments) return;
    if (args().producer.unquantized.data != nullptr)
      tile.store(values, args().producer.unquantized);
  }

  RowFactors factors = {};
  if (const int lanes_log2 = args().scale_block_lanes_log2; lanes_log2 > 0) {
    scale_short_blocks<0, AnyElement>(args().quantized, lanes_log2, tile, values, factors);
    if (tile.vecs() > vecs_per_thread) {
      scale_short_blocks<vecs_per_thread, AnyElement>(args().quantized, lanes_log2, tile, values,
                                                      factors);
    }
  } else {
    const float factor = scale_tile(args(), tile, values);
    if (accumulates) return;
    KERNELS_UNROLL
    for (float& each : factors) each = factor;
  }

  with_element_type(args().quantized.element, [&]<class Element>(Element) KERNELS_INLINE_LAMBDA {
    encode<Element>(args().quantized, tile, values, factors);
  });
}

}  // namespace

void launch(const LongRowArgs& args, void* stream) {
  with_float_type(args.high_precision.type, [&]<class T>(T) {
    platform::launch(
        args.aligned ? quantize_long_rows<T, true> : quantize_long_rows<T, false>,
        {.blocks = args.grid_size + padding_grid_size(args.quantized), .stream = stream}, args);
  });
}

}  // namespace kernels::detail::quantize
