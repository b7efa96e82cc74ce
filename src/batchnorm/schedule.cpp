// A phase folds, applies, or does both. Both take one kernel where blocks may wait for each other,
// or where single blocks own whole channels. Otherwise one kernel folds, a small one merges, and a
// third applies, backwards, so that it starts with what the cache still holds.
//
// A device that cannot copy ahead uses rings only for blocks that may wait.
#include "src/batchnorm/schedule.hpp"

#include "src/batchnorm/curve.hpp"
#include "src/batchnorm/operands.hpp"
#include "src/batchnorm/outputs.hpp"
#include "src/batchnorm/sweeps.hpp"
#include "src/core/axes.hpp"
#include "src/core/tuning.hpp"

#include <algorithm>
#include <array>
#include <limits>

namespace kernels::detail::batchnorm {
namespace {

using platform::DeviceFacts;

template <class Descriptor>
Job job_of(const Descriptor& d, const Arrangement& data) {
  Job job;

  for_each_operand_in(
      job, d,
      [&](Data& place, const auto& /*operand*/, const TensorDescriptor& tensor) {
        place = data.data(tensor);
      },
      [&](Vector& place, const auto& operand, const TensorDescriptor& tensor) {
        place = role_of(operand.name) == BatchnormRole::totals ? data.rows(tensor)
                                                               : data.vector(tensor);

        job.spread_is_variance |= &place == &job.spread && operand.name.ends_with("variance");
      });
  job.element_extents = data.element_extents();
  job.channel_extents = data.channel_extents();
  job.count = static_cast<double>(data.samples() * data.plane());
  if constexpr (requires { d.epsilon; }) job.epsilon = static_cast<float>(d.epsilon);
  if constexpr (requires { d.activation; }) job.curve = curve_of(d.activation);
  if constexpr (requires { d.dy; }) {
    job.reads_y = d.y.has_value();
    job.curve = (d.y ? over_output : over_unrounded_input)(job.curve, d.x.data_type());
  }
  if constexpr (requires { d.frozen_mean; }) job.frozen = d.frozen_mean.has_value();

  return job;
}

template <class Descriptor>
bool is_lean(const Descriptor& d, Job job, const Vector& dense) {
  bool lean =
      job.curve.rectifier || job.curve.mode == ActivationMode::swish || !requires { d.activation; };
  if constexpr (requires { d.dy; })
    lean &= job.input_count == 2 && !job.frozen && if_present(d.saved_mean);
  else
    lean &= job.input_count == 1;
  for_each_operand_in(
      job, d, [](const auto&... /*data*/) {},
      [&](const Vector& vector, const auto&... /*operand*/) {
        lean &= std::ranges::equal(vector.strides, dense.strides);
      });
  return lean;
}

template <class Descriptor>
void require_one_data_type(const Descriptor& d) {
  for_each_operand(d, [&](const auto& operand, const TensorDescriptor* tensor) {
    if (tensor == nullptr || role_of(operand.name) != BatchnormRole::data) return;
    require_support(tensor->data_type() == d.x.data_type(), operand.name, " has the type ",
                    tensor->data_type(), ", and only x's is supported, which is ", d.x.data_type());
  });
}

bool holds_enough(const Sweep& sweep) {
  return sweep.shares.max_steps() <=
         tuning::max_rings_per_share * sweep.ring.slots.divisor() * loads_per_thread;
}

class Scheduler {
 public:
  template <class Descriptor>
  Scheduler(const Descriptor& d, const DeviceFacts& device, const PlanOptions& options)
      : data_(d.x, d.mode), device_(device), options_(options), idle_(writes_nothing(d)) {
    require_one_data_type(d);
    schedule_.type = d.x.data_type();
    schedule_.job = job_of(d, data_);
    schedule_.scratch = data_.scratch();
    schedule_.lean = is_lean(d, schedule_.job, schedule_.scratch);
    schedule_.general_hold = device.has_async_copy ? Hold::ring : Hold::nothing;
  }

  Schedule applying(Pass pass) {
    if (!idle_) schedule_.stages = {applying_stage(pass)};
    return schedule_;
  }

  Schedule folding(Pass pass) {
    if (!idle_) schedule_.stages = {posting_stage(task(pass, false))};
    return with_board();
  }

