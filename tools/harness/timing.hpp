// A time is the median replay of one graph, which runs an operation on each of several sets of
// tensors. Together their inputs are four times the last-level cache, so no run finds its own
// there.
#pragma once

#include "tools/harness/device.hpp"

#include <cstddef>
#include <functional>
#include <vector>

namespace kernels::tools {

/// Whether a CPU runs the kernels: on the host platform, or in a build for an emulator.
inline constexpr bool emulated = KERNELS_EMULATED == 1;
inline constexpr const char* emulated_warning =
    "The kernels run on the CPU here. Sizes are small, and times mean nothing for a GPU.";

double median(std::vector<double> values);

using Enqueue = std::function<void(const DeviceTensors&, hipStream_t)>;

/// The time of one call. By default that call is the library's.
double seconds_for(const Problem& problem, const DeviceTensors& tensors,
                   const Enqueue& enqueue = &DeviceTensors::execute);

/// The host's mean time for `make_plan`.
double seconds_to_plan(const Problem& problem);

/// The time of a plain kernel that moves as many bytes, half read and half written.
double seconds_to_copy(std::size_t bytes);

}  // namespace kernels::tools
