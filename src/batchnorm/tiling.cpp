#include "src/batchnorm/tiling.hpp"

#include "src/core/axes.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace kernels::detail::batchnorm {
namespace {

constexpr int pack_bytes = 16;
/// No alignment beyond this makes a difference.
constexpr int best_alignment = 2 * sector_bytes;

/// The greatest power of two, up to `most`, that divides n.
int alignment_of(int64_t n, int most) { return static_cast<int>((n | most) & -(n | most)); }

double real(int64_t n) { return static_cast<double>(n); }
double percent(int n) { return n / 100.0; }

/// A candidate size of tile, before its dividers are worked out.
struct TileShape {
  int channels;
  int joined_samples;
  int samples_per_tile_row = 1;
  /// The bytes that the start and the length of a tile's rows are all multiples of.
  int alignment = 0;
  int64_t packs = 0;
  /// This is 0 where a block has too few threads for the tile.
  int rows_per_step = 0;

  int row_samples() const { return joined_samples * samples_per_tile_row; }
};

TileShape tile_shape(const Arrangement& data, int channels, int joined_samples = 1) {
  const int64_t row = data.channels() * data.plane() * data.element_bytes() * joined_samples;
  const int64_t run = channels * data.plane() * data.element_bytes();
  // After this many rows, packs begin at the same elements again.
  int period = pack_bytes / alignment_of(row, pack_bytes);

  TileShape shape{channels, joined_samples};
  if (run == row && data.samples() >= period && run <= step_bytes / period)
    std::swap(shape.samples_per_tile_row, period);
  shape.alignment = alignment_of((run | row) * shape.samples_per_tile_row, best_alignment);
  shape.packs = ceil_div(
      run * shape.samples_per_tile_row + std::max(pack_bytes - shape.alignment, 0), pack_bytes);
  shape.rows_per_step = block_threads / at_most(shape.packs, block_threads + 1) & -period;
  return shape;
}

int edge_bytes(int alignment, const Tuning& tuning) {
  if (alignment == best_alignment) return tuning.aligned_edge_bytes;
  if (alignment == sector_bytes) return tuning.sector_edge_bytes;
  return alignment == pack_bytes ? tuning.pack_edge_bytes : tuning.unaligned_edge_bytes;
}

enum class Splitting : std::uint8_t { allowed, ruled_out };

/// The cost model: the time that a tile shape wastes, as a fraction of the least that the kernel
/// could take.
double waste_of(const Arrangement& data, const TileShape& shape, const Overheads& overheads,
                Splitting splitting) {
  const Tuning& tuning = overheads.tuning;
  const double samples = real(std::max<int64_t>(data.samples(), 1));
  const double rows = std::ceil(samples / shape.row_samples());
  const double steps = std::ceil(shape.channels == 1 ? rows * real(shape.packs) / block_threads
                                                     : rows / shape.rows_per_step);
  const double tiles = std::ceil(real(data.channels() * shape.joined_samples) / shape.channels);
  const double plane_bytes = real(data.plane() * data.element_bytes());
  const double full_steps = samples * real(data.channels()) * plane_bytes / step_bytes;
  const double units = overheads.compute_units * least_blocks(tuning, overheads.compute_bound);
  const auto idle_share = [&](int of_memory_bound) {
    return overheads.compute_bound ? 1 : percent(of_memory_bound);
  };
  const double one_step = units / full_steps;

  double waste = (tiles * (steps + tuning.tile_setup_steps) / full_steps - 1) *
                 idle_share(tuning.idle_thread_percent);
  if (tiles > 1)
    waste += edge_bytes(overheads.aligned ? shape.alignment : 1, tuning) /
             (shape.channels * plane_bytes);
  if (shape.channels > 1 && overheads.partial_bytes > 0) {
    waste += percent(tuning.several_channels_percent) +
             one_step * shape.channels * overheads.partial_bytes / tuning.partial_bytes_per_step;
  }
  if (overheads.unsplit_steps == 0) return waste;

  const double unsplit_cost = std::ceil(tiles / units) * units / tiles - 1;
  if (splitting == Splitting::ruled_out)
    return steps <= overheads.unsplit_steps && tiles >= units ? waste + unsplit_cost : HUGE_VAL;

  // Tiles that share cache lines are slow unless they run at the same time.
  const double together =
      shape.channels * plane_bytes < cache_line_bytes || !overheads.aligned ? tiles : 1;
  const double uncached = 1 - overheads.device_steps / (steps * together);
  if (uncached > 0)
    waste += overheads.caches_part ? uncached * percent(tuning.uncached_part_percent)
                                   : percent(tuning.uncached_tile_percent);
  const double idle_units = tiles < units ? 1 - tiles * std::floor(units / tiles) / units : 0;
  const double split_cost =
      one_step * tuning.split_steps + idle_units * idle_share(tuning.idle_unit_percent);
  // With joined samples all tiles are one split group, and must be resident at once.
  if (shape.joined_samples > 1)
    return tiles > overheads.compute_units ? HUGE_VAL
                                           : waste + split_cost + one_step * tuning.split_steps;
  return waste +
         (steps <= overheads.unsplit_steps ? std::min(split_cost, unsplit_cost) : split_cost);
}

TileShape best_shape(const Arrangement& data, const Overheads& overheads, Splitting splitting) {
  TileShape best = tile_shape(data, 1);
  double least = waste_of(data, best, overheads, splitting);
  const auto consider = [&](const TileShape& shape) {
    const double waste =
        shape.rows_per_step == 0 ? HUGE_VAL : waste_of(data, shape, overheads, splitting);
    if (waste >= least) return;
    least = waste;
    best = shape;
  };
  const int bytes = data.element_bytes();
  const int most =
      at_most(std::min(step_bytes / bytes / data.plane(), data.channels()), max_tile_channels);
  for (int channels = 2; channels <= most; ++channels) consider(tile_shape(data, channels));

  if (!overheads.may_join || data.plane() > 1 ||
      data.channels() > overheads.tuning.max_joined_channels)
    return best;
  const int alignment = alignment_of(data.channels() * bytes, best_alignment);
  const int max_useful = at_most(data.samples(), best_alignment / alignment);
  for (int joined_samples = std::max(pack_bytes / alignment, 2); joined_samples <= max_useful;
       joined_samples *= 2) {
    for (int channels = best_alignment; channels <= max_tile_channels;
         channels += best_alignment / 2) {
      consider(tile_shape(data, channels, joined_samples));
    }
  }
  return best;
}

Tiling tiling_of(const Arrangement& data, const TileShape& shape) {
  const bool several = shape.channels > 1;
  const bool splits_packs = shape.alignment < pack_bytes;
  const int64_t sample = data.channels() * data.plane();
  const int64_t rows = ceil_div(data.samples(), shape.row_samples());
  const int packs = rows == 0 ? at_most(shape.packs, block_threads) : launchable(shape.packs);
  // In a tile of one channel, threads count the packs in 32 bits.
  if (!several) launchable(rows * packs);
  const auto full_packs = static_cast<int>(data.plane() / pack_width(data.element_bytes()));
  return {.elements = data.samples() * sample,
          .channels = data.channels(),
          .plane = data.plane(),
          .samples_per_tile_row = shape.samples_per_tile_row,
          .joined_samples = shape.joined_samples,
          .sample_channels =
              SmallDivider(shape.joined_samples > 1 ? static_cast<int>(data.channels()) : 1),
          .rows = rows,
          .row_length = sample * shape.row_samples(),
          .tile_columns = data.plane() * shape.channels * shape.samples_per_tile_row,
          .tiles = SmallDivider(
              launchable(ceil_div(data.channels() * shape.joined_samples, shape.channels))),
          .tile_channels = SmallDivider(shape.channels),
          .short_plane = SmallDivider(several ? static_cast<int>(data.plane()) : 1),
          .packs_per_row = SmallDivider(packs),
          .unaligned = splits_packs || data.samples() % shape.row_samples() != 0,
          .first_whole_pack = splits_packs ? 1 : 0,
          .whole_packs = splits_packs ? std::max(full_packs - 1, 0) : packs,
          .active_threads = several ? shape.rows_per_step * packs : block_threads,
          .rows_per_step = shape.rows_per_step,
          .group_size_log2 = group_size_log2(shape.channels)};
}

}  // namespace

Tiling best_tiling(const Arrangement& data, const Overheads& overheads) {
  return tiling_of(data, best_shape(data, overheads, Splitting::allowed));
}

std::optional<Tiling> unsplit_tiling(const Arrangement& data, const Overheads& overheads) {
  const TileShape shape = best_shape(data, overheads, Splitting::ruled_out);
  if (waste_of(data, shape, overheads, Splitting::ruled_out) >
      percent(overheads.tuning.second_pass_percent))
    return std::nullopt;
  return tiling_of(data, shape);
}

int max_joined_samples(int element_bytes) { return best_alignment / element_bytes; }

int64_t steps_of(const Tiling& tiling) {
  return ceil_div(tiling.rows * tiling.packs_per_row.divisor(), tiling.active_threads);
}

bool shares_many_sectors(const Tiling& tiling, int element_bytes, const Tuning& tuning) {
  return tiling.tile_columns * element_bytes < tuning.long_row_bytes &&
         (tiling.tile_columns | tiling.row_length) * element_bytes % sector_bytes != 0;
}

int group_size_log2(int channels) {
  return static_cast<int>(std::bit_width(static_cast<unsigned>(block_threads / channels))) - 1;
}

}  // namespace kernels::detail::batchnorm
