// The interface of platform.hpp on NVIDIA GPUs, from compute capability 8.0 on.
#pragma once

#include <hip/hip_runtime.h>

#include "kernels/platform/annotations.hpp"
#include "kernels/platform/launch.hpp"

#include <bit>
#include <cstdint>

namespace kernels::platform {

KERNELS_DEVICE int wave_size() { return 32; }

KERNELS_DEVICE std::uint32_t lane_xor(std::uint32_t word, int mask) {
  return __shfl_xor_sync(0xFFFFFFFF, word, mask);
}

template <class T>
KERNELS_DEVICE T load_once(const T* from) {
  // Fetching 256 bytes at a time keeps DRAM efficient where a wave's lanes read short rows.
  uint4 words;
  asm volatile("ld.global.cs.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "l"(from));
  return std::bit_cast<T>(words);
}

template <class T>
KERNELS_DEVICE void store_once(T* to, const T& value) {
  __stcs(reinterpret_cast<uint4*>(to), std::bit_cast<uint4>(value));
}

KERNELS_DEVICE float max_or_nan(float a, float b) {
  float greater;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(greater) : "f"(a), "f"(b));
  return greater;
}
KERNELS_DEVICE double max_or_nan(double a, double b) { return a > b || a != a ? a : b; }

KERNELS_DEVICE float max_number(float a, float b) { return fmaxf(a, b); }
KERNELS_DEVICE double max_number(double a, double b) { return b > a ? b : a; }

// PTX for the conversions spares every kernel file the second that CUDA's type headers take.

KERNELS_DEVICE float half_to_float(std::uint16_t bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

KERNELS_DEVICE std::uint32_t to_half_pair(float a, float b) {
  std::uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(b), "f"(a));
  return pair;
}

KERNELS_DEVICE std::uint32_t to_bfloat16_pair(float a, float b) {
  std::uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(b), "f"(a));
  return pair;
}

#if __CUDA_ARCH__ >= 890
inline constexpr bool has_fp8_convert = true;
#else
inline constexpr bool has_fp8_convert = false;
#endif

KERNELS_DEVICE std::uint32_t to_e4m3_pair(float a, float b) {
  std::uint16_t pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(b), "f"(a));
  return pair;
}

KERNELS_DEVICE std::uint32_t to_e5m2_pair(float a, float b) {
  std::uint16_t pair;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(b), "f"(a));
  return pair;
}

KERNELS_DEVICE void follow_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Code for an older architecture does not wait, even on a newer GPU, so it must not overlap.
constexpr bool every_target_can_wait() {
  constexpr int targets[] = {__CUDA_ARCH_LIST__};
  return targets[0] >= 900;  // The list ascends.
}

inline constexpr std::int64_t max_launch_blocks = std::int64_t{1} << 30;

template <class... Parameters>
hipError_t enqueue(void (*kernel)(Parameters...), const Launch& how, Parameters... parameters) {
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;

  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(how.blocks));
  config.blockDim = dim3(block_threads);
  config.stream = static_cast<cudaStream_t>(how.stream);
  config.attrs = &overlap;
  config.numAttrs = how.overlaps && every_target_can_wait() ? 1 : 0;
  return cudaLaunchKernelEx(&config, kernel, parameters...);
}

}  // namespace kernels::platform
