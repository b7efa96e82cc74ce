#pragma once

#include "kernels/reduce/launch.hpp"
#include "src/core/axes.hpp"

#include <optional>

namespace kernels::detail::reduce {

/// Lays the stacks traversal over merged axes that are not empty, with the fewest stacks and one
/// split. Gives nothing when they would be too low, or their boxes too empty, to pay for their
/// merges.
std::optional<PeriodicTiles> periodic_tiles_over(const Axes& axes, int element_bytes);

/// The boxes in the highest stack.
int series_length(const PeriodicTiles& periodic);

/// The batches that a thread takes when the depth is not split.
int64_t steps_of(const PeriodicTiles& periodic);

/// Shares the stacks among at most `splits` blocks, and cuts them lower where they are too few.
PeriodicTiles split(PeriodicTiles periodic, int splits, int element_bytes);

}  // namespace kernels::detail::reduce
