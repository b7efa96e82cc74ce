// The shared memory of a block, and the blocks that a compute unit then holds.
#pragma once

#include "src/batchnorm/slices.hpp"
#include "src/batchnorm/sweeps.hpp"
#include "src/core/errors.hpp"
#include "src/core/tuning.hpp"

#include <algorithm>

namespace kernels::detail::batchnorm {

class Room {
 public:
  Room(const Task& task, const Slices& slices, int max_blocks = block_threads)
      : task_(task),
        lane_channels_(has_several_channels(slices) ? pack_width(task.data.element_bytes()) : 1),
        min_slots_(task.device.has_async_copy ? 2 : 1),
        residual_slots_(task.inputs > folded() ? min_slots_ : 0),
        blocks_(std::min(max_blocks, resident_blocks(task.pass, lane_channels_, task.lean))) {
    if (task.hold != Hold::ring) {
      blocks_ = task.hold == Hold::registers ? 1 : task.device.streaming_blocks;
      return;
    }
    while (blocks_ > 1 && (slots() < min_slots_ || bytes() < table_bytes())) --blocks_;
    require_support(slots() > 0 && bytes() >= table_bytes(), "the device's ",
                    task.device.shared_bytes,
                    " bytes of shared memory are too few for this batchnorm");
  }

  int blocks() const { return blocks_; }

  /// The steps that a block can hold between its fold and the pass that applies it.
  int held_steps() const { return slots() * loads_per_thread; }

  /// The longest share that is better taken at once than in two rounds of teams. A residual's slots
  /// count, as they take nothing from the cache.
  int one_round_steps() const {
    return (slots() + residual_slots_) * loads_per_thread * tuning::one_round_percent / 100;
  }

  /// `holds` gives it all the slots there are, and not just enough to stream.
  Ring ring(int steps, bool holds) const {
    if (task_.hold != Hold::ring) {
      Ring none;
      none.bytes = std::min(table_bytes(), bytes() / step_bytes * step_bytes);
      return none;
    }
    const int batches = std::max(ceil_div(steps, loads_per_thread), 1);
    const int wanted = folded() == 1 && residual_slots_ == 0 ? tuning::one_input_lookahead : 1;
    const int lookahead = task_.device.has_async_copy ? std::min(wanted, slots() - 1) : 0;
    const int count = std::min(holds ? slots() : lookahead + 1, batches);
    const int residual_offset = count * folded() * batch_bytes;
    return {.slots = SmallDivider(count),
            .slot_bytes = folded() * batch_bytes,
            .lookahead = lookahead,
            .residual_offset = residual_offset,
            .residual_slot_mask = min_slots_ - 1,
            .bytes = std::max(residual_offset + std::min(residual_slots_, batches) * batch_bytes,
                              table_bytes())};
  }

 private:
  int bytes() const {
    const platform::DeviceFacts& device = task_.device;
    const int declared =
        platform::max_static_shared_bytes - (lane_channels_ == 1 ? coefficient_table_bytes : 0);
    return std::min(device.shared_bytes / blocks_ - declared - device.reserved_shared_bytes,
                    device.block_shared_bytes - platform::max_static_shared_bytes);
  }

  int slots() const { return (bytes() / batch_bytes - residual_slots_) / folded(); }
  int folded() const { return is_forward(task_.pass) ? 1 : task_.inputs; }

  /// What the lanes take to merge their moments.
  int table_bytes() const {
    return folds(task_.pass) && lane_channels_ > 1 ? lane_channels_ * step_bytes : 0;
  }

  const Task& task_;
  int lane_channels_;
  int min_slots_;
  int residual_slots_;
  int blocks_;
};

}  // namespace kernels::detail::batchnorm
