// Binds a call's arguments to a batchnorm's schedule, and launches it.
#include "src/core/plan.hpp"

#include "src/batchnorm/fields.hpp"
#include "src/batchnorm/schedule.hpp"

#include <array>

namespace kernels::detail {
namespace {

using batchnorm::Job;
using batchnorm::Pass;
using batchnorm::Schedule;

void bind(Job& job, const BatchnormInferenceArguments& arguments) {
  job.out = arguments.y;
  job.mean = static_cast<const float*>(arguments.mean);
  job.variance = static_cast<const float*>(arguments.variance);
  job.inv_std = static_cast<const float*>(arguments.inv_std);
}

void bind(Job& job, const BatchnormTrainingArguments& arguments) {
  const bool in_place = arguments.next_running_mean == nullptr;
  job.out = arguments.y;
  job.saved_mean = static_cast<float*>(arguments.saved_mean);
  job.saved_inv_std = static_cast<float*>(arguments.saved_inv_std);
  job.running_mean = static_cast<const float*>(arguments.running_mean);
  job.running_variance = static_cast<const float*>(arguments.running_variance);
  job.next_mean =
      static_cast<float*>(in_place ? arguments.running_mean : arguments.next_running_mean);
  job.next_variance =
      static_cast<float*>(in_place ? arguments.running_variance : arguments.next_running_variance);
  job.momentum = static_cast<float>(arguments.momentum);
}

void bind(Job& job, const BatchnormBackwardArguments& arguments) {
  job.dy = arguments.dy;
  job.out = arguments.dx;
  job.mean = static_cast<const float*>(arguments.saved_mean);
  job.inv_std = static_cast<const float*>(arguments.saved_inv_std);
  job.dscale.data = arguments.dscale;
  job.dbias.data = arguments.dbias;
}

/// Gives a split schedule's kernels the means to pass their results on.
void bind_workspace(Job& job, const Schedule& schedule, void* workspace) {
  job.partials.data = schedule.partials.in(workspace);
  job.sums = schedule.sums.in<batchnorm::GradientSums>(workspace);
  if (job.mean != nullptr) return;
  if (job.saved_mean == nullptr) {
    job.saved_mean = schedule.mean.in<float>(workspace);
    job.saved_inv_std = schedule.inv_std.in<float>(workspace);
  }
  job.mean = job.saved_mean;
  job.inv_std = job.saved_inv_std;
}

template <class Shape>
Shape shape_for(Pass pass, const Schedule& schedule, Shape shape) {
  shape.partition = folds(pass) ? schedule.folding : schedule.applying;
  return shape;
}

template <class Shape>
void launch_passes(const Schedule& schedule, const Shape& planned, const Job& job, Stream stream) {
  const Shape shape = fitted(planned, element_bytes(schedule.type), {job.x, job.dy, job.out});
  for (const Pass pass : schedule.passes) {
    launch(pass, schedule.type, shape_for(pass, schedule, shape), job, stream);
    if (folds(pass)) launch_merge(pass, job, stream);
  }
}

std::string describe_pass(Pass pass, const Schedule& schedule) {
  constexpr std::array names = {"moments",        "normalize",      "gradient sums",
                                "input gradient", "whole training", "whole backward"};
  const std::string shape =
      std::visit([&](const auto& planned) { return describe(shape_for(pass, schedule, planned)); },
                 schedule.shape);
  return text(names.at(static_cast<std::size_t>(pass)), " by ", shape,
              folds(pass) ? ", merge" : "");
}

template <class Descriptor>
struct BatchnormPlanner {
  using Schedule = batchnorm::Schedule;

  static Schedule schedule(const Descriptor& descriptor, const DeviceFacts& device,
                           const PlanOptions& options) {
    return batchnorm::schedule(descriptor, device, options);
  }

  static void enqueue(const Schedule& schedule, const typename Descriptor::Arguments& arguments,
                      void* workspace, Stream stream) {
    Job job = schedule.job;
    job.x = arguments.x;
    job.scale.data = arguments.scale;
    job.bias.data = arguments.bias;
    bind(job, arguments);
    if (job.partials.splits > 1) bind_workspace(job, schedule, workspace);
    std::visit([&](const auto& shape) { launch_passes(schedule, shape, job, stream); },
               schedule.shape);
  }

  static std::string describe(const Schedule& schedule) {
    std::string words;
    for (const Pass pass : schedule.passes) {
      words += (words.empty() ? "" : ", ") + describe_pass(pass, schedule);
    }
    return words.empty() ? "no launch" : words;
  }
};

}  // namespace

template <>
struct Planner<BatchnormInferenceDescriptor> : BatchnormPlanner<BatchnormInferenceDescriptor> {};
template <>
struct Planner<BatchnormTrainingDescriptor> : BatchnormPlanner<BatchnormTrainingDescriptor> {};
template <>
struct Planner<BatchnormBackwardDescriptor> : BatchnormPlanner<BatchnormBackwardDescriptor> {};

}  // namespace kernels::detail

namespace kernels {

KERNELS_EXPORT_PLAN(BatchnormInferenceDescriptor);
KERNELS_EXPORT_PLAN(BatchnormTrainingDescriptor);
KERNELS_EXPORT_PLAN(BatchnormBackwardDescriptor);

}  // namespace kernels
