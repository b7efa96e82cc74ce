// Lays one kernel's grid over the tiles: their splits, the pipeline and the partials buffer.
#pragma once

#include "kernels/platform/runtime.hpp"
#include "src/batchnorm/arrangement.hpp"
#include "src/batchnorm/tuning.hpp"

#include <cstddef>
#include <optional>

namespace kernels::detail::batchnorm {

struct Problem {
  const Arrangement& data;
  const platform::DeviceFacts& device;
  const Tuning& tuning;
  Pass pass;
  InputCache cache;
  /// The data tensors that the kernel reads.
  int inputs;
  /// Whether the call has an output to apply a result to.
  bool applies;
  /// Whether a fast path will do.
  bool fast_path;
  /// Whether no tensor has gaps between its samples, which would rule out joining them.
  bool gapless;
  /// Whether all tensors are accessed by packs.
  bool by_packs;
  /// Whether a tile that is aligned in a dense tensor is so in all.
  bool aligned;
};

/// Configures a kernel that applies given statistics or sums.
LaunchConfig elementwise_config(const Problem& problem);

// The next two functions configure a kernel that folds, with partials that fit in `workspace_limit`
// bytes. In both, an unsplit tile needs no partials, and its block goes on to apply the result.

/// The blocks publish their partials and end.
LaunchConfig two_pass_config(const Problem& problem, std::size_t workspace_limit);
/// The blocks wait for each other, and meanwhile cache what they can of their input in shared
/// memory.
LaunchConfig single_pass_shared_config(const Problem& problem, std::size_t workspace_limit,
                                       std::optional<int> wait_limit);

/// Each block caches a whole tile in registers. There is no such configuration unless the tiles fit
/// the registers, and fill the device.
std::optional<LaunchConfig> single_pass_registers_config(const Problem& problem);

std::size_t partials_bytes(Pass pass, const LaunchConfig& config);

}  // namespace kernels::detail::batchnorm
