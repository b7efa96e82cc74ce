#include "src/miopen/batchnorm/run.hpp"

#include "src/miopen/batchnorm/scratch.hpp"
#include "src/miopen/device.hpp"
#include "src/miopen/log.hpp"
#include "src/miopen/objects.hpp"
#include "src/miopen/plan_cache.hpp"

#include <functional>

namespace kernels::miopen {
namespace {

struct LayerKey {
  Layer layer;
  int device;
  std::uint32_t workspace_limit;

  bool operator==(const LayerKey&) const = default;
};

/// A refusal is kept too, so that a call which goes to MIOpen is not planned each time.
template <class Descriptor>
Result<Plan<Descriptor>> plan_layer(const LayerKey& key) {
  // Each call is logged instead.
  return make_plan(descriptor_of<Descriptor>(key.layer),
                   {.max_workspace_bytes = key.workspace_limit, .logged = false});
}

template <class Descriptor>
void plan_and_execute(const char* function, miopenHandle_t handle, const Layer& layer,
                      const typename Descriptor::Arguments& arguments,
                      const Scalars& scalars = {}) {
  using Plans = PlanCache<LayerKey, plan_layer<Descriptor>>;
  Scratch& scratch = scratch_of(given(handle, "the handle"));
  const auto work = [&](Stream stream) {
    const DeviceGuard guard(scratch.device());
    LayerKey key{layer, scratch.device(), Scratch::workspace_bytes};
    auto plan = Plans::find_or_plan(key);

    const std::scoped_lock lock(scratch.mutex());
    Workspace workspace;
    if (plan->value().workspace_bytes() > 0) {
      workspace = scratch.workspace_for(static_cast<hipStream_t>(stream));
      key.workspace_limit = static_cast<std::uint32_t>(workspace.bytes);
      if (workspace.bytes == 0) plan = Plans::find_or_plan(key);
    }
    scratch.replace_spares(static_cast<hipStream_t>(stream));
    const Status status = plan->value().execute(arguments, workspace, stream);
    if (status.code() == StatusCode::device_error) throw LaunchError(status);
    status.throw_if_error();
    log_call(function, plan->value(), scalars);
  };
  // By reference, so that std::function does not allocate.
  run_on(handle, std::cref(work));
}

/// Whether both are given. If not, both become null.
template <class Pointer>
bool keep_if_paired(Pointer& first, Pointer& second) {
  if (first == nullptr || second == nullptr) first = second = nullptr;
  return first != nullptr;
}

}  // namespace

void run(const char* function, miopenHandle_t handle, Layer layer,
         BatchnormTrainingArguments arguments) {
  layer.has_saved = keep_if_paired(arguments.saved_mean, arguments.saved_inv_std);
  layer.has_running = keep_if_paired(arguments.running_mean, arguments.running_variance);
  // MIOpen reads the factor only for the running statistics.
  if (!layer.has_running) arguments.momentum = 0;
  plan_and_execute<BatchnormTrainingDescriptor>(function, handle, layer, arguments,
                                                {.momentum = arguments.momentum});
}

void run(const char* function, miopenHandle_t handle, const Layer& layer,
         const BatchnormInferenceArguments& arguments) {
  const BatchnormInferenceArguments& a = arguments;
  if (a.mean != nullptr && a.variance != nullptr)
    return plan_and_execute<BatchnormInferenceDescriptor>(function, handle, layer, a);
  run(function, handle, layer,
      BatchnormTrainingArguments{.x = a.x, .y = a.y, .scale = a.scale, .bias = a.bias});
}

void run(const char* function, miopenHandle_t handle, Layer layer,
         BatchnormBackwardArguments arguments) {
  layer.has_saved = keep_if_paired(arguments.saved_mean, arguments.saved_inv_std);
  layer.has_dscale = arguments.dscale != nullptr;
  layer.has_dbias = arguments.dbias != nullptr;
  plan_and_execute<BatchnormBackwardDescriptor>(function, handle, layer, arguments);
}

}  // namespace kernels::miopen
