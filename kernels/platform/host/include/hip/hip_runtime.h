// What kernels need of HIP, on the CPU. C gets the runtime's functions alone.
#pragma once

#include <hip/hip_runtime_api.h>

#ifdef __cplusplus

#include <cstddef>
#include <cstdint>
#include <functional>

// NOLINTBEGIN(bugprone-reserved-identifier): these names are HIP's
#define __global__
#define __device__
#define __launch_bounds__(...)
// A thread runs one block at a time.
#define __shared__ static thread_local

#pragma GCC visibility push(default)

/// Launches have one dimension.
struct HostIndex {
  unsigned x;
};
// `__thread` rather than `thread_local`, which would test for an initializer at every use.
extern __thread HostIndex threadIdx;
extern __thread HostIndex blockIdx;

void __syncthreads();
// NOLINTEND(bugprone-reserved-identifier)

/// For shared memory.
inline unsigned atomicMin(unsigned* at, unsigned value) {
  const unsigned old = *at;
  if (value < old) *at = value;
  return old;
}

/// What a GPU's compiler and hardware provide.
namespace hip_host {

int wave_size();
std::uint32_t shuffle_xor(std::uint32_t word, int mask);
void* dynamic_shared();
/// Poisons 16 bytes at once, and copies them only when the thread waits for their group.
void copy_async(void* to, const void* from);
void commit_async_copies();
void wait_async_copies(int groups);
/// Until another kernel has run, hipDeviceSynchronize() then fails: on a GPU, the caller's next
/// kernel could have read this one's outputs too early.
void launch_dependents();
/// Runs `thread` once for every thread of the grid, or records that in a capturing stream.
hipError_t launch(unsigned blocks, unsigned threads, std::size_t shared_bytes, hipStream_t stream,
                  std::function<void()> thread);
/// Tells KERNELS_HOST_LAUNCH_LOG, where that is set.
void log_launch(const void* kernel);

}  // namespace hip_host

#pragma GCC visibility pop

#endif
