// NVFP4's tensor scale, from the amax of the finite elements.
//
// The scale grows with the amax, and its bits with it. So each thread block takes an atomic maximum
// with the scale that its own elements need: the order makes no difference, and there are no
// partials to keep.
#include "kernels/common/block_reduce.hpp"
#include "kernels/formats/scales.hpp"
#include "kernels/quantize/row_tile.hpp"

#include <cmath>
#include <cstdint>

namespace kernels::detail::quantize {
namespace {

template <class T>
__global__ void __launch_bounds__(block_threads)
    update_tensor_scale(KERNELS_PARAMETER TensorScaleArgs args, platform::Grid grid) {
  // The grid goes backwards, so that the cache ends up holding what the quantization reads first.
  const ShortRowTile tile(args.geometry, args.tiling, args.grid_size - 1 - grid.block());
  platform::grid_dependency_wait();
  platform::launch_dependents();

  Vec8<T> values[vecs_per_thread];
  tile.load(values, args.high_precision);
  float amax = 0;
  KERNELS_UNROLL
  for (const Vec8<T>& vec : values) {
    KERNELS_UNROLL
    for (int i = 0; i < vec_size; ++i) {
      if (is_finite(vec[i])) amax = std::fmax(amax, std::fabs(vec[i]));
    }
  }
  amax =
      block_reduce(amax, args.threads_per_scale, [](float a, float b) { return std::fmax(a, b); });
  if ((thread_index() & (args.threads_per_scale - 1)) != 0) return;
  const float range = float_of(E2M1::max_value_bits) * float_of(E4M3::max_value_bits);
  platform::atomic_max(reinterpret_cast<uint32_t*>(args.tensor_scale) + tile.row().tensor_scale,
                       bits_in(amax / range));
}

}  // namespace

void launch(const TensorScaleArgs& args, void* stream) {
  with_float_type(args.high_precision.type, [&]<class T>(T) {
    platform::launch(update_tensor_scale<T>, {.blocks = args.grid_size, .stream = stream}, args);
  });
}

}  // namespace kernels::detail::quantize
