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
  /// As in Regularity.
  bool may_join;
  bool aligned;
  /// Whether the kernel's instructions limit it, rather than memory. It then needs every compute
  /// unit, and more than one block on each.
  bool compute_bound;

  /// The inputs that are read twice, unless they are cached.
  int folded_inputs() const { return is_forward(pass) ? 1 : inputs; }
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

/// Whether a single pass's configuration for InputCache::shared_and_registers is better than one
/// without the registers.
bool gains_from_register_stages(const Problem& problem, const LaunchConfig& config);

/// Each block caches a whole tile in registers. There is no such configuration unless the tiles fit
/// the registers, and fill the device.
std::optional<LaunchConfig> single_pass_registers_config(const Problem& problem);

std::size_t partials_bytes(Pass pass, const LaunchConfig& config);

}  // namespace kernels::detail::batchnorm
