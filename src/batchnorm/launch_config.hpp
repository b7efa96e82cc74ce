// Lays one kernel's grid over the slices: its teams, their rings and their board.
#pragma once

#include "kernels/platform/runtime.hpp"
#include "src/batchnorm/arrangement.hpp"

#include <cstddef>
#include <optional>

namespace kernels::detail::batchnorm {

struct Problem {
  const Arrangement& data;
  const platform::DeviceFacts& device;
  Pass pass;
  InputCache cache;
  /// The data tensors that the kernel reads.
  int inputs;
  /// Whether the job has an output to apply a result to.
  bool applies;
  /// Whether the lean kernels will do.
  bool fast_path;
  /// Whether no tensor has a pitch of its own, which laps would take from it.
  bool gapless;
};

/// For a pass that applies given values.
LaunchConfig elementwise_config(const Problem& problem);

// The next two are for a pass that folds, and their boards fit in `room` bytes. In both, a team of
// one block needs no board and goes on to apply its result.

/// Its teams end at their posts.
LaunchConfig two_pass_config(const Problem& problem, std::size_t workspace_limit);
/// Its teams wait, and hold what they can of their slices meanwhile.
LaunchConfig single_pass_shared_config(const Problem& problem, std::size_t workspace_limit,
                                       std::optional<int> wait_limit);

/// Each block holds a whole slice in registers. There is none unless the slices fit them, and fill
/// the device.
std::optional<LaunchConfig> single_pass_registers_config(const Problem& problem);

std::size_t partials_bytes(Pass pass, const LaunchConfig& config);

}  // namespace kernels::detail::batchnorm
