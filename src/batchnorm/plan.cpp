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

/// Copies an input into the output, and points `params` there for it.
void transpose_input(const Schedule& schedule, Params& params, Stream stream) {
  TensorRef& input = params.inputs[schedule.transposed->input];
  Transpose pass = schedule.transposed->pass;
  pass.from.base = input.base;
  pass.to.base = params.out.base;
  launch_transpose(pass, element_bytes(schedule.type), stream);
  input = params.out;
}

/// Completes the data tensors for the launch's rows. Returns whether all are accessed by packs.
bool complete_tensors(Args& args, DataType type) {
  bool by_packs = true;
  for (TensorRef* data : data_refs_in(args.params)) {
    if (data->base == nullptr) continue;
    *data = in_rows(*data, args.config, args.params.small_extents, element_bytes(type));
    by_packs &= data->access == AccessKind::packs;
  }
  return by_packs;
}

/// Points a folding kernel to its partials, and clears them unless its blocks can.
void prepare_partials(const Schedule& schedule, Pass pass, Args& args, void* workspace,
                      Stream stream) {
  if (!folds(pass) || args.config.is_unsplit()) return;
  PartialsBuffer& partials = args.config.partials;
  partials.words = schedule.partials.in<std::uint64_t>(workspace);
  const Params& params = args.params;
  if (partials.single_pass() &&
      (is_an_input(params.out, params) || is_an_input(params.dresidual, params)))
    partials.clearing = Clearing::by_kernel;
  if (partials.clearing != Clearing::by_kernel) return;
  launch_clear(partials.words,
               static_cast<int64_t>(partials_bytes(pass, args.config) / sizeof(std::uint64_t)),
               stream);
}

void launch_small_kernel(const Schedule& schedule, const Params& params, void* workspace,
                         Stream stream) {
  const KernelLaunch& kernel = schedule.launches.front();
  SmallConfig small = *schedule.small;
  for (int i = 0; i < data_tensor_count; ++i) {
    SmallTensorRef& data = *data_refs_in(small)[i];
    data.base = data_refs_in(params)[i]->base;
    data.by_vectors &=
        misalignment_of(data.base, element_bytes(schedule.type)) % small_vector_run == 0;
  }
  Args args{.config = kernel.config, .params = params};
  prepare_partials(schedule, kernel.pass, args, workspace, stream);
  launch_small(kernel.pass, schedule.type, small, args, stream);
}

void launch_kernel(const Schedule& schedule, const KernelLaunch& kernel, const Params& params,
                   void* workspace, Stream stream) {
  const bool last = &kernel == &schedule.launches.back();
  Args args{.config = kernel.config, .params = params, .followed = !last || merges_apart(kernel)};
  const bool by_packs = complete_tensors(args, schedule.type);
  if (!by_packs && kernel.strided_config) {
    args.config = *kernel.strided_config;
    args.params = params;
    complete_tensors(args, schedule.type);
  }
  prepare_partials(schedule, kernel.pass, args, workspace, stream);

  Specialization specialization = by_packs ? kernel.specialization : kernel.strided_specialization;
  for (const TensorRef* output : {&args.params.out, &args.params.dresidual}) {
    if (output->base != nullptr && output->access != AccessKind::packs)
      specialization = Specialization::generic_strided;
  }
  launcher_of(specialization)(kernel.pass, cache_of(schedule, kernel, specialization),
                              schedule.type, args, stream);
  args.followed = !last;
  if (merges_apart(kernel)) launch_merge(kernel.pass, args, stream);
}

/// Gives a folding kernel somewhere to write its result, and points `params` there for the next
/// kernel. Returns the folding kernel's own parameters.
Params passing_on(Params& params, const Schedule& schedule, Pass fold, void* workspace) {
  const auto scratch = [&](const WorkspaceLayout::Region& region) {
    ChannelTensorRef ref = schedule.scratch;
    ref.base = region.in(workspace);
    return ref;
  };
  if (fold == Pass::fold_gradients) params.totals = scratch(schedule.totals);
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
  if (schedule.transposed && !is_an_input(params.out, params))
    transpose_input(schedule, params, stream);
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
