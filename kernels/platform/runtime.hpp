// What the library asks of the GPU runtime besides launches. These functions throw Error.
#pragma once

namespace kernels::platform {

enum class Vendor { amd, nvidia };

/// All that a schedule may depend on.
struct DeviceFacts {
  Vendor vendor = Vendor::amd;
  int compute_units = 0;
  /// The shared memory of a compute unit, what the runtime takes of it for each block, and the most
  /// that a block can have.
  int shared_bytes = 0;
  int reserved_shared_bytes = 0;
  int block_shared_bytes = 0;
  /// The size of the last-level cache.
  int cache_bytes = 0;
  /// Whether copy_async() returns before the bytes have arrived. Otherwise it goes through
  /// registers.
  bool has_async_copy = false;
  /// The 16-byte packs that fit a thread's accumulation registers (AGPRs), when its block has a
  /// compute unit to itself.
  int accumulation_packs = 0;
  /// The resident blocks per compute unit of every streaming kernel, or 0 where each kernel has a
  /// number of its own.
  int streaming_blocks = 0;
};

int current_device();
/// Throws where the library has no code for the device.
DeviceFacts facts_of(int device);

/// `error` is a hipError_t.
void check_runtime(int error, const char* doing);

}  // namespace kernels::platform
