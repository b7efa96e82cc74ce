#include "kernels/platform/runtime.hpp"

#include <hip/hip_runtime.h>
#include <kernels/status.hpp>

#include "kernels/platform/amd/gpus.hpp"

#if defined(KERNELS_PLATFORM_AMD)
#include "gpu_targets.h"
#endif

#include <sstream>
#include <string>

namespace kernels::platform {
namespace {

int attribute(hipDeviceAttribute_t name, int device) {
  int value = 0;
  check_runtime(hipDeviceGetAttribute(&value, name, device), "querying the device");
  return value;
}

[[maybe_unused]] DeviceFacts nvidia_facts(int device, hipDeviceAttribute_t unit_shared,
                                          int reserved) {
  const int shared_bytes = attribute(unit_shared, device);
  return {.vendor = Vendor::nvidia,
          .compute_units = attribute(hipDeviceAttributeMultiprocessorCount, device),
          .shared_bytes = shared_bytes,
          .reserved_shared_bytes = reserved,
          .block_shared_bytes = shared_bytes - reserved,
          .cache_bytes = attribute(hipDeviceAttributeL2CacheSize, device),
          .has_async_copy = true};
}

// An AMD target is a processor and the features that it insists on, as in gfx942:sramecc+:xnack-.
std::string processor_of(const std::string& target) { return target.substr(0, target.find(':')); }

[[maybe_unused]] DeviceFacts amd_facts(int device, const std::string& target) {
  const AmdGpu gpu = amd_gpu_like(processor_of(target));
  return {.vendor = Vendor::amd,
          .compute_units = attribute(hipDeviceAttributeMultiprocessorCount, device),
          .shared_bytes = gpu.unit_lds_kib << 10,
          .block_shared_bytes = gpu.block_lds_kib << 10,
          .cache_bytes = std::max(gpu.l2_mib, gpu.l3_mib) << 20,
          .accumulation_packs = gpu.accumulation_packs,
          .streaming_blocks = amd_streaming_blocks};
}

#if !defined(KERNELS_PLATFORM_NVIDIA)
std::string target_of(int device) {
  hipDeviceProp_t properties{};
  check_runtime(hipGetDeviceProperties(&properties, device), "querying the device");
  return properties.gcnArchName;
}
#endif

#if defined(KERNELS_PLATFORM_AMD)
constexpr const char* vendor = "AMD";

bool runs_on(const std::string& built, const std::string& target) {
  std::istringstream parts(built);
  for (std::string part; std::getline(parts, part, ':');) {
    if ((':' + target + ':').find(':' + part + ':') == std::string::npos) return false;
  }
  return true;
}

// Without this, the first launch would end the process or fail with "invalid device function".
void require_code_for(const std::string& target) {
  std::string names;
  for (const char* built : {KERNELS_GPU_TARGETS}) {
    if (runs_on(built, target)) return;
    names += (names.empty() ? "" : ", ") + std::string(built);
  }
  throw Error({StatusCode::device_error,
               "this GPU is " + target + ", but the library was built for " + names +
                   ": build it again with GPU_TARGETS=" + processor_of(target) +
                   ", as an option of CMake or in the environment of pip"});
}
#elif defined(KERNELS_PLATFORM_NVIDIA)
constexpr const char* vendor = "NVIDIA";
#else
constexpr const char* vendor = "emulated";
#endif

}  // namespace

int current_device() {
  // HIP reports device 0 as current even where there is none, so count them first.
  int count = 0;
  const hipError_t error = hipGetDeviceCount(&count);
  if (error != hipSuccess || count == 0) {
    throw Error({StatusCode::device_error,
                 std::string("no usable ") + vendor + " GPU was found (" + hipGetErrorName(error) +
                     "): install its driver, or build with KERNELS_PLATFORM=host to run the "
                     "kernels on the CPU"});
  }
  int device = 0;
  check_runtime(hipGetDevice(&device), "asking for the current device");
  return device;
}

DeviceFacts facts_of(int device) {
#if defined(KERNELS_PLATFORM_AMD)
  const std::string target = target_of(device);
  require_code_for(target);
  return amd_facts(device, target);
#elif defined(KERNELS_PLATFORM_NVIDIA)
  return nvidia_facts(device, cudaDevAttrMaxSharedMemoryPerMultiprocessor, 1024);
#else
  const std::string target = target_of(device);
  return target.empty() ? nvidia_facts(device, hipDeviceAttributeMaxSharedMemoryPerBlock, 0)
                        : amd_facts(device, target);
#endif
}

void check_runtime(int error, const char* doing) {
  if (error == hipSuccess) return;
  throw Error({StatusCode::device_error, std::string(doing) + " failed: " +
                                             hipGetErrorString(static_cast<hipError_t>(error))});
}

}  // namespace kernels::platform
