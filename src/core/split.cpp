#include "src/core/split.hpp"

#include <algorithm>

namespace kernels::detail {

int splits_for(int64_t tiles, int64_t steps, std::size_t bytes_per_split,
               std::size_t workspace_limit, const SplitHints& hints,
               const platform::DeviceFacts& device, const SplitTuning& tuning) {
  const bool busy = tiles >= device.compute_units;
  if (steps <= (busy ? tuning.max_unsplit_steps_when_busy : tuning.max_unsplit_steps)) return 1;
  const auto affordable = static_cast<int64_t>(
      std::min<std::size_t>(workspace_limit, tuning.max_partial_bytes) / bytes_per_split);
  const int64_t resident =
      int64_t{device.compute_units} * resident_per_unit(hints.resident_blocks, device);
  const int64_t rounds =
      std::clamp<int64_t>(tiles * steps / (resident * hints.steps_per_block), 1, tuning.max_rounds);
  const int64_t most =
      std::clamp<int64_t>(std::min(resident * rounds / tiles, affordable), 1, steps);
  // The fewest splits that finish in as few steps.
  return static_cast<int>(ceil_div(steps, ceil_div(steps, most)));
}

}  // namespace kernels::detail
