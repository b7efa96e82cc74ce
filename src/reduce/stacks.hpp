#pragma once

#include "kernels/reduce/launch.hpp"
#include "src/core/axes.hpp"

#include <optional>

namespace kernels::detail::reduce {

/// Lays the stacks traversal over merged axes that are not empty, with the fewest stacks and one
/// split. Gives nothing when they would be too low, or their boxes too empty, to pay for their
/// merges.
std::optional<Stacks> stacks_over(const Axes& axes, int element_bytes);

/// The boxes in the highest stack.
int height_of(const Stacks& stacks);

/// The batches that a thread takes when the depth is not split.
int64_t steps_of(const Stacks& stacks);

/// Shares the stacks among at most `splits` blocks, and cuts them lower where they are too few.
Stacks split(Stacks stacks, int splits, int element_bytes);

}  // namespace kernels::detail::reduce
