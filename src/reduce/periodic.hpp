#pragma once

#include "kernels/reduce/launch.hpp"
#include "src/core/axes.hpp"
#include "src/reduce/tuning.hpp"

#include <optional>

namespace kernels::detail::reduce {

/// Lays the periodic traversal over merged axes that are not empty, with the shortest period and
/// one split. Gives nothing when the series would be too short, or their boxes too empty, to pay
/// for their merges.
std::optional<PeriodicTiles> periodic_tiles_over(const Axes& axes, int element_bytes,
                                                 const Tuning& tuning);

/// The boxes in the longest series.
int series_length(const PeriodicTiles& periodic);

/// The fragments that a thread takes when the reduction is not split.
int64_t steps_of(const PeriodicTiles& periodic);

/// Shares the series among at most `splits` blocks, and makes more and shorter ones where they are
/// too few.
PeriodicTiles split(PeriodicTiles periodic, int splits, int element_bytes, const Tuning& tuning);

}  // namespace kernels::detail::reduce
