#pragma once

#include "kernels/reduce/launch.hpp"
#include "src/core/traversals.hpp"

#include <optional>

namespace kernels::detail::reduce {

/// Lays the tiles traversal over merged axes that are not empty, with one split. Gives nothing
/// when gaps or broadcasts would leave the box nearly empty.
std::optional<Tiles> tiles_over(const Axes& axes, int element_bytes);

}  // namespace kernels::detail::reduce
