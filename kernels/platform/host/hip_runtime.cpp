// Memory, streams, graphs and events for the host executor.
#include <hip/hip_runtime.h>
#include <malloc.h>
#include <unistd.h>

#include "kernels/platform/host/executor.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>
#include <utility>
#include <vector>

using hip_host::settings;

struct HostGraph {
  std::vector<std::function<hipError_t()>> launches;
};

struct HostStream {
  std::unique_ptr<HostGraph> capture;
  unsigned long long capture_id = 0;
};

struct HostEvent {
  std::chrono::steady_clock::time_point time;
};

namespace {

template <class T, class... From>
hipError_t create(T** object, const From&... from) {
  *object = new T(from...);
  return hipSuccess;
}

template <class T>
hipError_t destroy(T* object) {
  delete object;
  return hipSuccess;
}

bool is_created(hipStream_t stream) { return stream != nullptr && stream != hipStreamPerThread; }

bool is_capturing(hipStream_t stream) { return is_created(stream) && stream->capture; }

std::atomic<std::size_t> allocated_bytes = 0;

/// A thread may not allocate while it captures, unless its mode is relaxed.
thread_local int open_captures = 0;
thread_local hipStreamCaptureMode capture_mode = hipStreamCaptureModeGlobal;

/// Whether the latest kernel that this thread ran called launch_dependents().
thread_local bool dependents_launched = false;

}  // namespace

void hip_host::launch_dependents() { dependents_launched = true; }

hipError_t hip_host::launch(unsigned blocks, unsigned threads, std::size_t shared_bytes,
                            hipStream_t stream, std::function<void()> thread) {
  if (!within_limits(blocks, threads, shared_bytes)) return hipErrorInvalidValue;
  auto run = [=, thread = std::move(thread)] {
    dependents_launched = false;
    return run_grid(blocks, threads, shared_bytes, thread);
  };
  if (!is_capturing(stream)) return run();
  stream->capture->launches.emplace_back(std::move(run));
  return hipSuccess;
}

hipError_t hipGetDevice(int* device) {
  *device = 0;
  return settings().valid ? hipSuccess : hipErrorInvalidConfiguration;
}

hipError_t hipSetDevice(int device) { return device == 0 ? hipSuccess : hipErrorInvalidValue; }

hipError_t hipGetDeviceCount(int* count) {
  *count = 1;
  return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int /*device*/) {
  const std::string target(settings().gpu != nullptr ? settings().gpu->target : "");
  std::snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s", target.c_str());
  std::snprintf(properties->name, sizeof properties->name, "the host executor%s%s (wave size %d)",
                target.empty() ? "" : " as ", target.c_str(), settings().wave_size);
  return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int /*device*/) {
  switch (attribute) {
    case hipDeviceAttributeL2CacheSize: *value = 64 << 10; return hipSuccess;
    case hipDeviceAttributeMaxSharedMemoryPerBlock:
      *value = settings().shared_bytes();
      return hipSuccess;
    case hipDeviceAttributeMultiprocessorCount:
      *value = settings().compute_units;
      return hipSuccess;
    case hipDeviceAttributeWarpSize: *value = settings().wave_size; return hipSuccess;
  }
  return hipErrorInvalidValue;
}

hipError_t hipDeviceSynchronize() {
  return std::exchange(dependents_launched, false) ? hipErrorLaunchFailure : hipSuccess;
}

/// Errors are returned, and none is kept.
hipError_t hipGetLastError() { return hipSuccess; }

const char* hipGetErrorName(hipError_t error) {
  switch (error) {
    case hipSuccess: return "hipSuccess";
    case hipErrorInvalidValue: return "hipErrorInvalidValue";
    case hipErrorOutOfMemory: return "hipErrorOutOfMemory";
    case hipErrorInvalidConfiguration: return "hipErrorInvalidConfiguration";
    case hipErrorLaunchFailure: return "hipErrorLaunchFailure";
  }
  return "hipErrorUnknown";
}

