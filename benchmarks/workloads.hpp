// The problems that the benchmarks time.
#pragma once

#include "tools/harness/problem.hpp"

#include <functional>
#include <string>
#include <vector>

namespace kernels::benchmarks {

struct Workload {
  std::string name;
  /// Throws Error where the library has no kernel.
  std::function<tools::Problem()> plan;
};

/// Shapes from real models, and shapes that other libraries find awkward.
std::vector<Workload> named_workloads();

/// Seeded random reductions of 32 to 128 MiB, to find cliffs that no named shape shows.
std::vector<Workload> reduction_sweep();

/// On the host platform, cuts the largest extents until the tensor is small.
Dims sized_for_platform(Dims dims);

}  // namespace kernels::benchmarks
