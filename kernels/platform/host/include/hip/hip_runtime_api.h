// The part of HIP that this project and its examples use, on the CPU.
//
// Device memory is host memory, and a launch runs to its end in the calling thread unless its
// stream is being captured. The environment shapes the emulated device:
//
//   KERNELS_HOST_DEVICE         an AMD target, such as gfx942, whose facts and limits it takes on
//   KERNELS_HOST_WAVE_SIZE      32 or 64 (the default)
//   KERNELS_HOST_ORDER          ascending (the default) or descending: of blocks and of threads
//   KERNELS_HOST_COMPUTE_UNITS  what the device reports; 4 by default
#pragma once

#include <stddef.h>
#include <stdint.h>  // As in HIP, which MIOpen's header counts on.

#pragma GCC visibility push(default)
#ifdef __cplusplus
extern "C" {
#endif
// NOLINTBEGIN(modernize-use-using): this is C

typedef enum hipError_t {
  hipSuccess = 0,
  hipErrorInvalidValue = 1,
  hipErrorOutOfMemory = 2,
  hipErrorInvalidConfiguration = 9,
  hipErrorLaunchFailure = 719,
} hipError_t;
typedef enum hipDeviceAttribute_t {
  hipDeviceAttributeL2CacheSize,
  hipDeviceAttributeMaxSharedMemoryPerBlock,
  hipDeviceAttributeMultiprocessorCount,
  hipDeviceAttributeWarpSize,
} hipDeviceAttribute_t;
typedef enum hipMemcpyKind {
  hipMemcpyHostToDevice,
  hipMemcpyDeviceToHost,
  hipMemcpyDeviceToDevice
} hipMemcpyKind;
typedef enum hipStreamCaptureMode {
  hipStreamCaptureModeGlobal,
  hipStreamCaptureModeRelaxed = 2
} hipStreamCaptureMode;
typedef enum hipStreamCaptureStatus {
  hipStreamCaptureStatusNone,
  hipStreamCaptureStatusActive
} hipStreamCaptureStatus;

typedef struct hipDeviceProp_t {
  char name[256];
  char gcnArchName[256];
} hipDeviceProp_t;
typedef struct HostEvent* hipEvent_t;
typedef struct HostGraph* hipGraph_t;
typedef struct HostGraph* hipGraphExec_t;
typedef struct HostStream* hipStream_t;
#define hipStreamNonBlocking 1
#define hipStreamPerThread ((hipStream_t)2)  // NOLINT(performance-no-int-to-ptr)

hipError_t hipGetDevice(int* device);
hipError_t hipSetDevice(int device);
hipError_t hipGetDeviceCount(int* count);
hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device);
hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device);
hipError_t hipDeviceSynchronize(void);
hipError_t hipGetLastError(void);
const char* hipGetErrorName(hipError_t error);
const char* hipGetErrorString(hipError_t error);

hipError_t hipMalloc(void** pointer, size_t bytes);
hipError_t hipFree(void* pointer);
hipError_t hipMemcpy(void* to, const void* from, size_t bytes, hipMemcpyKind kind);
hipError_t hipMemGetInfo(size_t* free, size_t* total);
hipError_t hipMemset(void* to, int byte, size_t bytes);

hipError_t hipStreamCreate(hipStream_t* stream);
hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags);
hipError_t hipStreamDestroy(hipStream_t stream);
hipError_t hipStreamSynchronize(hipStream_t stream);
hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode);
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph);
hipError_t hipStreamGetCaptureInfo(hipStream_t stream, hipStreamCaptureStatus* status,
                                   unsigned long long* id);
hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode);

hipError_t hipGraphInstantiate(hipGraphExec_t* instance, hipGraph_t graph, void* failed_node,
                               char* log, size_t log_bytes);
hipError_t hipGraphLaunch(hipGraphExec_t instance, hipStream_t stream);
hipError_t hipGraphDestroy(hipGraph_t graph);
hipError_t hipGraphExecDestroy(hipGraphExec_t instance);

hipError_t hipEventCreate(hipEvent_t* event);
hipError_t hipEventDestroy(hipEvent_t event);
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream);
hipError_t hipEventSynchronize(hipEvent_t event);
hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t stop);

// NOLINTEND(modernize-use-using)
#ifdef __cplusplus
}

template <class T>
hipError_t hipMalloc(T** pointer, size_t bytes) {
  return hipMalloc(reinterpret_cast<void**>(pointer), bytes);
}
#endif
#pragma GCC visibility pop