const char* hipGetErrorString(hipError_t error) {
  switch (error) {
    case hipSuccess: return "no error";
    case hipErrorInvalidValue: return "invalid argument";
    case hipErrorOutOfMemory: return "out of memory";
    case hipErrorInvalidConfiguration:
      return "KERNELS_HOST_DEVICE must be gfx90a, gfx942, gfx950, gfx1030, gfx1100, gfx1151 or "
             "gfx1201, "
             "KERNELS_HOST_WAVE_SIZE 32 or 64, KERNELS_HOST_ORDER ascending or "
             "descending, and KERNELS_HOST_COMPUTE_UNITS from 1 to 4096";
    case hipErrorLaunchFailure:
      return "the threads of a block did not all reach the same barrier or shuffle, or the "
             "last kernel called launch_dependents()";
  }
  return "unknown error";
}

hipError_t hipMalloc(void** pointer, std::size_t bytes) {
  if (open_captures > 0 && capture_mode != hipStreamCaptureModeRelaxed) return hipErrorInvalidValue;
  // A GPU's alignment, and no rounding of the size, so that ASan sees every overrun.
  if (posix_memalign(pointer, 256, bytes) != 0) return hipErrorOutOfMemory;
  allocated_bytes += malloc_usable_size(*pointer);
  return hipSuccess;
}

hipError_t hipFree(void* pointer) {
  allocated_bytes -= malloc_usable_size(pointer);
  std::free(pointer);
  return hipSuccess;
}

hipError_t hipMemcpy(void* to, const void* from, std::size_t bytes, hipMemcpyKind /*kind*/) {
  if (bytes != 0) std::memcpy(to, from, bytes);
  return hipSuccess;
}

hipError_t hipMemGetInfo(std::size_t* free, std::size_t* total) {
  // The page cache gives way when memory is wanted, so all but ours counts as free.
  *total = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  *free = *total - std::min(*total, allocated_bytes.load());
  return hipSuccess;
}

hipError_t hipMemset(void* to, int byte, std::size_t bytes) {
  if (bytes != 0) std::memset(to, byte, bytes);
  return hipSuccess;
}

hipError_t hipStreamCreate(hipStream_t* stream) { return create(stream); }
hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned /*flags*/) {
  return create(stream);
}
hipError_t hipStreamDestroy(hipStream_t stream) { return destroy(stream); }

hipError_t hipStreamSynchronize(hipStream_t stream) {
  return is_capturing(stream) ? hipErrorInvalidValue : hipSuccess;
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode /*mode*/) {
  if (!is_created(stream) || is_capturing(stream)) return hipErrorInvalidValue;
  static std::atomic<unsigned long long> captures = 0;
  stream->capture = std::make_unique<HostGraph>();
  stream->capture_id = ++captures;
  ++open_captures;
  return hipSuccess;
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  if (!is_capturing(stream)) return hipErrorInvalidValue;
  *graph = stream->capture.release();
  --open_captures;
  return hipSuccess;
}

hipError_t hipStreamGetCaptureInfo(hipStream_t stream, hipStreamCaptureStatus* status,
                                   unsigned long long* id) {
  *status = is_capturing(stream) ? hipStreamCaptureStatusActive : hipStreamCaptureStatusNone;
  if (is_capturing(stream)) *id = stream->capture_id;
  return hipSuccess;
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return hipSuccess;
}

hipError_t hipGraphInstantiate(hipGraphExec_t* instance, hipGraph_t graph, void* /*failed_node*/,
                               char* /*log*/, std::size_t /*log_bytes*/) {
  return create(instance, *graph);
}

hipError_t hipGraphLaunch(hipGraphExec_t instance, hipStream_t /*stream*/) {
  for (const auto& launch : instance->launches) {
    if (const hipError_t error = launch(); error != hipSuccess) return error;
  }
  return hipSuccess;
}

hipError_t hipGraphDestroy(hipGraph_t graph) { return destroy(graph); }
hipError_t hipGraphExecDestroy(hipGraphExec_t instance) { return destroy(instance); }

hipError_t hipEventCreate(hipEvent_t* event) { return create(event); }
hipError_t hipEventDestroy(hipEvent_t event) { return destroy(event); }
hipError_t hipEventSynchronize(hipEvent_t /*event*/) { return hipSuccess; }

hipError_t hipEventRecord(hipEvent_t event, hipStream_t /*stream*/) {
  event->time = std::chrono::steady_clock::now();
  return hipSuccess;
}

hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t stop) {
  *milliseconds = std::chrono::duration<float, std::milli>(stop->time - start->time).count();
  return hipSuccess;
}
