// The interface of platform.hpp on the host executor.
#pragma once

#include <hip/hip_runtime.h>
#include <kernels/tensor.hpp>

#include "kernels/platform/amd/gpus.hpp"
#include "kernels/platform/launch.hpp"
#include "kernels/platform/portable.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdlib>

namespace kernels::platform {

using hip_host::commit_async_copies;
using hip_host::dynamic_shared;
using hip_host::launch_dependents;
using hip_host::shuffle_xor;
using hip_host::wait_async_copies;
using hip_host::wave_size;

// It has the kernels of every GPU that it can act as.
inline constexpr bool may_have_async_copy = true;
inline constexpr bool may_lack_async_copy = true;
inline constexpr int accumulation_packs = instinct_accumulation_packs;
inline constexpr int streaming_shared_bytes = (64 << 10) / amd_streaming_blocks;
inline constexpr int fast_shuffle_lanes = 16;
inline constexpr int max_comparisons = 8;
inline constexpr bool has_max_or_nan = false;
inline constexpr bool has_cheap_divergent_break = true;
inline constexpr bool has_bfloat16_fma = true;
constexpr int streaming_blocks(int on_nvidia) { return on_nvidia; }
inline constexpr bool encodes_scaled_e2m1 = false;
constexpr bool encodes(DataType /*type*/) { return false; }
constexpr bool decodes(DataType /*type*/) { return false; }

template <class Args>
const Args& parameters(const Args& first) {
  return first;  // NOLINT(bugprone-return-const-ref-from-parameter): it is the kernel's
}

template <class T>
T opaque(const T& value) {
  return value;
}

inline int recomputed(int count) { return count; }

inline void debug_assert(bool holds) {
  if (!holds) std::abort();
}

inline int thread_index() { return static_cast<int>(threadIdx.x); }

template <class T>
inline T read_accumulation_registers(const T& pack) {
  return pack;
}

template <class T>
T load_streaming(const T* from) {
  return *from;
}

template <class T>
void store_streaming(T* to, const T& value) {
  *to = value;
}

template <int Count>
void copy_async(const Copy (&copies)[Count], bool /*streaming*/) {
  for (const Copy& copy : copies) {
    if (copy.wanted) hip_host::copy_async(copy.to, copy.from);
  }
}

template <int Count>
void copy_async_through_l1(const Copy (&copies)[Count]) {
  copy_async(copies, false);
}

// A launch's blocks run one after another.
inline std::uint64_t load_relaxed(const std::uint64_t* at) { return *at; }
inline void store_relaxed(std::uint64_t* at, std::uint64_t word) { *at = word; }
inline void atomic_cas(std::uint64_t* at, std::uint64_t old, std::uint64_t word) {
  if (*at == old) *at = word;
}
inline void atomic_max(std::uint32_t* at, std::uint32_t word) { *at = std::max(*at, word); }
inline void atomic_max(std::uint8_t* bytes, std::int64_t size, std::int64_t at, std::uint8_t byte) {
  debug_assert(at < size);
  bytes[at] = std::max(bytes[at], byte);
}
inline void backoff() {}

// The build turns contraction off.
inline float product(float a, float b) { return a * b; }

inline float quick_exp(float x) { return std::exp(x); }
inline float quick_reciprocal(float x) { return 1 / x; }
inline float quick_rsqrt(float x) { return 1 / std::sqrt(x); }

inline float half_to_float(std::uint16_t bits) {
  const std::uint32_t sign = (bits & 0x8000U) << 16;
  const std::uint32_t magnitude = (bits & 0x7FFFU) << 13;
  if (magnitude >= 0x7C00U << 13) return std::bit_cast<float>(sign | magnitude | 0x7F800000U);
  // The product corrects the exponent's bias, and normalizes a subnormal.
  return std::bit_cast<float>(sign | magnitude) * 0x1p112F;
}

inline std::uint32_t round_to_half(float value) {
  if (std::isnan(value)) return 0x7FFF;
  const std::uint32_t sign = std::bit_cast<std::uint32_t>(value) >> 16 & 0x8000U;
  const float magnitude = std::min(std::fabs(value), 0x1p16F);
  if (magnitude < 0x1p-14F) {
    // The last place of 0.5 is worth a subnormal half's, so the sum rounds there.
    return sign | (std::bit_cast<std::uint32_t>(magnitude + 0.5F) & 0xFFFFU);
  }
  const std::uint32_t bits = std::bit_cast<std::uint32_t>(magnitude) - (112U << 23);
  return sign | (bits + 0xFFF + (bits >> 13 & 1)) >> 13;
}

inline std::uint32_t to_half_pair(float a, float b) {
  return round_to_half(a) | round_to_half(b) << 16;
}

inline std::uint32_t to_bfloat16_pair(float a, float b) {
  return bfloat16_above(a) >> 16 | (bfloat16_above(b) & 0xFFFF0000);
}

// The limit is small, so that ordinary tests launch in chunks too.
inline constexpr std::int64_t max_launch_blocks = 64;

template <class... Parameters>
hipError_t enqueue(void (*kernel)(Parameters...), const Launch& how, Parameters... parameters) {
  hip_host::log_launch(reinterpret_cast<const void*>(kernel));
  return hip_host::launch(static_cast<unsigned>(how.blocks), block_threads,
                          static_cast<std::size_t>(how.shared_bytes),
                          static_cast<hipStream_t>(how.stream), [=] { kernel(parameters...); });
}

}  // namespace kernels::platform
