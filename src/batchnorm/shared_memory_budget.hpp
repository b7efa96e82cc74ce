// The shared memory of a block, and the blocks that a compute unit then holds.
#pragma once

#include "src/batchnorm/launch_config.hpp"
#include "src/batchnorm/tiling.hpp"
#include "src/core/errors.hpp"

#include <algorithm>

namespace kernels::detail::batchnorm {

class SharedMemoryBudget {
 public:
  SharedMemoryBudget(const Problem& problem, const Tiling& tiling, int max_blocks = block_threads)
      : problem_(problem),
        thread_channels_(has_several_channels(tiling) ? pack_width(problem.data.element_bytes())
                                                      : 1),
        min_stages_(problem.device.has_async_copy ? 2 : 1),
        residual_stages_(problem.inputs > folded() ? min_stages_ : 0),
        blocks_(std::min(max_blocks,
                         resident_blocks(problem.pass, thread_channels_, problem.fast_path))) {
    if (problem.cache == InputCache::shared_and_registers) blocks_ = 1;
    if (!is_pipelined(problem.cache)) {
      blocks_ = problem.cache == InputCache::registers ? 1 : problem.device.streaming_blocks;
      return;
    }
    while (blocks_ > 1 && (stages() < min_stages_ || bytes() < table_bytes())) --blocks_;
    require_support(stages() > 0 && bytes() >= table_bytes(), "the device's ",
                    problem.device.shared_bytes,
                    " bytes of shared memory are too few for this batchnorm");
  }

  int blocks() const { return blocks_; }

  /// The steps that a block can cache between folding them and applying the result.
  int cached_steps() const { return (stages() + register_stages()) * loads_per_thread; }

  /// The most steps per block that are better taken at once than in two rounds of blocks. The
  /// residual's stages count, as they take nothing from the L2 cache.
  int one_round_steps() const {
    // With the registers, rounds are long, and those with a short merge or a second output are
    // better cached whole.
    if (register_stages() > 0 && (thread_channels_ == 1 || folded() == max_inputs))
      return cached_steps() * (100 + problem_.tuning.register_l2_percent) / 100;
    return (stages() + residual_stages_) * loads_per_thread * problem_.tuning.one_round_percent /
               100 +
           register_stages() * loads_per_thread;
  }

  /// With `caches` the pipeline gets all the stages that fit, and otherwise only enough to hide
  /// latency.
  Pipeline pipeline(int steps, bool caches) const {
    if (!is_pipelined(problem_.cache)) {
      Pipeline none;
      none.bytes = std::min(table_bytes(), bytes() / step_bytes * step_bytes);
      return none;
    }
    const int fragments = std::max(ceil_div(steps, loads_per_thread), 1);
    const bool is_deep = residual_stages_ == 0 && (folded() == 1 || register_stages() > 0);
    const int wanted = is_deep ? problem_.tuning.deep_prefetch_distance : 1;
    const int prefetch_distance =
        problem_.device.has_async_copy ? std::min(wanted, stages() - 1) : 0;
    const int count = std::min(caches ? stages() : prefetch_distance + 1, fragments);
    const int residual_offset = count * folded() * fragment_bytes;
    return {
        .stages = SmallDivider(count),
        .stage_bytes = folded() * fragment_bytes,
        .prefetch_distance = prefetch_distance,
        .residual_offset = residual_offset,
        .residual_stage_mask = min_stages_ - 1,
        .bytes = std::max(residual_offset + std::min(residual_stages_, fragments) * fragment_bytes,
                          table_bytes())};
  }

 private:
  int bytes() const {
    const platform::DeviceFacts& device = problem_.device;
    const int declared =
        platform::max_static_shared_bytes - (thread_channels_ == 1 ? coefficient_table_bytes : 0);
    return std::min(device.shared_bytes / blocks_ - declared - device.reserved_shared_bytes,
                    device.block_shared_bytes - platform::max_static_shared_bytes);
  }

  int stages() const { return (bytes() / fragment_bytes - residual_stages_) / folded(); }
  int register_stages() const {
    return problem_.cache == InputCache::shared_and_registers
               ? batchnorm::register_stages(folded(), thread_channels_, problem_.fast_path)
               : 0;
  }
  int folded() const { return problem_.folded_inputs(); }

  /// The shared memory through which the threads merge their partials.
  int table_bytes() const {
    return folds(problem_.pass) && thread_channels_ > 1 ? thread_channels_ * step_bytes : 0;
  }

  const Problem& problem_;
  int thread_channels_;
  int min_stages_;
  int residual_stages_;
  int blocks_;
};

}  // namespace kernels::detail::batchnorm
