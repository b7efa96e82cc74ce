// NVFP4's block scales, chosen by least squared error.
//
// A thread holds one scale block of 16 elements, and rounds it under each candidate scale in turn.
// So the errors are summed in the elements' order, whatever the layout. Another kernel then encodes
// under the scales that won.
#include "kernels/formats/scales.hpp"
#include "kernels/formats/vec8.hpp"
#include "kernels/quantize/launch.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace kernels::detail::quantize {
namespace {

/// The candidates, as steps from the code of the amax's scale. A lesser scale clips the amax. The
/// greatest are about 1.5 times the amax's, which puts the amax at 4, where E2M1 is finer than
/// at 6.
constexpr int steps_down = 2;
constexpr int steps_up = 6;

/// In units of the tensor scale, so that the squares stay within the range of f32.
KERNELS_DEVICE float squared_error(const float (&magnitudes)[nvfp4_mse_block],
                                   const Scales<E2M1>& scales, uint32_t scale) {
  const float factor = scales.factor(scale);
  const float unit = E4M3::decode(scale);
  float sum = 0;
  KERNELS_UNROLL
  for (const float magnitude : magnitudes) {
    const float element = E2M1::nearest(platform::product(magnitude, factor));
    const float error =
        std::fma(-element, unit, platform::product(magnitude, scales.inverse_tensor_scale()));
    sum = std::fma(error, error, sum);
  }
  return sum;
}

/// Among equals, `usual` wins, and then the least scale.
KERNELS_DEVICE uint32_t best_scale(const float (&magnitudes)[nvfp4_mse_block],
                                   const Scales<E2M1>& scales, uint32_t usual) {
  const uint32_t first = std::max(usual - steps_down, E4M3::encode(min_e4m3_scale));
  const uint32_t last = std::min(usual + steps_up, uint32_t{E4M3::max_code});
  uint32_t best = usual;
  float least = HUGE_VALF;
  KERNELS_NO_UNROLL
  for (uint32_t scale = first; scale <= last; ++scale) {
    const float error = squared_error(magnitudes, scales, scale);
    if (error < least || (error == least && scale == usual)) {
      best = scale;
      least = error;
    }
  }
  return best;
}

template <class T>
__global__ void __launch_bounds__(block_threads)
    find_nvfp4_mse_scales(KERNELS_PARAMETER Nvfp4MseScaleArgs args, platform::Grid grid) {
  const QuantizedTensor& quantized = args.quantized;
  if (grid.block() >= args.grid_size)
    return write_padding(quantized, grid.block() - args.grid_size);
  const int64_t scale_block = int64_t{grid.block()} * block_threads + platform::thread_index();
  Offsets offsets;
  int count = 0;
  quantized.geometry.split(scale_block, 0, [&](int d, int64_t part) {
    const Dim& dim = quantized.geometry.dims[d];
    const int64_t index = part * dim.scale_block.divisor();
    if (d == args.along)
      count = at_most(std::min(dim.scale_block.divisor(), dim.extent - index), nvfp4_mse_block);
    dim.advance(offsets, index);
  });
  platform::grid_dependency_wait();
  platform::launch_dependents();
  if (scale_block >= args.scales) return;

  const int64_t stride = quantized.geometry.dims[args.along].value_stride;
  const T* values = static_cast<const T*>(args.high_precision.data) + offsets.value;
  const bool whole = args.high_precision.aligned && args.along == 0 && count == nvfp4_mse_block;
  float magnitudes[nvfp4_mse_block];
  uint32_t amax = 0;
  KERNELS_UNROLL
  for (int first = 0; first < nvfp4_mse_block; first += vec_size) {
    const auto load = [&](bool as_whole) KERNELS_INLINE_LAMBDA {
      return Vec8<T>::template load<CacheHint::keep>(values + (first < count ? first : 0) * stride,
                                                     stride, count - first, as_whole);
    };
    // Otherwise clang 19 splits the wide load, to share its last word with the other branch.
    const Vec8<T> vec = whole ? load(true) : load(false).opaque();
    amax = std::max(amax, vec.amax_bits());
    KERNELS_UNROLL
    for (int i = 0; i < vec_size; ++i) magnitudes[first + i] = std::fabs(vec[i]);
  }

  const Scales<E2M1> scales(quantized, offsets);
  const uint32_t usual = scales.of_amax(amax);
  store_scale(quantized, offsets.scale,
              usual == E4M3::invalid_code ? usual : best_scale(magnitudes, scales, usual));
}

}  // namespace

void launch(const Nvfp4MseScaleArgs& args, void* stream) {
  with_float_type(args.high_precision.type, [&]<class T>(T) {
    platform::launch(
        find_nvfp4_mse_scales<T>,
        {.blocks = args.grid_size + padding_grid_size(args.quantized), .stream = stream}, args);
  });
}

}  // namespace kernels::detail::quantize
