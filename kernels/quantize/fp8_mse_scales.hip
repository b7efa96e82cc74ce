// The f32 scales of E4M3 elements, chosen by least squared error.
//
// Adjacent lanes share a scale block, and read it twice: for its amax, and to round it under every
// candidate. The errors are summed as integers, so the choice does not depend on how many lanes
// there are. Another kernel then encodes under the scales that won.
#include "kernels/common/block_reduce.hpp"
#include "kernels/formats/scales.hpp"
#include "kernels/quantize/runs.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>

namespace kernels::detail::quantize {
namespace {

/// Each puts the amax on one of E4M3's greatest values. An octave lower, the rounding repeats.
constexpr int candidates = 8;

/// A value of T, and not so small that T lacks digits for it.
template <class T>
KERNELS_DEVICE float candidate_scale(float amax, int candidate) {
  const float least = std::is_same_v<T, Half> ? 0x1p-14F : min_f32_scale;
  const float top =
      float_of(E4M3::max_value_bits - (static_cast<uint32_t>(candidate) << E4M3::dropped));
  return widen<float>(narrow<T>(std::fmax(amax / top, least)));
}

/// In units of 2^-20. E4M3's greatest step is 32, so it is at most 2^28.
KERNELS_DEVICE uint32_t squared_error(float magnitude) {
  const float error = magnitude - E4M3::nearest(magnitude);
  return static_cast<uint32_t>(error * error * 0x1p20F);
}

template <class T>
__global__ void __launch_bounds__(block_threads)
    find_fp8_mse_scales(KERNELS_PARAMETER Fp8MseScaleArgs args, platform::Grid grid) {
  const QuantizedTensor& quantized = args.quantized;
  if (grid.block() >= args.grid_size)
    return write_padding(quantized, grid.block() - args.grid_size);
  const int lanes = 1 << args.threads_log2;
  const int lane = thread_index() & (lanes - 1);
  const int64_t scale_block =
      (int64_t{grid.block()} * block_threads + thread_index()) >> args.threads_log2;
  const bool exists = scale_block < args.scales.divisor();
  const auto for_each_magnitude = [&](const auto& visit) {
    const int64_t stride = quantized.geometry.dims[args.run].value_stride;
    for (int64_t r = 0; r < args.runs && exists; ++r) {
      const Run run = run_of(args, scale_block, r);
      const T* values = static_cast<const T*>(args.high_precision.data) + run.offsets.value;
      KERNELS_UNROLL_BY(4)
      for (int64_t i = lane; i < run.length; i += lanes)
        visit(std::fabs(widen<float>(values[i * stride])));
    }
  };
  platform::grid_dependency_wait();
  platform::launch_dependents();

  uint32_t amax_bits = 0;
  for_each_magnitude([&](float magnitude) { amax_bits = std::max(amax_bits, bits_in(magnitude)); });
  amax_bits = warp_reduce(amax_bits, lanes, [](uint32_t a, uint32_t b) { return std::max(a, b); });
  const float amax = float_of(amax_bits);

  float factors[candidates];
  uint64_t sums[candidates] = {};
  KERNELS_UNROLL
  for (int c = 0; c < candidates; ++c) factors[c] = 1 / candidate_scale<T>(amax, c);
  if (is_finite(amax)) {
    for_each_magnitude([&](float magnitude) {
      KERNELS_UNROLL
      for (int c = 0; c < candidates; ++c)
        sums[c] += squared_error(platform::product(magnitude, factors[c]));
    });
  }

  float best = 0;
  double least = HUGE_VAL;
  KERNELS_UNROLL
  for (int c = 0; c < candidates; ++c) {
    const uint64_t sum = warp_reduce(sums[c], lanes, [](uint64_t a, uint64_t b) { return a + b; });
    const float scale = candidate_scale<T>(amax, c);
    if (const double error = static_cast<double>(sum) * scale * scale; error < least) {
      best = scale;
      least = error;
    }
  }
  if (lane != 0 || !exists) return;
  store_scale(quantized, run_of(args, scale_block, 0).offsets.scale,
              is_finite(amax) ? bits_in(amax == 0 ? 1.0F : best) : float_nan);
}

}  // namespace

void launch(const Fp8MseScaleArgs& args, void* stream) {
  with_float_type(args.high_precision.type, [&]<class T>(T) {
    platform::launch(
        find_fp8_mse_scales<T>,
        {.blocks = args.grid_size + padding_grid_size(args.quantized), .stream = stream}, args);
  });
}

}  // namespace kernels::detail::quantize
