// The problems that the benchmarks time.
#pragma once

#include "tools/harness/problem.hpp"
#include "tools/harness/timing.hpp"

#include <functional>
#include <string>
#include <vector>

namespace kernels::benchmarks {

struct Workload {
  std::string name;
  /// Throws Error where the library has no kernel.
  std::function<tools::Problem()> plan;
  /// The input, for the tables. A sweep's problems have none.
  std::string shape{};
};

/// Shapes from real models, and shapes that other libraries find awkward.
std::vector<Workload> named_workloads();

/// 8192 rows of the widths that language models have, through each producer.
std::vector<Workload> model_widths();

/// Seeded random reductions of 32 to 128 MiB, to find cliffs that no named shape shows.
std::vector<Workload> reduction_sweep();

/// Random batchnorms with ReLU, on the same shapes in both phases.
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

inline bool shrinks_workloads = tools::emulated;

/// If that is set, cuts the largest extents until the tensor is small.
Dims sized_for_platform(Dims dims);

}  // namespace kernels::benchmarks
