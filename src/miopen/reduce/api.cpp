// MIOpen's three reduction calls.
#include "src/miopen/log.hpp"
#include "src/miopen/reduce/plans.hpp"

#include <functional>
#include <limits>

using namespace kernels;
using namespace kernels::miopen;

namespace {

Request request_of(miopenReduceTensorDescriptor_t reduction, miopenTensorDescriptor_t a,
                   miopenTensorDescriptor_t c) {
  return {settings_of(given(reduction, "the reduce descriptor")),
          shape_of(given(a, "A's descriptor")), shape_of(given(c, "C's descriptor"))};
}

double scalar_at(const void* pointer, miopenDataType_t a_type) {
  if (a_type == miopenDouble) return *static_cast<const double*>(pointer);
  return *static_cast<const float*>(pointer);
}

void execute(const Planned& planned, ReductionArguments arguments, std::size_t indices_bytes,
             Workspace workspace, Stream stream) {
  const Translation& t = planned.translation;
  if (t.indices_bytes == 0) {
    arguments.indices = nullptr;
  } else if (indices_bytes < t.indices_bytes) {
    bad_parameter("the indices have " + std::to_string(indices_bytes) + " bytes, but need " +
                  std::to_string(t.indices_bytes));
  }
  log_call("miopenReduceTensor", planned.plan, {.alpha = arguments.alpha, .beta = arguments.beta});
  for (std::int64_t slice = 0; slice < t.slices; ++slice) {
    planned.plan.execute(arguments, workspace, stream).throw_if_error();
    arguments.x = static_cast<const char*>(arguments.x) + t.a_step;
    arguments.y = static_cast<char*>(arguments.y) + t.c_step;
    arguments.indices = static_cast<char*>(arguments.indices) + t.indices_step;
  }
}

}  // namespace

/// MIOpen lets the handle be null here.
miopenStatus_t miopenGetReductionIndicesSize(miopenHandle_t /*handle*/,
                                             miopenReduceTensorDescriptor_t reduction,
                                             miopenTensorDescriptor_t a_tensor,
                                             miopenTensorDescriptor_t c_tensor, size_t* bytes) {
  return guarded(__func__, [&] {
    *given(bytes, "the size") = translate(request_of(reduction, a_tensor, c_tensor)).indices_bytes;
  });
}

miopenStatus_t miopenGetReductionWorkspaceSize(miopenHandle_t handle,
                                               miopenReduceTensorDescriptor_t reduction,
                                               miopenTensorDescriptor_t a_tensor,
                                               miopenTensorDescriptor_t c_tensor, size_t* bytes) {
  return guarded(__func__, [&] {
    const Request request = request_of(reduction, a_tensor, c_tensor);
    on_device_of(given(handle, "the handle"), [&](Stream /*stream*/) {
      *given(bytes, "the size") =
          planned(request, std::numeric_limits<std::size_t>::max())->plan.workspace_bytes();
    });
  });
}

miopenStatus_t miopenReduceTensor(miopenHandle_t handle, miopenReduceTensorDescriptor_t reduction,
                                  void* indices, size_t indices_bytes, void* workspace,
                                  size_t workspace_bytes, const void* alpha,
                                  miopenTensorDescriptor_t a_tensor, const void* a,
                                  const void* beta, miopenTensorDescriptor_t c_tensor, void* c) {
  return guarded(__func__, [&] {
    const Request request = request_of(reduction, a_tensor, c_tensor);
    const ReductionArguments arguments{.x = given(a, "A"),
                                       .y = given(c, "C"),
                                       .indices = indices,
                                       .alpha = scalar_at(given(alpha, "alpha"), request.a.type),
                                       .beta = scalar_at(given(beta, "beta"), request.a.type)};
    const Workspace available{workspace, workspace == nullptr ? 0 : workspace_bytes};
    const auto work = [&](Stream stream) {
      execute(*planned(request, available.bytes), arguments, indices_bytes, available, stream);
    };
    // By reference, so that std::function does not allocate.
    run_on(given(handle, "the handle"), std::cref(work));
  });
}
