// Binds a call's arguments to a batchnorm's schedule, and launches it.
#include "src/core/plan.hpp"

#include "src/batchnorm/launch_config.hpp"
#include "src/batchnorm/params.hpp"
#include "src/batchnorm/schedule.hpp"

#include <algorithm>

namespace kernels::detail {
namespace batchnorm {
namespace {

template <class Descriptor>
Params bound(Params params, const Descriptor& d, const typename Descriptor::Arguments& arguments) {
  const auto bind = [&](auto& ref, const auto& operand, const TensorDescriptor& /*tensor*/) {
    ref.base = const_cast<void*>(arguments.*operand.pointer);
  };
  for_each_operand_in(params, d, bind);
  if constexpr (requires { arguments.momentum; })
    params.momentum = static_cast<float>(arguments.momentum);
  if (params.next_mean.base == nullptr) {
    params.next_mean = params.running_mean;
    params.next_variance = params.running_variance;
  }
  return params;
}

auto launcher_of(Specialization specialization) {
  using enum Specialization;
  switch (specialization) {
    case relu_aligned: return &launch<relu_aligned>;
    case relu_unaligned: return &launch<relu_unaligned>;
    case swish_aligned: return &launch<swish_aligned>;
    case relu_strided: return &launch<relu_strided>;
    case generic: return &launch<generic>;
    case generic_strided: break;
  }
  return &launch<generic_strided>;
}

bool is_an_input(const TensorRef& output, const Params& params) {
  return output.base != nullptr && std::ranges::any_of(params.inputs, [&](const TensorRef& input) {
           return input.base == output.base;
         });
}

void transpose_input(const Schedule& schedule, const Params& params, Stream stream) {
  Transpose pass = schedule.transposed->pass;
  pass.from.base = params.inputs[schedule.transposed->input].base;
  pass.to.base = params.out.base;
  launch_transpose(pass, element_bytes(schedule.type), stream);
}

/// Points a folding kernel to its partials, and clears them unless its blocks can.
void prepare_partials(const Schedule& schedule, Pass pass, LaunchConfig& config,
                      const Params& params, void* workspace, Stream stream) {
  if (!folds(pass) || config.is_unsplit()) return;
  PartialsBuffer& partials = config.partials;
  partials.words = schedule.partials.in<std::uint64_t>(workspace);
  const bool in_place = is_an_input(params.out, params) || is_an_input(params.dresidual, params);
  if (partials.single_pass() && in_place) partials.clearing = Clearing::by_kernel;
  if (partials.clearing != Clearing::by_kernel) return;
  launch_clear(partials.words,
               static_cast<int64_t>(partials_bytes(pass, config) / sizeof(std::uint64_t)), stream);
}

void launch_small_kernel(const Schedule& schedule, const Params& params, void* workspace,
                         Stream stream) {
  const KernelLaunch& kernel = schedule.launches.front();
  SmallArgs args{kernel.config, *schedule.small, static_cast<const LayerParams&>(params)};
  for (int i = 0; i < data_tensor_count; ++i) {
    SmallTensorRef& data = *data_refs_in(args.small)[i];
    data.base = data_refs_in(params)[i]->base;
    data.by_vectors &=
        misalignment_of(data.base, element_bytes(schedule.type)) % small_vector_run == 0;
  }
  prepare_partials(schedule, kernel.pass, args.config, params, workspace, stream);
  launch_small(kernel.pass, schedule.type, args, stream);
}

void launch_kernel(const Schedule& schedule, const KernelLaunch& kernel, const Params& params,
                   void* workspace, Stream stream) {
  const bool last = &kernel == &schedule.launches.back();
  auto [specialization, cache, args] = variant_of(schedule, kernel, params);
  args.followed = !last || merges_apart(kernel);
  prepare_partials(schedule, kernel.pass, args.config, params, workspace, stream);
  launcher_of(specialization)(kernel.pass, cache, schedule.type, args, stream);
  args.followed = !last;
  if (merges_apart(kernel)) launch_merge(kernel.pass, args, stream);
}

/// Gives a folding kernel somewhere to write its result, and points `params` there for the next
/// kernel. Returns the folding kernel's own parameters.
Params passing_on(Params& params, const Schedule& schedule, Pass fold, void* workspace) {
  const auto scratch = [&](const WorkspaceLayout::Region& region) {
    return ChannelTensorRef{.base = region.in(workspace)};
  };
  if (fold == Pass::fold_gradients) {
    params.totals = scratch(schedule.totals);
    params.totals_row_stride = schedule.launches.front().config.tiling.channels;
  }
  Params own = params;
  own.out.base = nullptr;
  if (fold == Pass::fold_statistics) {
    if (own.saved_mean.base == nullptr) {
      own.saved_mean = scratch(schedule.mean);
      own.saved_inv_std = scratch(schedule.inv_std);
    }
    params.mean = own.saved_mean;
    params.inv_std_or_variance = own.saved_inv_std;
  }
  return own;
}

void enqueue(const Schedule& schedule, Params params, void* workspace, Stream stream) {
  if (schedule.small) return launch_small_kernel(schedule, params, workspace, stream);
  if (schedule.parts) launch_merge(*schedule.parts, params, stream);
  if (schedule.transposed && !is_an_input(params.out, params)) {
    transpose_input(schedule, params, stream);
    params = after_transposing(schedule, params);
  }
  for (const KernelLaunch& kernel : schedule.launches) {
    const bool last = &kernel == &schedule.launches.back();
    launch_kernel(schedule, kernel,
                  last ? params : passing_on(params, schedule, kernel.pass, workspace), workspace,
                  stream);
  }
}

}  // namespace

template <class Descriptor>
struct BatchnormPlanner {
  using Schedule = batchnorm::Schedule;

  static Schedule schedule(const Descriptor& descriptor, const platform::DeviceFacts& device,
                           const PlanOptions& options) {
    return batchnorm::schedule(descriptor, device, options);
  }

  static void enqueue(const Descriptor& descriptor, const Schedule& schedule,
                      const typename Descriptor::Arguments& arguments, void* workspace,
                      Stream stream) {
    batchnorm::enqueue(schedule, bound(schedule.params, descriptor, arguments), workspace, stream);
  }

  static std::string describe(const Schedule& schedule) { return batchnorm::describe(schedule); }
};

}  // namespace batchnorm

template <BatchnormDescriptor Descriptor>
struct Planner<Descriptor> : batchnorm::BatchnormPlanner<Descriptor> {};

}  // namespace kernels::detail

namespace kernels {

KERNELS_EXPORT_PLAN(BatchnormInferenceDescriptor);
KERNELS_EXPORT_PLAN(BatchnormTrainingDescriptor);
KERNELS_EXPORT_PLAN(BatchnormBackwardDescriptor);
KERNELS_EXPORT_PLAN(BatchnormStatisticsDescriptor);
KERNELS_EXPORT_PLAN(BatchnormMergeDescriptor);
KERNELS_EXPORT_PLAN(BatchnormGradientSumsDescriptor);

}  // namespace kernels
