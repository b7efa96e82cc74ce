// The problems that the benchmarks time.
#pragma once

#include "tools/harness/device.hpp"
#include "tools/harness/problem.hpp"
#include "tools/harness/timing.hpp"

#include <functional>
#include <string>
#include <vector>

namespace kernels::benchmarks {

struct Workload {
  std::string name{};
  /// Throws Error where the library has no kernel.
  std::function<tools::Problem()> plan;
  /// The input, for the tables. A sweep's problems have none.
  std::string shape{};
  tools::Placement placement{};
};

/// Shapes from real models, and shapes that other libraries find awkward.
std::vector<Workload> named_workloads();

/// 8192 rows of the widths that language models have, through each producer.
std::vector<Workload> model_widths();

/// Seeded random reductions of 32 to 128 MiB, to find cliffs that no named shape shows.
std::vector<Workload> reduction_sweep();

/// Random batchnorms of 16 to 128 MiB, on the same shapes and with the same activations in both
/// phases. Some have a tensor in another layout, sliced, broadcast or misaligned.
std::vector<Workload> training_sweep();
std::vector<Workload> backward_sweep();

/// Random quantizations, in every format.
std::vector<Workload> quantization_sweep();

struct Fusion {
  Producer producer;
  bool adds_residual = false;
};

/// In bf16, with the weight and the bias that the norm usually has. `width` is the result's.
QuantizeDescriptor fused_of(const Fusion& fusion, BlockFormat format, std::int64_t rows,
                            std::int64_t width);

// A layer with f32 parameters and ReLU, and all that a network asks of each phase.
BatchnormInferenceDescriptor inference_of(const TensorDescriptor& x);
BatchnormTrainingDescriptor training_of(const TensorDescriptor& x);
BatchnormBackwardDescriptor backward_of(const TensorDescriptor& x);

/// Like x, with the channels first if x has them last, and last otherwise.
TensorDescriptor in_other_layout(const TensorDescriptor& x);
/// Like x, with one value for each sample and channel, as a global pooling's gradient has.
TensorDescriptor broadcast_over_positions(const TensorDescriptor& x);

inline bool shrinks_workloads = tools::emulated;

/// If that is set, cuts the largest extents until the tensor is small.
Dims sized_for_platform(Dims dims);

}  // namespace kernels::benchmarks
