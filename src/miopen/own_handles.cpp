// Handles, profiling, error strings and the version, for programs without MIOpen.
#include "src/miopen/batchnorm/scratch.hpp"
#include "src/miopen/device.hpp"
#include "src/miopen/objects.hpp"

#include <array>

using namespace kernels::miopen;

struct miopenHandle {
  hipStream_t stream;
  Scratch scratch{stream};
  bool profiling = false;
  float milliseconds = 0;
};

namespace {

class Event {
 public:
  Event() { check_runtime(hipEventCreate(&event_)); }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() { static_cast<void>(hipEventDestroy(event_)); }

  hipEvent_t get() const { return event_; }

 private:
  hipEvent_t event_ = nullptr;
};

}  // namespace

void kernels::miopen::on_device_of(miopenHandle_t handle, const std::function<void(Stream)>& work) {
  const DeviceGuard guard(handle->scratch.device());
  work(handle->stream);
}

void kernels::miopen::run_on(miopenHandle_t handle, const std::function<void(Stream)>& work) {
  if (!handle->profiling) return on_device_of(handle, work);
  on_device_of(handle, [&](Stream stream) {
    const Event start;
    const Event stop;
    check_runtime(hipEventRecord(start.get(), handle->stream));
    work(stream);
    check_runtime(hipEventRecord(stop.get(), handle->stream));
    check_runtime(hipEventSynchronize(stop.get()));
    check_runtime(hipEventElapsedTime(&handle->milliseconds, start.get(), stop.get()));
  });
}

Scratch& kernels::miopen::scratch_of(miopenHandle_t handle) { return handle->scratch; }

void* kernels::miopen::find_in_miopen(const char* /*name*/) { return nullptr; }

const char* miopenGetErrorString(miopenStatus_t status) {
  constexpr std::array names{"miopenStatusSuccess",        "miopenStatusNotInitialized",
                             "miopenStatusInvalidValue",   "miopenStatusBadParm",
                             "miopenStatusAllocFailed",    "miopenStatusInternalError",
                             "miopenStatusNotImplemented", "miopenStatusUnknownError",
                             "miopenStatusUnsupportedOp",  "miopenStatusGpuOperationsSkipped",
                             "miopenStatusVersionMismatch"};
  const auto index = static_cast<std::size_t>(status);
  return index < names.size() ? names[index] : "Unknown error status";
}

/// Callers compare it with MIOpen's releases, so this library's own would mislead them.
miopenStatus_t miopenGetVersion(size_t* major, size_t* minor, size_t* patch) {
  if (major != nullptr) *major = 3;
  if (minor != nullptr) *minor = 4;
  if (patch != nullptr) *patch = 0;
  return miopenStatusSuccess;
}

miopenStatus_t miopenCreate(miopenHandle_t* handle) {
  return miopenCreateWithStream(handle, nullptr);
}

miopenStatus_t miopenCreateWithStream(miopenHandle_t* handle, miopenAcceleratorQueue_t stream) {
  return guarded("miopenCreate", [&] {
    *given(handle, "the handle") = nullptr;
    kernels::check_device().throw_if_error();
    *handle = new miopenHandle{stream};
  });
}

miopenStatus_t miopenDestroy(miopenHandle_t handle) {
  delete handle;
  return miopenStatusSuccess;
}

miopenStatus_t miopenSetStream(miopenHandle_t handle, miopenAcceleratorQueue_t stream) {
  return guarded(__func__, [&] { given(handle, "the handle")->stream = stream; });
}

miopenStatus_t miopenGetStream(miopenHandle_t handle, miopenAcceleratorQueue_t* stream) {
  return guarded(__func__,
                 [&] { *given(stream, "the stream") = given(handle, "the handle")->stream; });
}

miopenStatus_t miopenEnableProfiling(miopenHandle_t handle, bool enable) {
  return guarded(__func__, [&] { given(handle, "the handle")->profiling = enable; });
}

miopenStatus_t miopenGetKernelTime(miopenHandle_t handle, float* milliseconds) {
  return guarded(__func__, [&] {
    *given(milliseconds, "the time") = given(handle, "the handle")->milliseconds;
  });
}
