// The thresholds that choose among quantization's schedules.
#pragma once

#include "kernels/quantize/launch.hpp"
#include "src/core/knobs.hpp"

#include <array>

namespace kernels::detail::quantize {

struct Tuning {
  static constexpr const char* variable = "KERNELS_QUANTIZE_TUNING";

  explicit Tuning(const platform::DeviceFacts& device)
      : busy_threads(2 * device.compute_units * block_threads) {}

  /// A row tile gets the widest group of threads that pads a row by at most one part in this many.
  int vecs_per_idle_vec = 16;
  /// A matrix that fills less than one part in this many of its square tiles is left to the other
  /// kernels.
  int max_tile_sparsity = 8;
  /// So many threads fill the device. Work is cut finer until there are as many.
  int busy_threads;
  /// The vectors that a thread of the long-row kernel takes, where it has the choice.
  int long_row_thread_vecs = long_row_vecs;
  /// The vectors that such a thread takes with a residual or SiLU-mul, which load twice as much.
  int two_input_thread_vecs = long_row_vecs / 2;
  /// The least threads of a long-row tile, as a power of two, if each then gets a vector. An
  /// unaligned tile stores bytes at both ends of each round, so its rounds are longer.
  int min_aligned_threads_log2 = 2;
  int min_unaligned_threads_log2 = 3;
  /// The long-row kernel accumulates scale blocks of several rows only from runs as long as this.
  int min_accumulated_run = 64;
  /// The elements of a run that each thread gets, at least, when the general path finds the scales.
  int min_thread_elements = 4;
  /// The elements that each thread gets, at least, of a scale block that several groups share.
  int min_split_elements = 64;

  auto knobs() {
    return std::array{
        KERNELS_KNOB(*this, vecs_per_idle_vec, 1, 1024),
        KERNELS_KNOB(*this, max_tile_sparsity, 1, 1024),
        KERNELS_KNOB(*this, busy_threads, 1, 1 << 30),
        KERNELS_KNOB(*this, long_row_thread_vecs, 1, long_row_vecs),
        KERNELS_KNOB(*this, two_input_thread_vecs, 1, long_row_vecs),
        KERNELS_KNOB(*this, min_aligned_threads_log2, 0, 8),
        KERNELS_KNOB(*this, min_unaligned_threads_log2, 0, 8),
        KERNELS_KNOB(*this, min_accumulated_run, 1, 1 << 30),
        KERNELS_KNOB(*this, min_thread_elements, 1, 1024),
        KERNELS_KNOB(*this, min_split_elements, 1, 1024),
    };
  }
};

}  // namespace kernels::detail::quantize
