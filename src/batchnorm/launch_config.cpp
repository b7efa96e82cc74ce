#include "src/batchnorm/launch_config.hpp"

#include "src/batchnorm/shared_memory_budget.hpp"
#include "src/batchnorm/tiling.hpp"
#include "src/core/axes.hpp"

#include <algorithm>
#include <bit>

namespace kernels::detail::batchnorm {
namespace {

Splits splits_of(const Tiling& tiling, int64_t split_count, int element_bytes) {
  const int steps = launchable(steps_of(tiling));
  launchable(split_count * tiling.tiles.divisor());
  // A thread counts its elements in 32 bits.
  launchable(ceil_div<int64_t>(steps, split_count) * pack_width(element_bytes));
  const int64_t packs = tiling.rows * tiling.packs_per_row.divisor();
  return {
      .count = SmallDivider(static_cast<int>(split_count)),
      .steps = static_cast<int>(steps / split_count),
      .longer_splits = static_cast<int>(steps % split_count),
      .last_step = steps - 1,
      .last_step_threads = static_cast<int>(packs - int64_t{steps - 1} * tiling.active_threads)};
}

int tiles_per_split_group(const Tiling& tiling) {
  return tiling.joined_samples > 1 ? tiling.tiles.divisor() : 1;
}

int channels_per_split_group(const Tiling& tiling) {
  return (tiling.joined_samples > 1 ? tiling.sample_channels : tiling.tile_channels).divisor();
}

/// The bytes of one row of partials, over all split groups.
std::size_t partials_row_bytes(Pass pass, const Tiling& tiling) {
  const int channels = channels_per_split_group(tiling);
  return static_cast<std::size_t>(ceil_div(tiling.channels, channels) * channels *
                                  partial_bytes(pass));
}

int64_t affordable_splits(const Problem& problem, const Tiling& tiling,
                          std::size_t workspace_limit) {
  const auto rows =
      static_cast<int64_t>(workspace_limit / partials_row_bytes(problem.pass, tiling));
  return std::clamp<int64_t>((rows - 1) / tiling.joined_samples, 1,
                             max_splits / tiles_per_split_group(tiling));
}

PartialsBuffer partials_of(const Tiling& tiling, int split_count, const Tuning& tuning) {
  const int channels = channels_per_split_group(tiling);
  const int rows = split_count * tiling.joined_samples;
  int chunk = channels;
  if (tiling.joined_samples > 1 || rows * channels > tuning.max_one_level_partials) {
    const auto fitting = static_cast<unsigned>(tuning.chunk_partials / rows);
    chunk = std::max(static_cast<int>(std::bit_floor(fitting)),
                     ceil_div(channels, split_count * tiles_per_split_group(tiling)));
  }
  return {.rows = rows,
          .channels = channels,
          .chunks = SmallDivider(ceil_div(channels, chunk)),
          .chunk_channels = chunk,
          .group_size_log2 = group_size_log2(chunk)};
}

Overheads folding_overheads(const Problem& problem, std::size_t workspace_limit) {
  // With joined samples even unsplit tiles need partials: a row for each sample, and one more.
  const int max_rows = max_joined_samples(problem.data.element_bytes()) + 1;
  const std::size_t fitting_channels = workspace_limit / partial_bytes(problem.pass) / max_rows;
  return {.tuning = problem.tuning,
          .compute_units = problem.device.compute_units,
          .may_join = problem.may_join &&
                      static_cast<std::size_t>(problem.data.channels()) <= fitting_channels,
          .partial_bytes = partial_bytes(problem.pass),
          .caches_part = problem.cache == InputCache::shared_and_registers,
          .aligned = problem.aligned,
          .compute_bound = problem.compute_bound};
}

LaunchConfig folding_config(const Problem& problem, const Tiling& tiling,
                            const SharedMemoryBudget& budget, int64_t split_count, bool caches) {
  Splits splits = splits_of(tiling, split_count, problem.data.element_bytes());
  splits.interleaved = true;
  return {tiling, splits, budget.pipeline(splits.max_steps(), caches),
          partials_of(tiling, splits.count.divisor(), problem.tuning)};
}

/// The steps of a block that its shared memory and its part of the L2 cache keep together.
int kept_steps(const Problem& problem, const Tiling& tiling, const SharedMemoryBudget& budget) {
  if (has_several_channels(tiling) || problem.cache == InputCache::shared_and_registers)
    return budget.one_round_steps();
  const int cached = is_forward(problem.pass) ? problem.tuning.forward_l2_percent
                                              : problem.tuning.backward_l2_percent;
  return budget.cached_steps() * (100 + cached) / 100;
}

/// The splits: as many as can cache a tile between them, and more while that evens out the rounds
/// of resident blocks.
int64_t single_pass_splits(const Problem& problem, const Tiling& tiling,
                           const SharedMemoryBudget& budget) {
  const int64_t steps = steps_of(tiling);
  const int64_t count = tiling.tiles.divisor();
  const int64_t resident = int64_t{problem.device.compute_units} * budget.blocks();
  const int64_t keeping = ceil_div(steps, kept_steps(problem, tiling, budget));
  int64_t rounds = ceil_div(count, std::max<int64_t>(resident / keeping, 1));
  if (count <= resident) {
    const bool nearly_cached = ceil_div(steps, resident / count) <= budget.one_round_steps();
    if (nearly_cached || tiling.joined_samples > 1 ||
        (!problem.aligned && has_several_channels(tiling)) ||
        shares_many_sectors(tiling, problem.data.element_bytes(), problem.tuning))
      rounds = 1;
  }
  return std::min(resident / ceil_div(count, rounds), ceil_div(steps, loads_per_thread));
}

/// Whether so many blocks, taken `resident` at a time, keep the device busy.
bool fills(int64_t blocks, int64_t resident, const Tuning& tuning) {
  return blocks * 100 >= ceil_div(blocks, resident) * resident * tuning.fill_percent;
}

/// Makes the blocks of split tiles wait for each other.
void wait_for_partials(const Problem& problem, int64_t resident, std::optional<int> wait_limit,
                       LaunchConfig& config) {
  const Tuning& tuning = problem.tuning;
  PartialsBuffer& partials = config.partials;
  const bool clears_itself =
      config.blocks() <= resident && partials.rows <= tuning.max_self_clearing_splits &&
      config.tiling.joined_samples == 1 &&
      config.tiling.elements * problem.data.element_bytes() <= tuning.max_self_clearing_bytes &&
      partials.rows * partials.channels <= tuning.max_one_level_partials;
  partials.clearing = clears_itself ? Clearing::by_blocks : Clearing::by_kernel;
  partials.max_spins =
      wait_limit.value_or((clears_itself ? tuning.self_clearing_spins : tuning.min_spins) +
                          tuning.spins_per_step * config.splits.max_steps());
}

/// Whether each tile is better left to one block.
bool suits_unsplit_tiles(const Problem& problem, const Tiling& tiling, int unsplit_steps) {
  const int64_t steps = steps_of(tiling);
  const int64_t count = tiling.tiles.divisor();
  const int units =
      problem.device.compute_units * least_blocks(problem.tuning, problem.compute_bound);
  if (tiling.joined_samples > 1 || steps > unsplit_steps) return false;
  return steps <= problem.tuning.short_tile_steps || fills(count, units, problem.tuning);
}

/// The steps of an elementwise block. A fast path takes at most one fragment.
int elementwise_steps(const Problem& problem, const Tiling& tiling) {
  if (!is_forward(problem.pass)) return loads_per_thread;
  if (!problem.fast_path) return problem.tuning.generic_normalize_packs / problem.inputs;
  if (!has_several_channels(tiling)) return problem.tuning.fast_normalize_steps;
  return std::min(problem.tuning.fast_several_elements / pack_width(problem.data.element_bytes()),
                  loads_per_thread);
}

}  // namespace

LaunchConfig elementwise_config(const Problem& problem) {
  Tiling tiling = best_tiling(problem.data, {.tuning = problem.tuning,
                                             .compute_units = problem.device.compute_units,
                                             .may_join = problem.may_join,
                                             .aligned = problem.aligned});
  // With nothing to merge, the channels' owners are the first threads, and the other wavefronts
  // skip their work.
  tiling.group_size_log2 = 0;
  const int steps = elementwise_steps(problem, tiling);
  const Splits splits = splits_of(tiling, std::max<int64_t>(ceil_div(steps_of(tiling), steps), 1),
                                  problem.data.element_bytes());
  return {
      tiling, splits, SharedMemoryBudget(problem, tiling).pipeline(splits.max_steps(), false), {}};
}

LaunchConfig two_pass_config(const Problem& problem, std::size_t workspace_limit) {
  const Tiling tiling = best_tiling(problem.data, folding_overheads(problem, workspace_limit));
  const SharedMemoryBudget budget(problem, tiling);
  const SplitHints hints{budget.blocks(), has_several_channels(tiling)
                                              ? problem.tuning.two_pass_several_fragments
                                              : problem.tuning.two_pass_fragments};
  const std::size_t split_bytes = partials_row_bytes(problem.pass, tiling) * tiling.joined_samples;
  const int split_count =
      splits_for(tiling.tiles.divisor(), ceil_div(steps_of(tiling), loads_per_thread), split_bytes,
                 split_bytes * affordable_splits(problem, tiling, workspace_limit), hints,
                 problem.device, problem.tuning);
  return folding_config(problem, tiling, budget, split_count,
                        split_count * tiling.joined_samples == 1 && problem.applies);
}

LaunchConfig single_pass_shared_config(const Problem& problem, std::size_t workspace_limit,
                                       std::optional<int> wait_limit) {
  Overheads overheads = folding_overheads(problem, workspace_limit);
  const SharedMemoryBudget unit(problem, Tiling{}, 1);
  overheads.unsplit_steps =
      std::max(unit.cached_steps() * problem.tuning.unsplit_cached_percent / 100,
               problem.tuning.short_tile_steps);
  overheads.device_steps = unit.one_round_steps() * problem.device.compute_units;
  const Tiling tiling = best_tiling(problem.data, overheads);

  const bool unsplit = suits_unsplit_tiles(problem, tiling, overheads.unsplit_steps);
  int blocks = problem.fast_path && has_several_channels(tiling)
                   ? problem.tuning.fast_several_blocks
                   : problem.tuning.single_pass_blocks;
  if (unsplit) {
    blocks = at_most(ceil_div(tiling.tiles.divisor(), problem.device.compute_units),
                     SharedMemoryBudget(problem, tiling).blocks());
    while (blocks > least_blocks(problem.tuning, problem.compute_bound) &&
           steps_of(tiling) >
               kept_steps(problem, tiling, SharedMemoryBudget(problem, tiling, blocks)))
      --blocks;
  }
  const SharedMemoryBudget budget(problem, tiling, blocks);
  const int64_t split_count = unsplit
                                  ? 1
                                  : std::min(single_pass_splits(problem, tiling, budget),
                                             affordable_splits(problem, tiling, workspace_limit));

  LaunchConfig config = folding_config(problem, tiling, budget, split_count, true);
  config.splits.splits_adjacent = true;
  const int64_t resident = int64_t{problem.device.compute_units} * budget.blocks();
  if (config.blocks() > resident) {
    config.pipeline.round_columns = resident / split_count * tiling.tile_columns;
    config.pipeline.prefetched_steps = problem.tuning.prefetched_steps / problem.folded_inputs();
  }
  if (config.is_unsplit()) return config;

  wait_for_partials(problem, resident, wait_limit, config);
  return config;
}

bool gains_from_register_stages(const Problem& problem, const LaunchConfig& config) {
  const Tuning& tuning = problem.tuning;
  const int64_t units = problem.device.compute_units;
  const int64_t steps = int64_t{config.splits.max_steps()} * problem.folded_inputs();
  return steps >= tuning.min_register_steps &&
         steps * config.blocks() >= tuning.min_register_unit_steps * units &&
         fills(config.blocks(), units, tuning);
}

std::optional<LaunchConfig> single_pass_registers_config(const Problem& problem) {
  const int max_steps = problem.device.accumulation_packs / problem.inputs;
  if (!problem.fast_path || max_steps == 0) return std::nullopt;
  const std::optional<Tiling> tiling =
      unsplit_tiling(problem.data, {.tuning = problem.tuning,
                                    .compute_units = problem.device.compute_units,
                                    .may_join = false,
                                    .partial_bytes = partial_bytes(problem.pass),
                                    .unsplit_steps = max_steps});
  if (!tiling || steps_of(*tiling) * problem.inputs < problem.tuning.min_register_cached_packs)
    return std::nullopt;
  return folding_config(problem, *tiling, SharedMemoryBudget(problem, *tiling), 1, true);
}

std::size_t partials_bytes(Pass pass, const LaunchConfig& config) {
  return config.is_unsplit() ? 0
                             : partials_row_bytes(pass, config.tiling) * (config.partials.rows + 1);
}

}  // namespace kernels::detail::batchnorm
