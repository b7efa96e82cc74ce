#include "src/batchnorm/sweeps.hpp"

#include "src/batchnorm/room.hpp"
#include "src/batchnorm/slices.hpp"
#include "src/core/traversals.hpp"

#include <algorithm>
#include <bit>

namespace kernels::detail::batchnorm {
namespace {

Shares shares_of(const Slices& slices, int64_t members, int element_bytes) {
  const int steps = launchable(steps_of(slices));
  launchable(members * slices.count.divisor());
  // A lane counts its elements in 32 bits.
  launchable(ceil_div<int64_t>(steps, members) * pack_width(element_bytes));
  const int64_t packs = slices.rows * slices.packs.divisor();
  return {.members = SmallDivider(static_cast<int>(members)),
          .steps = static_cast<int>(steps / members),
          .longer = static_cast<int>(steps % members),
          .last_step = steps - 1,
          .last_step_lanes = static_cast<int>(packs - int64_t{steps - 1} * slices.lanes)};
}

int team_slices(const Slices& slices) { return slices.laps > 1 ? slices.count.divisor() : 1; }

int team_channels(const Slices& slices) {
  return (slices.laps > 1 ? slices.lap_channels : slices.slice_channels).divisor();
}

/// Of all teams together.
std::size_t board_row_bytes(Pass pass, const Slices& slices) {
  const int channels = team_channels(slices);
  return static_cast<std::size_t>(ceil_div(slices.channels, channels) * channels *
                                  partial_bytes(pass));
}

int64_t affordable_members(const Task& task, const Slices& slices, std::size_t room) {
  const auto rows = static_cast<int64_t>(room / board_row_bytes(task.pass, slices));
  return std::clamp<int64_t>((rows - 1) / slices.laps, 1, max_members / team_slices(slices));
}

Board board_of(const Slices& slices, int members) {
  const int channels = team_channels(slices);
  const int rows = members * slices.laps;
  int group = channels;
  if (slices.laps > 1 || rows * channels > tuning::max_direct_partials) {
    const auto fitting = static_cast<unsigned>(tuning::group_partials / rows);
    group = std::max(static_cast<int>(std::bit_floor(fitting)),
                     ceil_div(channels, members * team_slices(slices)));
  }
  return {.rows = rows,
          .channels = channels,
          .groups = SmallDivider(ceil_div(channels, group)),
          .group_channels = group,
          .sharing_log2 = sharing_log2(group)};
}

Overheads folding_overheads(const Task& task, std::size_t room) {
  // With laps even single blocks need a board, which has a row for each lap and one more.
  const int max_rows = most_laps(task.data.element_bytes()) + 1;
  const std::size_t fitting_channels = room / partial_bytes(task.pass) / max_rows;
  return {
      .compute_units = task.device.compute_units,
      .may_lap = task.gapless && static_cast<std::size_t>(task.data.channels()) <= fitting_channels,
      .partial_bytes = partial_bytes(task.pass)};
}

Sweep folding_sweep(const Task& task, const Slices& slices, const Room& room, int64_t members,
                    bool holds) {
  Shares shares = shares_of(slices, members, task.data.element_bytes());
  shares.in_turn = true;
  return {slices, shares, room.ring(shares.max_steps(), holds),
          board_of(slices, shares.members.divisor())};
}

/// The steps of a block that its ring and its part of the cache keep together.
int kept_steps(const Task& task, const Slices& slices, const Room& room) {
  if (has_several_channels(slices)) return room.one_round_steps();
  const int cached =
      is_forward(task.pass) ? tuning::forward_cached_percent : tuning::backward_cached_percent;
  return room.held_steps() * (100 + cached) / 100;
}

/// As many blocks as keep a slice, and more while that evens out the rounds of teams.
int64_t holding_members(const Task& task, const Slices& slices, const Room& room) {
  const int64_t steps = steps_of(slices);
  const int64_t count = slices.count.divisor();
  const int64_t wave = int64_t{task.device.compute_units} * room.blocks();
  const int64_t keeping = ceil_div(steps, kept_steps(task, slices, room));
  int64_t rounds = ceil_div(count, std::max<int64_t>(wave / keeping, 1));
  if (count <= wave) {
    const bool nearly_held = ceil_div(steps, wave / count) <= room.one_round_steps();
    if (nearly_held || slices.laps > 1 || shares_many_sectors(slices, task.data.element_bytes()))
      rounds = 1;
  }
  return std::min(wave / ceil_div(count, rounds), ceil_div(steps, loads_per_thread));
}

/// Whether each slice is better left to one block.
bool suits_lone_blocks(const Task& task, const Slices& slices, int lone_steps) {
  const int64_t steps = steps_of(slices);
  const int64_t count = slices.count.divisor();
  const int units = task.device.compute_units;
  if (slices.laps > 1 || steps > lone_steps) return false;
  return steps <= tuning::short_slice_steps ||
         count * 100 >= ceil_div(count, units) * units * tuning::lone_fill_percent;
}

/// The steps of a block that only applies. A lean one takes at most a batch.
int applying_steps(const Task& task, const Slices& slices) {
  static_assert(tuning::lean_normalize_steps <= loads_per_thread);
  if (!is_forward(task.pass)) return loads_per_thread;
  if (!task.lean) return tuning::normalize_packs / task.inputs;
  if (!has_several_channels(slices)) return tuning::lean_normalize_steps;
  return std::min(tuning::lean_several_elements / pack_width(task.data.element_bytes()),
                  loads_per_thread);
}

}  // namespace

Sweep applying_sweep(const Task& task) {
  Slices slices =
      best_slices(task.data, {.compute_units = task.device.compute_units, .may_lap = task.gapless});
  // With nothing to merge, the seats are in the first waves, and the other waves skip their work.
  slices.sharing_log2 = 0;
  const int steps = applying_steps(task, slices);
  const Shares shares = shares_of(slices, std::max<int64_t>(ceil_div(steps_of(slices), steps), 1),
                                  task.data.element_bytes());
  return {slices, shares, Room(task, slices).ring(shares.max_steps(), false), {}};
}

Sweep posting_sweep(const Task& task, std::size_t room) {
  const Slices slices = best_slices(task.data, folding_overheads(task, room));
  const Room block(task, slices);
  const SplitHints hints{block.blocks(), has_several_channels(slices)
                                             ? tuning::posting_several_batches
                                             : tuning::posting_batches};
  const std::size_t member_bytes = board_row_bytes(task.pass, slices) * slices.laps;
  const int members =
      splits_for(slices.count.divisor(), ceil_div(steps_of(slices), loads_per_thread), member_bytes,
                 member_bytes * affordable_members(task, slices, room), hints, task.device);
  return folding_sweep(task, slices, block, members, members * slices.laps == 1 && task.applies);
}

Sweep holding_sweep(const Task& task, std::size_t room, std::optional<int> wait_limit) {
  Overheads overheads = folding_overheads(task, room);
  const Room unit(task, Slices{}, 1);
  overheads.lone_steps =
      std::max(unit.held_steps() * tuning::lone_held_percent / 100, tuning::short_slice_steps);
  overheads.device_steps = unit.one_round_steps() * task.device.compute_units;
  const Slices slices = best_slices(task.data, overheads);

  const bool lone = suits_lone_blocks(task, slices, overheads.lone_steps);
  int blocks = task.lean && has_several_channels(slices) ? tuning::lean_several_blocks
                                                         : tuning::holding_blocks;
  if (lone) {
    blocks = at_most(ceil_div(slices.count.divisor(), task.device.compute_units),
                     Room(task, slices).blocks());
    while (blocks > 1 && steps_of(slices) > kept_steps(task, slices, Room(task, slices, blocks)))
      --blocks;
  }
  const Room block(task, slices, blocks);
  const int64_t members =
      lone ? 1
           : std::min(holding_members(task, slices, block), affordable_members(task, slices, room));

  Sweep sweep = folding_sweep(task, slices, block, members, true);
  sweep.shares.teams_together = true;
  sweep.board.waits = !sweep.is_lone();
  sweep.board.wait_limit =
      wait_limit.value_or(tuning::min_looks + tuning::looks_per_step * sweep.shares.max_steps());
  return sweep;
}

std::optional<Sweep> hoarding_sweep(const Task& task) {
  const int max_steps = task.device.accumulation_packs / task.inputs;
  if (!task.lean || max_steps == 0) return std::nullopt;
  const std::optional<Slices> slices =
      lone_slices(task.data, {.compute_units = task.device.compute_units,
                              .may_lap = false,
                              .partial_bytes = partial_bytes(task.pass),
                              .lone_steps = max_steps});
  if (!slices || steps_of(*slices) * task.inputs < tuning::min_hoarded_packs) return std::nullopt;
  return folding_sweep(task, *slices, Room(task, *slices), 1, true);
}

std::size_t board_bytes(Pass pass, const Sweep& sweep) {
  return sweep.is_lone() ? 0 : board_row_bytes(pass, sweep.slices) * (sweep.board.rows + 1);
}

}  // namespace kernels::detail::batchnorm
