// What the library asks of the GPU runtime besides launches. These functions throw Error.
#pragma once

namespace kernels::platform {

/// All that a schedule may depend on.
struct DeviceFacts {
  int compute_units = 0;
};

int current_device();
DeviceFacts facts_of(int device);

/// `error` is a hipError_t.
void check_runtime(int error, const char* doing);

}  // namespace kernels::platform