  /// `statistics_first` is for a backward pass that is given none.
  Schedule folding_and_applying(Pass fold, Pass apply, bool statistics_first) {
    if (idle_) return schedule_;
    if (const auto sweep = hoarding_sweep(task(fold, true, Hold::registers))) {
      schedule_.stages = {{fold, Hold::registers, *sweep}};
      return schedule_;
    }

    const auto holding = [&] {
      return Stage{fold, Hold::ring,
                   holding_sweep(task(fold, true, Hold::ring), room(), options_.wait_limit)};
    };
    const bool may_wait = options_.blocks_may_wait.value_or(device_.waits_well);
    Stage stage = may_wait ? holding() : Stage{};
    const bool waits = may_wait && holds_enough(stage.sweep);
    const auto channels = static_cast<std::size_t>(data_.channels());
    if (statistics_first || (!waits && fold == Pass::fold_moments)) {
      schedule_.mean = workspace_.reserve(channels * sizeof(float));
      schedule_.inv_std = workspace_.reserve(channels * sizeof(float));
    }
    if (!waits && fold == Pass::fold_gradients)
      schedule_.totals = workspace_.reserve(3 * channels * sizeof(double));

    if (!waits) {
      stage = posting_stage(task(fold));
    } else if (statistics_first) {
      stage = holding();  // The statistics have taken some of its room.
    }
    schedule_.stages = {stage};
    if (stage.sweep.is_lone()) return schedule_;

    if (statistics_first) {
      Task moments = task(Pass::fold_moments, false);
      moments.inputs = 1;
      moments.lean = false;
      schedule_.stages.insert(schedule_.stages.begin(), posting_stage(moments));
    }
    if (!waits) schedule_.stages.emplace_back(applying_stage(apply)).sweep.shares.backwards = true;
    return with_board();
  }

 private:
  Task task(Pass pass, bool applies = true, std::optional<Hold> hold = {}) const {
    return {data_,
            device_,
            pass,
            hold.value_or(schedule_.general_hold),
            schedule_.job.input_count,
            applies,
            schedule_.lean,
            is_gapless()};
  }

  Stage applying_stage(Pass pass) const {
    return {pass, schedule_.general_hold, applying_sweep(task(pass))};
  }

  Stage posting_stage(const Task& task) const {
    return {task.pass, task.hold, posting_sweep(task, room())};
  }

  bool is_gapless() const {
    const Job& job = schedule_.job;
    return std::ranges::none_of(
        std::array{job.inputs[0], job.inputs[1], job.inputs[2], job.out, job.dresidual},
        [&](const Data& data) {
          return data.pitched && data.pitch != data_.channels() * data_.plane();
        });
  }

  std::size_t room() const {
    return workspace_.available_within(
        std::min<std::size_t>(options_.max_workspace_bytes, tuning::max_batchnorm_workspace_bytes));
  }

  /// The stages use one board in turn.
  Schedule with_board() {
    std::size_t bytes = 0;
    for (const Stage& stage : schedule_.stages) {
      if (folds(stage.pass)) bytes = std::max(bytes, board_bytes(stage.pass, stage.sweep));
    }
    schedule_.board = workspace_.reserve(bytes);
    schedule_.workspace = workspace_;
    return schedule_;
  }

  Arrangement data_;
  const DeviceFacts& device_;
  const PlanOptions& options_;
  bool idle_;
  WorkspaceLayout workspace_;
  Schedule schedule_;
};

}  // namespace

template <>
Schedule schedule(const BatchnormInferenceDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options) {
  return Scheduler(d, device, options).applying(Pass::normalize);
}

template <>
Schedule schedule(const BatchnormTrainingDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options) {
  return Scheduler(d, device, options)
      .folding_and_applying(Pass::fold_moments, Pass::normalize, false);
}

template <>
Schedule schedule(const BatchnormBackwardDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options) {
  Scheduler scheduler(d, device, options);
  const bool needs_no_sums = d.sums || (d.frozen_mean && !d.dscale && !d.dbias);
  if (needs_no_sums) return scheduler.applying(Pass::input_gradient);
  return scheduler.folding_and_applying(Pass::fold_gradients, Pass::input_gradient,
                                        !d.saved_mean && !d.frozen_mean);
}

template <>
Schedule schedule(const BatchnormStatisticsDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options) {
  return Scheduler(d, device, options).folding(Pass::fold_moments);
}

template <>
Schedule schedule(const BatchnormGradientSumsDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options) {
  return Scheduler(d, device, options).folding(Pass::fold_gradients);
}

template <>
Schedule schedule(const BatchnormMergeDescriptor& d, const DeviceFacts& /*device*/,
                  const PlanOptions& /*options*/) {
  const Dims& dims = d.parts.dims();
  launchable(ceil_div(dims[2], block_threads));
  Schedule schedule;
  schedule.parts = {.channels = dims[2], .count = dims[0], .stride = d.parts.strides()[0]};
  schedule.job = job_of(d, Arrangement({DataType::f32, {1, dims[2]}}, BatchnormMode::spatial));
  return schedule;
}

}  // namespace kernels::detail::batchnorm
