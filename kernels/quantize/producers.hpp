// What is computed from a row before it is quantized. Each producer replaces a thread's vectors by
// its results, rounded to their type, and keeps the elements beyond the row's end at 0.
//
// Every product and sum is spelled out, so that no compiler fuses them differently in two kernels.
#pragma once

#include "kernels/common/activations.hpp"
#include "kernels/quantize/long_row_tile.hpp"
#include "kernels/quantize/row_reduce.hpp"

#include <cmath>
#include <type_traits>

namespace kernels::detail::quantize {

/// Adds the residual, or computes SiLU-mul. The second operand comes in batches, to save registers.
template <class T, class Tile>
KERNELS_DEVICE void combine(const ProducerArgs& producer, const Tile& tile,
                            Vec8<T> (&values)[Tile::max_vecs]) {
  constexpr int batch = loads_per_thread / Vec8<T>::pack_count;
  const RowMatrix& second = producer.second;
  const int64_t row_offset = second.row_offset(tile.row_index());
  tile.template for_each<Tile::max_vecs, batch>([&](int first) KERNELS_INLINE_LAMBDA {
    Vec8<T> others[batch];
    tile.load(others, first, second, row_offset, second.stride);
    const auto combine_vec = [&](int p) KERNELS_INLINE_LAMBDA {
      const Vec8<T> own = values[p];
      const Vec8<T>& other = others[p - first];
      if (producer.kind == Producer::silu_mul) {
        values[p] = Vec8<T>::rounded([&](int i) {
          return platform::product(platform::product(own[i], logistic(own[i])), other[i]);
        });
      } else {
        values[p] = Vec8<T>::rounded([&](int i) { return own[i] + other[i]; });
      }
    };
    tile.template for_each<batch>(combine_vec, first);
  });
}

/// The sum of `term(p)` over the tile.
template <RowReduction which, class Tile, class Term>
KERNELS_DEVICE float tile_sum(const Tile& tile, int threads, const Term& term) {
  float terms[Tile::max_vecs] = {};
  tile.for_each([&](int p) KERNELS_INLINE_LAMBDA { terms[p] = term(p); });
  return row_reduce<which>(sum_farthest_first(terms), threads,
                           [](float a, float b) { return a + b; });
}

/// The sum of the squares of `value(0)` to `value(7)`.
template <class Value>
KERNELS_DEVICE float sum_of_squares(const Value& value) {
  float sum = 0;
  KERNELS_UNROLL
  for (int i = 0; i < vec_size; ++i) sum = std::fma(value(i), value(i), sum);
  return sum;
}

template <class T, class Tile>
KERNELS_DEVICE Moments tile_moments(Producer norm, const Tile& tile, int threads,
                                    const Vec8<T> (&values)[Tile::max_vecs]) {
  if (norm == Producer::rms_norm) {
    return {0, tile_sum<RowReduction::m2>(tile, threads, [&](int p) {
              return sum_of_squares([&](int i) { return values[p][i]; });
            })};
  }
  const float sum = tile_sum<RowReduction::mean>(tile, threads, [&](int p) {
    // With the 0, no sum is -0, which absent vectors would change.
    return tree_sum<vec_size>([&](int i) { return values[p][i]; }) + 0.0F;
  });
  const float mean = sum / static_cast<float>(tile.length());
  return {
      mean, tile_sum<RowReduction::m2>(tile, threads, [&](int p) {
        return sum_of_squares([&](int i) { return i < tile.count(p) ? values[p][i] - mean : 0; });
      })};
}

/// Merges the moments that an earlier kernel stored for the tiles of a row.
KERNELS_DEVICE Moments row_moments(const ProducerArgs& producer, int row, int row_length) {
  const Moments* tiles = producer.moments + int64_t{row} * producer.moments_per_row;
  const auto length = [&](int tile) {
    return static_cast<float>(
        at_most(row_length - tile * producer.moments_length, producer.moments_length));
  };
  // Means are taken relative to the first, which keeps a single or a constant one exact.
  float shift = 0;
  KERNELS_NO_UNROLL
  for (int tile = 1; tile < producer.moments_per_row; ++tile)
    shift = std::fma(tiles[tile].mean - tiles[0].mean, length(tile), shift);
  Moments merged{tiles[0].mean + shift / static_cast<float>(row_length), 0};
  KERNELS_NO_UNROLL
  for (int tile = 0; tile < producer.moments_per_row; ++tile) {
    const float distance = tiles[tile].mean - merged.mean;
    merged.m2 += std::fma(platform::product(distance, distance), length(tile), tiles[tile].m2);
  }
  return merged;
}

/// Asks for the weight and the bias early, as they are loaded only after the moments are known.
KERNELS_DEVICE void prefetch_parameters(const ProducerArgs& producer) {
  if (thread_index() >= producer.prefetched_lines) return;
  const auto prefetch = [](const RowVector& vector) {
    platform::prefetch(static_cast<const char*>(vector.data) +
                       int64_t{thread_index()} * cache_line_bytes);
  };
  if (producer.has_weight) prefetch(producer.weight);
  if (producer.has_bias) prefetch(producer.bias);
}

/// `Parameter` is the type of the weight and the bias. Without `Shifts`, there is a weight, but no
/// mean and no bias.
template <class Parameter, bool Shifts, class T, class Tile>
KERNELS_DEVICE void scale_and_shift(const ProducerArgs& producer, const Tile& tile, float mean,
                                    float inv_std, Vec8<T> (&values)[Tile::max_vecs]) {
  // A norm's rows are short enough for an int.
  auto column = static_cast<int>(tile.vec(0).first);
  const float offset = platform::product(producer.weight_offset, inv_std);
  tile.for_each([&](int p) KERNELS_INLINE_LAMBDA {
    const auto load = [&](const RowVector& vector) KERNELS_INLINE_LAMBDA {
      const Parameter* from =
          static_cast<const Parameter*>(vector.data) + column * (Tile::aligned ? 1 : vector.stride);
      return Vec8<Parameter>::template load<CacheHint::keep>(from, vector.stride, tile.count(p),
                                                             tile.is_whole(p, vector));
    };
    const Vec8<T> x = values[p];
    Vec8<Parameter> weight;
    // Adding -0 changes no number, not even a zero's sign.
    auto bias = Vec8<Parameter>::rounded([](int /*i*/) { return -0.0F; });
    if (!Shifts || producer.has_weight) weight = load(producer.weight);
    if (Shifts && producer.has_bias) bias = load(producer.bias);
    values[p] = Vec8<T>::rounded([&](int i) {
      const float factor = std::fma(weight[i], inv_std, offset);
      return Shifts ? std::fma(x[i] - mean, factor, bias[i]) : platform::product(x[i], factor);
    });
    values[p].truncate(tile.count(p));
    column += tile.step();
  });
}

template <class T, class Tile>
KERNELS_DEVICE void normalize(const ProducerArgs& producer, const Tile& tile,
                              const Moments& moments, Vec8<T> (&values)[Tile::max_vecs]) {
  // An overflow must not pass for a row of zeros.
  const float inv_std =
      is_finite(moments.m2)
          ? platform::quick_rsqrt(std::fma(moments.m2, producer.inverse_length, producer.epsilon))
          : float_of(float_nan);
  if (SmallFloat<T> && producer.has_f32_parameters) {
    scale_and_shift<float, true>(producer, tile, moments.mean, inv_std, values);
  } else if (Tile::aligned && producer.kind == Producer::rms_norm && producer.has_weight &&
             !producer.has_bias) {
    scale_and_shift<T, false>(producer, tile, 0, inv_std, values);
  } else {
    scale_and_shift<T, true>(producer, tile, moments.mean, inv_std, values);
  }
}

}  // namespace kernels::detail::quantize
