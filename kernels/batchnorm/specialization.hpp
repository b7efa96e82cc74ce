// The compile-time choices that pick a batchnorm kernel.
#pragma once

#include <cstdint>

namespace kernels::detail::batchnorm {

/// What a kernel does. To fold is to reduce over each channel, and to apply is to write the output
/// element by element. A folding kernel goes on to apply, if it learns the totals and the call has
/// an output.
enum class Pass : std::uint8_t {
  fold_statistics,  ///< x to statistics, and on to y.
  normalize,        ///< x to y.
  fold_gradients,   ///< x and dy to their sums, and on to dx.
  input_gradient,   ///< x and dy to dx.
};

constexpr bool folds(Pass pass) {
  return pass == Pass::fold_statistics || pass == Pass::fold_gradients;
}

constexpr bool is_forward(Pass pass) {
  return pass == Pass::fold_statistics || pass == Pass::normalize;
}

/// The compile-time specializations. The first four are the fast paths: each leaves out the code
/// that would crowd its loops and registers.
enum class Specialization : std::uint8_t {
  relu_aligned,  ///< ReLU or the identity, aligned tiles, dense per-channel tensors, and neither a
                 ///< residual nor its gradient.
  relu_unaligned,   ///< The same on unaligned tiles.
  swish_aligned,    ///< As relu_aligned, with swish.
  relu_strided,     ///< As relu_unaligned, with inputs of any AccessKind. Only in a pipeline that
                    ///< folds.
  generic,          ///< Any call whose data tensors can be accessed by packs.
  generic_strided,  ///< Any call at all. Each tensor has its own AccessKind.
};

constexpr bool is_fast_path(Specialization specialization) {
  return specialization != Specialization::generic &&
         specialization != Specialization::generic_strided;
}
constexpr bool reads_any_strides(Specialization specialization) {
  return specialization == Specialization::relu_strided ||
         specialization == Specialization::generic_strided;
}
constexpr bool has_whole_packs(Specialization specialization) {
  return specialization == Specialization::relu_aligned ||
         specialization == Specialization::swish_aligned;
}

/// Where a block keeps its input between folding it and applying the result.
enum class InputCache : std::uint8_t {
  shared,     ///< In the stages of PipelinedLoader, as far as it fits.
  none,       ///< Nowhere: DirectLoader reads the input again.
  registers,  ///< All of it, in RegisterCachedLoader. Only for fast paths on unsplit tiles.
  /// As `shared`, and in RegisterStages too. The block has a compute unit to itself.
  shared_and_registers,
};

constexpr bool is_pipelined(InputCache cache) {
  return cache == InputCache::shared || cache == InputCache::shared_and_registers;
}

/// Whether there is a kernel with InputCache::shared_and_registers. The others have so much
/// arithmetic that the eight wavefronts of one block cannot keep up with memory.
constexpr bool has_register_stages(Pass pass, Specialization specialization,
                                   bool several_channels) {
  if (specialization == Specialization::swish_aligned) return is_forward(pass);
  return !reads_any_strides(specialization) && (is_fast_path(specialization) || several_channels);
}

/// The fragments of each input that RegisterStages keeps: the most that leave a thread enough of
/// its 255 registers on NVIDIA.
constexpr int register_stages(int folded_inputs, int thread_channels, bool fast_path) {
  if (!fast_path) return folded_inputs == 1 ? 8 : 2;
  if (folded_inputs == 1) return thread_channels == 1 ? 10 : 9;
  return thread_channels == 1 ? 5 : 4;
}

/// Whether a kernel has the code to wait for other blocks. Fast paths without an input cache leave
/// it out, to save registers.
constexpr bool can_wait(Specialization specialization, InputCache cache) {
  return is_pipelined(cache) || !is_fast_path(specialization);
}

/// The resident blocks per compute unit on NVIDIA: the most that leave a thread enough registers.
constexpr int resident_blocks(Pass pass, int thread_channels, bool fast_path) {
  if (folds(pass)) return thread_channels == 1 && fast_path ? 3 : 2;
  if (pass == Pass::input_gradient && thread_channels > 1) return 2;
  return thread_channels > 4 && !fast_path ? 3 : 4;
}

/// The size of one channel's partial: a WelfordState, or GradientSums.
constexpr int partial_bytes(Pass pass) { return pass == Pass::fold_statistics ? 16 : 8; }

}  // namespace kernels::detail::batchnorm
