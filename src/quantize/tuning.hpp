// The thresholds that choose among quantization's schedules. They are estimates, and not measured.
#pragma once

#include "kernels/common/loads.hpp"
#include "src/core/knobs.hpp"

#include <array>
#include <bit>

namespace kernels::detail::quantize {

struct Tuning {
  static constexpr const char* variable = "KERNELS_QUANTIZE_TUNING";

  explicit Tuning(const platform::DeviceFacts& device)
      : many_scales(static_cast<int>(std::bit_floor(2U * device.compute_units * block_threads))) {}

  /// A row tile gets the widest group of threads that pads a row by at most one part in this many.
  int vecs_per_idle_vec = 16;
  /// A matrix that fills less than one part in this many of its square tiles is left to the other
  /// kernels.
  int max_tile_sparsity = 8;
  /// With this many scale blocks, one thread for each fills the device.
  int many_scales;
  /// The elements of a run that each thread gets, at least, when the general path finds the scales.
  int min_thread_elements = 4;

  auto knobs() {
    return std::array{
        KERNELS_KNOB(*this, vecs_per_idle_vec, 1, 1024),
        KERNELS_KNOB(*this, max_tile_sparsity, 1, 1024),
        KERNELS_KNOB(*this, many_scales, 1, 1 << 30),
        KERNELS_KNOB(*this, min_thread_elements, 1, 1024),
    };
  }
};

}  // namespace kernels::detail::quantize
