#include "src/reduce/tiles.hpp"

#include "src/reduce/boxes.hpp"

#include <algorithm>

namespace kernels::detail::reduce {
namespace {

/// Lanes take outputs in rounds, and a round that is partly idle costs as much as a full one.
int64_t in_whole_rounds(int64_t outputs) {
  const int64_t round = block_threads * (outputs >= tile_group * block_threads ? tile_group : 1);
  const int64_t spare = outputs % round;
  return std::max<int64_t>(4 * spare < 3 * round ? outputs - spare : outputs, block_threads);
}

}  // namespace

std::optional<Tiles> tiles_over(const Axes& axes, int element_bytes) {
  const int width = pack_width(element_bytes);
  const int64_t capacity = int64_t{tile_packs} * width - (width - 1);
  const int64_t depth = count_of(reduced_of(axes));

  // More outputs than lanes need their whole depth in the box. Segments take padding, which the
  // second try leaves room for.
  BoxAxes box;
  Tiles tiles;
  for (const int64_t outputs :
       {capacity / depth, capacity / depth - 3 * int64_t{width}, int64_t{0}}) {
    box = grow_box(axes, element_bytes, capacity, in_whole_rounds(outputs));
    const std::optional<Tiles> cut = cut_box(box, width, Traversal::tiles);
    if (!cut) return std::nullopt;
    tiles = *cut;
    if (tiles.steps == 1 || tiles.kept.chunk * tiles.inner_outputs <= block_threads) break;
  }

  const int64_t elements = count_of(box.inner) * tiles.kept.chunk * tiles.depth.chunk;
  const int64_t packs = tiles.packs_per_box;
  const bool all_of_x = elements == count_of(axes);
  if (!all_of_x &&
      (std::min(elements * 2, packs * width) * element_bytes < tuning::least_tile_bytes)) {
    return std::nullopt;
  }

  assign_lanes(tiles, box);
  tiles.span = span_of(axes);
  return tiles;
}

}  // namespace kernels::detail::reduce
