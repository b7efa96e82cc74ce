// Other values for the settings that were not measured on AMD GPUs.
#pragma once

#include "benchmarks/workloads.hpp"

#include <vector>

namespace kernels::benchmarks {

/// The workload under each such value that gives it another schedule on this device. Each is named
/// `NAME/trial:SETTING`, and its `shape` is the environment variable that takes the setting.
std::vector<Workload> trials_of(const Workload& workload);

}  // namespace kernels::benchmarks
