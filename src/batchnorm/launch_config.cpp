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
          .may_join = problem.gapless &&
                      static_cast<std::size_t>(problem.data.channels()) <= fitting_channels,
          .partial_bytes = partial_bytes(problem.pass),
          .caches_part = problem.cache == InputCache::shared_and_registers,
          .aligned = problem.aligned};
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
  if (has_several_channels(tiling)) return budget.one_round_steps();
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

/// Whether each tile is better left to one block.
bool suits_unsplit_tiles(const Problem& problem, const Tiling& tiling, int unsplit_steps) {
  const int64_t steps = steps_of(tiling);
  const int64_t count = tiling.tiles.divisor();
  const int units =
      problem.device.compute_units * (problem.by_packs ? 1 : problem.tuning.single_pass_blocks);
  if (tiling.joined_samples > 1 || steps > unsplit_steps) return false;
  return steps <= problem.tuning.short_tile_steps ||
         count * 100 >= ceil_div(count, units) * units * problem.tuning.unsplit_fill_percent;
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
                                             .may_join = problem.gapless,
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
  if (!problem.by_packs) overheads.compute_units *= problem.tuning.single_pass_blocks;
  overheads.unsplit_steps =
      std::max(unit.cached_steps() * problem.tuning.unsplit_cached_percent / 100,
               problem.tuning.short_tile_steps);
  overheads.device_steps = unit.one_round_steps() * problem.device.compute_units;
  const Tiling tiling = best_tiling(problem.data, overheads);

  const bool unsplit = problem.tuning.force_splits
                           ? false
                           : suits_unsplit_tiles(problem, tiling, overheads.unsplit_steps);
  int blocks = problem.fast_path && problem.by_packs && has_several_channels(tiling)
                   ? problem.tuning.fast_several_blocks
                   : problem.tuning.single_pass_blocks;
  if (unsplit) {
    blocks = at_most(ceil_div(tiling.tiles.divisor(), problem.device.compute_units),
                     SharedMemoryBudget(problem, tiling).blocks());
    while (blocks > (problem.by_packs ? 1 : 2) &&
           steps_of(tiling) >
               kept_steps(problem, tiling, SharedMemoryBudget(problem, tiling, blocks)))
      --blocks;
  }
  const SharedMemoryBudget budget(problem, tiling, blocks);
  const int64_t split_count =
      unsplit ? 1
              : std::min(problem.tuning.force_splits
                             ? std::min<int64_t>(problem.tuning.force_splits, steps_of(tiling))
                             : single_pass_splits(problem, tiling, budget),
                         affordable_splits(problem, tiling, workspace_limit));

  LaunchConfig config = folding_config(problem, tiling, budget, split_count, true);
  config.splits.splits_adjacent = true;
  const int64_t resident = int64_t{problem.device.compute_units} * budget.blocks();
  if (config.blocks() > resident) {
    config.pipeline.round_columns = resident / split_count * tiling.tile_columns;
    config.pipeline.prefetched_steps =
        problem.tuning.prefetched_steps / (is_forward(problem.pass) ? 1 : problem.inputs);
  }
  config.pipeline.prefetches_strided = problem.tuning.prefetches_strided != 0;
  if (config.is_unsplit()) return config;

  const bool small =
      config.blocks() <= resident &&
      tiling.elements * problem.data.element_bytes() <= problem.tuning.max_self_clearing_bytes &&
      config.partials.rows * config.partials.channels <= problem.tuning.max_self_cleared_partials;
  config.partials.clearing = small ? Clearing::by_blocks : Clearing::by_kernel;
  config.partials.max_spins =
      wait_limit.value_or((small ? problem.tuning.self_clearing_spins : problem.tuning.min_spins) +
                          problem.tuning.spins_per_step * config.splits.max_steps());
  return config;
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
