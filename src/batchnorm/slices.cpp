#include "src/batchnorm/slices.hpp"

#include "src/core/axes.hpp"
#include "src/core/tuning.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace kernels::detail::batchnorm {
namespace {

constexpr int pack_bytes = 16;
/// No alignment beyond this makes a difference.
constexpr int best_alignment = 2 * tuning::sector_bytes;

/// The greatest power of two, up to `most`, that divides n.
int alignment_of(int64_t n, int most) { return static_cast<int>((n | most) & -(n | most)); }

double real(int64_t n) { return static_cast<double>(n); }
double percent(int n) { return n / 100.0; }

/// Slices of one size, before their dividers are worked out.
struct Cut {
  int channels;
  int laps;
  int repeats = 1;
  /// In bytes: what every run's start and length are multiples of.
  int alignment = 0;
  int64_t packs = 0;
  /// 0 where a block is too small for them.
  int step_rows = 0;

  int row_samples() const { return laps * repeats; }
};

Cut cut_into(const Arrangement& data, int channels, int laps = 1) {
  const int64_t row = data.channels() * data.plane() * data.element_bytes() * laps;
  const int64_t run = channels * data.plane() * data.element_bytes();
  // After this many rows, packs begin at the same elements again.
  int period = pack_bytes / alignment_of(row, pack_bytes);

  Cut cut{channels, laps};
  if (run == row && data.samples() >= period && run <= step_bytes / period)
    std::swap(cut.repeats, period);
  cut.alignment = alignment_of((run | row) * cut.repeats, best_alignment);
  cut.packs = ceil_div(run * cut.repeats + std::max(pack_bytes - cut.alignment, 0), pack_bytes);
  cut.step_rows = block_threads / at_most(cut.packs, block_threads + 1) & -period;
  return cut;
}

int edge_bytes(int alignment) {
  if (alignment == best_alignment) return tuning::aligned_edge_bytes;
  if (alignment == tuning::sector_bytes) return tuning::sector_edge_bytes;
  return alignment == pack_bytes ? tuning::pack_edge_bytes : tuning::ragged_edge_bytes;
}

enum class Teams : std::uint8_t { allowed, ruled_out };

/// The time that a cut wastes, as a share of the least that it could take.
double waste_of(const Arrangement& data, const Cut& cut, const Overheads& overheads, Teams teams) {
  const double samples = real(std::max<int64_t>(data.samples(), 1));
  const double rows = std::ceil(samples / cut.row_samples());
  const double steps =
      std::ceil(cut.channels == 1 ? rows * real(cut.packs) / block_threads : rows / cut.step_rows);
  const double slices = std::ceil(real(data.channels() * cut.laps) / cut.channels);
  const double plane_bytes = real(data.plane() * data.element_bytes());
  const double full_steps = samples * real(data.channels()) * plane_bytes / step_bytes;
  const double units = overheads.compute_units;
  const double one_step = units / full_steps;

  double waste = (slices * (steps + tuning::slice_setup_steps) / full_steps - 1) *
                 percent(tuning::idle_lane_percent);
  if (slices > 1) waste += edge_bytes(cut.alignment) / (cut.channels * plane_bytes);
  if (cut.channels > 1 && overheads.partial_bytes > 0) {
    waste += percent(tuning::several_channels_percent) +
             one_step * cut.channels * overheads.partial_bytes / tuning::partial_bytes_per_step;
  }
  if (overheads.lone_steps == 0) return waste;

  const double alone = std::ceil(slices / units) * units / slices - 1;
  if (teams == Teams::ruled_out)
    return steps <= overheads.lone_steps && slices >= units ? waste + alone : HUGE_VAL;

  // Slices that share cache lines are slow unless they run at the same time.
  const double together = cut.channels * plane_bytes < tuning::line_bytes ? slices : 1;
  if (steps * together > overheads.device_steps) waste += percent(tuning::unkept_slice_percent);
  const double idle_units = slices < units ? 1 - slices * std::floor(units / slices) / units : 0;
  const double in_teams =
      one_step * tuning::team_steps + idle_units * percent(tuning::idle_unit_percent);
  // All slices of a team must run at once.
  if (cut.laps > 1)
    return slices > units ? HUGE_VAL : waste + in_teams + one_step * tuning::team_steps;
  return waste + (steps <= overheads.lone_steps ? std::min(in_teams, alone) : in_teams);
}

Cut best_cut(const Arrangement& data, const Overheads& overheads, Teams teams) {
  Cut best = cut_into(data, 1);
  double least = waste_of(data, best, overheads, teams);
  const auto consider = [&](const Cut& cut) {
    const double waste = cut.step_rows == 0 ? HUGE_VAL : waste_of(data, cut, overheads, teams);
    if (waste >= least) return;
    least = waste;
    best = cut;
  };
  const int bytes = data.element_bytes();
  const int most =
      at_most(std::min(step_bytes / bytes / data.plane(), data.channels()), max_slice_channels);
  for (int channels = 2; channels <= most; ++channels) consider(cut_into(data, channels));

  if (!overheads.may_lap || data.plane() > 1 || data.channels() > tuning::max_lap_channels)
    return best;
  const int alignment = alignment_of(data.channels() * bytes, best_alignment);
  const int max_useful = at_most(data.samples(), best_alignment / alignment);
  for (int laps = std::max(pack_bytes / alignment, 2); laps <= max_useful; laps *= 2) {
    for (int channels = best_alignment; channels <= max_slice_channels;
         channels += best_alignment / 2) {
      consider(cut_into(data, channels, laps));
    }
  }
  return best;
}

Slices slices_of(const Arrangement& data, const Cut& cut) {
  const bool several = cut.channels > 1;
  const bool splits_packs = cut.alignment < pack_bytes;
  const int64_t sample = data.channels() * data.plane();
  const int64_t rows = ceil_div(data.samples(), cut.row_samples());
  const int packs = rows == 0 ? at_most(cut.packs, block_threads) : launchable(cut.packs);
  // The lanes of one channel count its packs in 32 bits.
  if (!several) launchable(rows * packs);
  const auto full_packs = static_cast<int>(data.plane() / pack_width(data.element_bytes()));
  return {.elements = data.samples() * sample,
          .channels = data.channels(),
          .plane = data.plane(),
          .repeats = cut.repeats,
          .laps = cut.laps,
          .lap_channels = SmallDivider(cut.laps > 1 ? static_cast<int>(data.channels()) : 1),
          .rows = rows,
          .row_length = sample * cut.row_samples(),
          .run = data.plane() * cut.channels * cut.repeats,
          .count = SmallDivider(launchable(ceil_div(data.channels() * cut.laps, cut.channels))),
          .slice_channels = SmallDivider(cut.channels),
          .short_plane = SmallDivider(several ? static_cast<int>(data.plane()) : 1),
          .packs = SmallDivider(packs),
          .ragged = splits_packs || data.samples() % cut.row_samples() != 0,
          .first_whole_pack = splits_packs ? 1 : 0,
          .whole_packs = splits_packs ? std::max(full_packs - 1, 0) : packs,
          .lanes = several ? cut.step_rows * packs : block_threads,
          .step_rows = cut.step_rows,
          .sharing_log2 = sharing_log2(cut.channels)};
}

}  // namespace

Slices best_slices(const Arrangement& data, const Overheads& overheads) {
  return slices_of(data, best_cut(data, overheads, Teams::allowed));
}

std::optional<Slices> lone_slices(const Arrangement& data, const Overheads& overheads) {
  const Cut cut = best_cut(data, overheads, Teams::ruled_out);
  if (waste_of(data, cut, overheads, Teams::ruled_out) > percent(tuning::second_pass_percent))
    return std::nullopt;
  return slices_of(data, cut);
}

int most_laps(int element_bytes) { return best_alignment / element_bytes; }

int64_t steps_of(const Slices& slices) {
  return ceil_div(slices.rows * slices.packs.divisor(), slices.lanes);
}

bool shares_many_sectors(const Slices& slices, int element_bytes) {
  return slices.run * element_bytes < tuning::long_run_bytes &&
         (slices.run | slices.row_length) * element_bytes % tuning::sector_bytes != 0;
}

int sharing_log2(int channels) {
  return static_cast<int>(std::bit_width(static_cast<unsigned>(block_threads / channels))) - 1;
}

}  // namespace kernels::detail::batchnorm
