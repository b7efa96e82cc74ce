#include "src/reduce/choice.hpp"

#include "src/reduce/periodic.hpp"
#include "src/reduce/tiles.hpp"

#include <algorithm>
#include <optional>

namespace kernels::detail::reduce {
namespace {

bool has_several_packs(const Axes& axes, int bytes) {
  // Only rare variants have narrower packs, and they have no tiles to choose.
  const int width = 16 / bytes;
  return has_whole_packs(axes, width) && axes.front().extent > width;
}

/// Whether rows or columns read whole packs and little else.
bool beats_periodic_tiles(const Axes& axes, int bytes, const Tuning& tuning) {
  const Axis& fastest = axes.front();
  if (!fastest.reduced) return has_several_packs(axes, bytes);
  return fastest.stride == 1 && fastest.extent * bytes >= tuning.long_segment_bytes;
}

bool beats_small_tiles(const Axes& axes, int bytes, int64_t reduce_size, const Tuning& tuning) {
  if (!has_several_packs(axes, bytes)) return false;
  const Axis& fastest = axes.front();
  if (!fastest.reduced) return reduce_size <= tuning.max_unmerged_column_size;
  // The swizzle of small tiles avoids bank conflicts only where an output is one row.
  return fastest.extent < reduce_size && fastest.extent * bytes > tuning.tiny_segment_bytes;
}

/// Whether rows would spend more on finding their segments than on folding them. Indices keep
/// reduced axes apart, and each further one takes two divisions.
bool has_scattered_segments(const Axes& axes, int bytes, const Tuning& tuning) {
  const Axis& fastest = axes.front();
  return fastest.reduced && fastest.weight != 0 &&
         std::ranges::count_if(axes, &Axis::reduced) > 2 &&
         fastest.extent * bytes < tuning.scattered_segment_bytes;
}

bool beats_tiles(const Axes& axes, int bytes, const Tuning& tuning) {
  if (has_scattered_segments(axes, bytes, tuning)) return false;
  if (has_several_packs(axes, bytes)) return true;
  // A thread that gathers small elements has too few bytes in flight.
  const Axis& fastest = axes.front();
  return fastest.stride == 1 && (fastest.reduced || bytes >= 4) &&
         fastest.extent * bytes >= tuning.long_odd_bytes;
}

std::optional<Shape> choose_tiles(const Axes& axes, int bytes, const Tuning& tuning) {
  const int64_t reduce_size = count_of(reduced_of(axes));
  if (reduce_size == 0) return std::nullopt;
  if (!beats_periodic_tiles(axes, bytes, tuning)) {
    if (const auto periodic = periodic_tiles_over(axes, bytes, tuning)) return periodic;
  }
  if (!beats_small_tiles(axes, bytes, reduce_size, tuning)) {
    if (const auto small = small_tiles_over(axes, bytes, tuning)) return small;
  }
  if (beats_tiles(axes, bytes, tuning)) return std::nullopt;
  return tiles_over(axes, bytes, tuning);
}

}  // namespace

Shape choose_traversal(const Axes& axes, const Variant& variant, const Tuning& tuning) {
  if (variant.has_tiles()) {
    if (const auto tiles = choose_tiles(axes, variant.element_bytes(), tuning)) return *tiles;
  }
  if (axes.front().reduced) return rows_over(axes, variant, tuning);
  return columns_over(axes, variant, tuning, block_threads);
}

}  // namespace kernels::detail::reduce
