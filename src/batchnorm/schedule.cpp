// Channels are the outputs of a traversal: columns where they are x's fastest axis, else rows.
//
// Inference is one pass. Training and backward are one kernel where whole channels fill the device,
// or where there is no workspace. Otherwise blocks share channels: a pass folds, a small kernel
// merges, and a second pass applies, backwards, so that it starts with what the cache still holds.
#include "src/batchnorm/schedule.hpp"

#include "src/batchnorm/fields.hpp"

#include <algorithm>
#include <limits>

namespace kernels::detail::batchnorm {
namespace {

template <class Descriptor>
void require_kernels(const Descriptor& d) {
  require_computable(d);
  for_each_operand(d, [&](const auto& operand, const TensorDescriptor* tensor) {
    if (tensor == nullptr) return;
    if (role_of(operand.name) == BatchnormRole::data) {
      require_support(tensor->data_type() == d.x.data_type() && same_strides(*tensor, d.x),
                      operand.name, " is ", *tensor,
                      ", and only x's type and strides are supported: x is ", d.x);
    } else {
      require_support(d.x.dims()[1] <= 1 || tensor->strides()[tensor->rank() == 1 ? 0 : 1] == 1,
                      operand.name, " is ", *tensor,
                      ", and only a stride of 1 between channels is supported");
    }
  });
}

Relu relu_of(const Activation& activation) {
  using Limits = std::numeric_limits<float>;
  const bool identity = activation.mode == ActivationMode::identity;
  return {.lower = identity ? Limits::quiet_NaN() : activation.lower.value_or(0),
          .upper = activation.upper.value_or(Limits::infinity()),
          .slope = activation.slope.value_or(0)};
}

DataType type_of(const OptionalTensor& parameter) {
  return parameter ? parameter->data_type() : DataType::f32;
}

Axes axes_of(const TensorDescriptor& x) {
  if (x.element_count() == 0) return {{0, 0, 0, true}, {x.dims()[1], 0, 0, false}};
  Axes axes;
  for (const int dim : fastest_first(x.dims(), x.strides())) {
    axes.push_back({x.dims()[dim], x.strides()[dim], 0, dim != 1});
  }
  return merged(axes);
}

/// A schedule without passes, and what it takes to add them.
class Outline {
 public:
  template <class Descriptor>
  Outline(const Descriptor& d, const DeviceFacts& device)
      : channels_(d.x.dims()[1]), device_(device) {
    require_kernels(d);
    schedule_.type = d.x.data_type();
    Job& job = schedule_.job;
    job.relu = relu_of(d.activation);
    job.epsilon = static_cast<float>(d.epsilon);
    job.scale.type = type_of(d.scale);
    job.bias.type = type_of(d.bias);
    if (channels_ == 0) return;

    const int64_t count = d.x.element_count() / channels_;
    job.count = static_cast<float>(count);
    const Axes axes = axes_of(d.x);
    const int bytes = element_bytes(schedule_.type);
    if (!axes.empty() && !axes.front().reduced) {
      adopt(columns_over(axes, bytes, device, max_block_channels / pack_width(bytes)),
            tuning::batchnorm_column_steps);
      lane_channels_ = pack_width(bytes);
    } else {
      adopt(rows_over(axes, bytes, device), tuning::batchnorm_row_steps);
    }
  }

  Schedule applying(Pass pass) {
    if (steps_ > 0) schedule_.passes = {pass};
    share_out(pass);
    return schedule_;
  }

  /// `split` where splitting pays and fits, else the one kernel `whole`.
  Schedule folding(const std::vector<Pass>& split, Pass whole, const PlanOptions& options) {
    if (channels_ == 0) return schedule_;
    const auto channels = static_cast<std::size_t>(channels_);
    WorkspaceLayout workspace;
    schedule_.mean = workspace.reserve(channels * sizeof(float));
    schedule_.inv_std = workspace.reserve(channels * sizeof(float));
    schedule_.sums = workspace.reserve(channels * sizeof(GradientSums));

    const std::size_t bytes_per_split =
        channels * (split.front() == Pass::moments ? sizeof(Moments) : sizeof(GradientSums));
    const int splits =
        splits_for(schedule_.folding.tiles.divisor(), steps_, bytes_per_split,
                   workspace.room_within(options.max_workspace_bytes),
                   {resident_blocks(split.front(), lane_channels_), steps_per_block_}, device_);
    if (splits == 1) {
      schedule_.passes = {whole};

      return schedule_;
    }
    schedule_.passes = split;
    schedule_.folding.splits = splits;
    schedule_.applying.backwards = true;
    share_out(split.back());
    schedule_.job.partials = partials_of(channels_, splits);
    schedule_.partials = workspace.reserve(static_cast<std::size_t>(splits) * bytes_per_split);
    schedule_.workspace = workspace;
    return schedule_;
  }

 private:
  template <class Shape>
  void adopt(const Shape& shape, int steps_per_block) {
    steps_ = steps_of(shape, element_bytes(schedule_.type));
    steps_per_block_ = steps_per_block;
    schedule_.shape = shape;
    schedule_.folding = schedule_.applying = shape.partition;
  }

  void share_out(Pass applying) {
    const bool costly_start = applying == Pass::input_gradient && lane_channels_ > 1;
    const int batches = costly_start ? tuning::backward_column_batches : tuning::apply_batches;
    schedule_.applying.splits = launchable(ceil_div(steps_, batches));
    launchable(schedule_.applying.blocks());
  }

  int64_t channels_;
  DeviceFacts device_;
  int64_t steps_ = 0;
  int steps_per_block_ = 0;
  int lane_channels_ = 1;
  Schedule schedule_;
};

}  // namespace

Schedule schedule(const BatchnormInferenceDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& /*options*/) {
  return Outline(d, device).applying(Pass::normalize);
}

Schedule schedule(const BatchnormTrainingDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options) {
  return Outline(d, device).folding({Pass::moments, Pass::normalize}, Pass::whole_training,
                                    options);
}

Schedule schedule(const BatchnormBackwardDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options) {
  std::vector<Pass> passes = {Pass::gradient_sums, Pass::input_gradient};
  if (!d.saved_mean) passes.insert(passes.begin(), Pass::moments);
  Schedule schedule = Outline(d, device).folding(passes, Pass::whole_backward, options);
  schedule.job.dscale.type = type_of(d.dscale);
  schedule.job.dbias.type = type_of(d.dbias);
  return schedule;
}

}  // namespace kernels::detail::batchnorm
