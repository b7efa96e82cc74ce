#pragma once

#include "kernels/reduce/launch.hpp"
#include "src/core/axes.hpp"
#include "src/reduce/tuning.hpp"

#include <optional>

namespace kernels::detail::reduce {

// Each lays its traversal over merged axes that are not empty, with one split. It gives nothing
// when gaps or broadcasts would leave the box nearly empty.

/// This one also gives nothing unless a box can hold a whole output for most threads.
std::optional<SmallTiles> small_tiles_over(const Axes& axes, int element_bytes,
                                           const Tuning& tuning);
std::optional<Tiles> tiles_over(const Axes& axes, int element_bytes, const Tuning& tuning);

}  // namespace kernels::detail::reduce
