#pragma once

#include "kernels/reduce/launch.hpp"
#include "src/core/traversals.hpp"

#include <optional>

namespace kernels::detail::reduce {

/// Lays the tiles traversal over merged axes that are not empty, with one split. Gives nothing
/// when gaps or broadcasts would leave the box nearly empty.
std::optional<Tiles> tiles_over(const Axes& axes, int element_bytes);

/// Likewise for stacks, which are as few and as high as they can be. Gives nothing when they would
/// be too low to pay for their merges.
std::optional<Stacks> stacks_over(const Axes& axes, int element_bytes);

/// The boxes in the highest stack.
int height_of(const Stacks& stacks);

/// The batches that a thread takes when the depth is not split.
int64_t steps_of(const Stacks& stacks);

/// Shares the stacks among at most `splits` blocks, and cuts them lower where they are too few.
Stacks split(Stacks stacks, int splits);

}  // namespace kernels::detail::reduce
