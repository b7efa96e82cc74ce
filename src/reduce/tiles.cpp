#include "src/reduce/tiles.hpp"

#include "src/reduce/boxes.hpp"

#include <algorithm>
#include <numeric>

namespace kernels::detail::reduce {
namespace {

struct Tiling {
  BoxAxes box;
  Tiles tiles;
};

/// A run may start anywhere in a pack.
int64_t box_elements(int packs, int width) { return int64_t{packs} * width - (width - 1); }

std::optional<Tiling> tiling_of(const Axes& axes, int element_bytes, int max_packs,
                                int64_t max_outputs, const Tuning& tuning) {
  const int width = tile_width(element_bytes);
  BoxAxes box = grow_box(axes, element_bytes, box_elements(max_packs, width), max_outputs);
  std::optional<Tiles> tiles = chunk_box(box, width, max_packs, TraversalKind::tiles);
  if (!tiles) return std::nullopt;

  const int64_t elements = count_of(box.inner) * tiles->kept.chunk * tiles->reduced.chunk;
  const int64_t useful = std::min(elements * 2, int64_t{tiles->packs_per_box} * width);
  if (elements != count_of(axes) && useful * element_bytes < tuning.min_box_bytes)
    return std::nullopt;

  assign_threads(*tiles, box, tuning);
  tiles->span = span_of(axes);
  const int last_segment =
      tiles->segmented ? ceil_div((tiles->reduced.chunk - 1) * tiles->pitch, width) : 0;
  tiles->box_bytes = (last_segment + tiles->packs_per_segment.divisor()) * tile_pack_bytes;
  tiles->streaming = count_of(kept_of(axes)) <= tuning.max_cached_output_bytes / element_bytes;
  return Tiling{std::move(box), *tiles};
}

/// Threads take outputs in rounds, and a round that is partly idle costs as much as a full one.
int64_t in_whole_rounds(int64_t outputs, const Tuning& tuning) {
  const int64_t spare = outputs % block_threads;
  return outputs < block_threads || spare >= tuning.min_last_round_outputs ? outputs
                                                                           : outputs - spare;
}

}  // namespace

std::optional<SmallTiles> small_tiles_over(const Axes& axes, int element_bytes,
                                           const Tuning& tuning) {
  const int64_t reduce_size = count_of(reduced_of(axes));
  if (reduce_size > SmallTiles::max_elements) return std::nullopt;

  // Segments take padding.
  const int width = tile_width(element_bytes);
  const int packs = tuning.max_box_packs;
  const int64_t fitting = box_elements(packs, width) / reduce_size - 3 * width;
  const int64_t wanted = std::max<int64_t>(tuning.small_box_bytes / (reduce_size * element_bytes),
                                           tuning.small_box_outputs);
  const auto tiling =
      tiling_of(axes, element_bytes, packs,
                std::max<int64_t>(in_whole_rounds(std::min(fitting, wanted), tuning), 1), tuning);
  if (!tiling || tiling->tiles.steps > 1 || tiling->tiles.threads_per_output() > 1)
    return std::nullopt;

  const Tiles& tiles = tiling->tiles;
  Axes reduced = reduced_of(tiling->box.inner);
  reduced.push_back({tiles.reduced.extent, tiles.pitch, tiles.reduced_index_stride, true});
  std::ranges::sort(reduced, {}, &Axis::weight);
  const auto smem_offset = indexer_of<SmallIndexer>(reduced);
  SmallTiles small{tiles, static_cast<int>(reduce_size)};
  for (int i = 0; i < small.elements; ++i) small.offsets[i] = smem_offset(i) * element_bytes;

  if (axes.front().reduced && axes.front().stride == 1 && axes.front().extent == reduce_size)
    small.alignment = std::gcd(small.elements * element_bytes, bank_row_bytes);
  return small;
}

std::optional<Tiles> tiles_over(const Axes& axes, int element_bytes, const Tuning& tuning) {
  const auto tiling = tiling_of(axes, element_bytes, tuning.max_box_packs, block_threads, tuning);
  return tiling ? std::optional(tiling->tiles) : std::nullopt;
}

}  // namespace kernels::detail::reduce
