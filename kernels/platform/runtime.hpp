// What the library asks of the GPU runtime besides launches. These functions throw Error.
#pragma once

#include <cstdint>

namespace kernels::platform {

/// All that a schedule may depend on. Tests make these up to plan for other GPUs.
struct DeviceFacts {
  int compute_units = 0;
  int wave_size = 0;
  std::int64_t cache_bytes = 0;
};

int current_device();
DeviceFacts facts_of(int device);

/// `error` is a hipError_t.
void check_runtime(int error, const char* doing);

}  // namespace kernels::platform
