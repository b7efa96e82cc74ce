// Chooses the box that the tiled traversals take at once. It holds x's fastest axes whole for as
// long as they fit, and a chunk of the next. If that one is kept, the longest remaining reduced
// axis fills the rest of the box with segments.
#pragma once

#include "kernels/reduce/launch.hpp"
#include "src/core/axes.hpp"
#include "src/reduce/tuning.hpp"

#include <optional>

namespace kernels::detail::reduce {

struct BoxAxes {
  /// The axes that lie in it whole, and their span.
  Axes inner;
  int64_t span = 1;
  /// The next axis, if it continues their run of memory, and the most of it that fits.
  Axis next;
  int64_t most_of_next = 1;
  Axes outer;
};

/// The fewest strides that come to whole packs.
int period_of(int64_t stride, int width);

/// `axes` are merged and not empty. `capacity` counts elements.
BoxAxes grow_box(const Axes& axes, int element_bytes, int64_t capacity, int64_t max_outputs);

/// Fills in the chunked axes and all that lies outside the box. Gives nothing when the boxes are
/// too many to launch.
std::optional<Tiles> chunk_box(const BoxAxes& box, int width, int max_packs,
                               TraversalKind traversal);

/// Shares the elements in the box among the threads.
void assign_threads(Tiles& tiles, const BoxAxes& box, const Tuning& tuning);

}  // namespace kernels::detail::reduce
