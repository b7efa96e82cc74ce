// The current device, for calls on a handle that may belong to another.
#pragma once

#include <hip/hip_runtime_api.h>
#include <kernels/plan.hpp>

namespace kernels::miopen {

inline void check_runtime(hipError_t error) {
  if (error != hipSuccess) throw Error({StatusCode::device_error, hipGetErrorString(error)});
}

inline int current_device() {
  int device = 0;
  if (const hipError_t error = hipGetDevice(&device); error != hipSuccess) {
    check_device().throw_if_error();  // It knows the way out.
    check_runtime(error);
  }
  return device;
}

/// Makes a device current for its lifetime.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device) : before_(current_device()), switched_(device != before_) {
    if (switched_) check_runtime(hipSetDevice(device));
  }
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard() {
    if (switched_) static_cast<void>(hipSetDevice(before_));
  }

 private:
  int before_;
  bool switched_;
};

}  // namespace kernels::miopen
