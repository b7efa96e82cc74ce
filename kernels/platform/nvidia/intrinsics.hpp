// The interface of platform.hpp on NVIDIA GPUs, from compute capability 8.0 on.
#pragma once

#include <hip/hip_runtime.h>
#include <kernels/tensor.hpp>

#include "kernels/platform/annotations.hpp"
#include "kernels/platform/launch.hpp"

#include <bit>
#include <cstdint>

namespace kernels::platform {

inline constexpr bool may_have_async_copy = true;
inline constexpr bool may_lack_async_copy = false;
inline constexpr int accumulation_packs = 0;
inline constexpr int streaming_shared_bytes = 48 << 10;
inline constexpr int fast_shuffle_lanes = 1;
inline constexpr int max_comparisons = 32;
inline constexpr bool has_max_or_nan = true;
inline constexpr bool has_cheap_divergent_break = true;
inline constexpr bool has_bfloat16_fma = true;
constexpr int streaming_blocks(int on_nvidia) { return on_nvidia; }

constexpr void debug_assert(bool /*holds*/) {}

template <class Args>
KERNELS_DEVICE const Args& parameters(const Args& first) {
  return first;
}

template <class T>
KERNELS_DEVICE T opaque(const T& value) {
  return value;
}

KERNELS_DEVICE int recomputed(int count) {
  asm volatile("" : "+r"(count));
  return count;
}

KERNELS_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
KERNELS_DEVICE int wave_size() { return 32; }

KERNELS_DEVICE std::uint32_t shuffle_xor(std::uint32_t word, int mask) {
  return __shfl_xor_sync(0xFFFFFFFF, word, mask);
}

template <class T>
KERNELS_DEVICE T load_streaming(const T* from) {
  // Fetching 256 bytes at a time keeps DRAM efficient where a warp's lanes read short rows.
  uint4 words;
  asm volatile("ld.global.cs.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "l"(from));
  return std::bit_cast<T>(words);
}

template <class T>
KERNELS_DEVICE T load_prefetching(const T* from) {
  uint4 words;
  asm volatile("ld.global.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "l"(from));
  return std::bit_cast<T>(words);
}

template <class T>
KERNELS_DEVICE void store_streaming(T* to, const T& value) {
  __stcs(reinterpret_cast<uint4*>(to), std::bit_cast<uint4>(value));
}

KERNELS_DEVICE void prefetch(const void* at) {
  asm volatile("prefetch.global.L1 [%0];" : : "l"(at));
}

KERNELS_DEVICE void prefetch_l2(const void* at) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(at));
}

KERNELS_DEVICE void* dynamic_shared() {
  // Copies to rows that straddle its banks take up to a third longer.
  extern __shared__ __align__(128) uint4 dynamic_words[];
  return dynamic_words;
}

KERNELS_DEVICE unsigned shared_address(const Copy& copy) {
  return static_cast<unsigned>(__cvta_generic_to_shared(copy.to));
}

template <int Count>
KERNELS_DEVICE void copy_async(const Copy (&copies)[Count], bool streaming) {
  if (streaming) {
    // Given a policy and a sum as the address, ptxas 13.0 can emit an illegal instruction. This
    // mask changes no address, and hides the sum.
    constexpr unsigned address_bits = 0xFFFFFF;
    std::uint64_t policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    KERNELS_UNROLL
    for (const Copy& copy : copies) {
      // The copy is predicated here, because the compiler would branch around each copy and its
      // address.
      asm volatile(
          "{ .reg .pred p; setp.ne.b32 p, %3, 0;"
          "@p cp.async.cg.shared.global.L2::cache_hint.L2::128B [%0], [%1], 16, %2; }"
          :
          : "r"(shared_address(copy) & address_bits), "l"(copy.from), "l"(policy),
            "r"(int{copy.wanted})
          : "memory");
    }
  } else {
    KERNELS_UNROLL
    for (const Copy& copy : copies) {
      if (!copy.wanted) continue;
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                   :
                   : "r"(shared_address(copy)), "l"(copy.from)
                   : "memory");
    }
  }
}

template <int Count>
KERNELS_DEVICE void copy_async_through_l1(const Copy (&copies)[Count]) {
  KERNELS_UNROLL
  for (const Copy& copy : copies) {
    if (!copy.wanted) continue;
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16;"
                 :
                 : "r"(shared_address(copy)), "l"(copy.from)
                 : "memory");
  }
}

KERNELS_DEVICE void commit_async_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

KERNELS_DEVICE void wait_async_copies(int groups) {
  // The instruction takes a constant.
  if (groups == 0) asm volatile("cp.async.wait_group 0;" ::: "memory");
  if (groups == 1) asm volatile("cp.async.wait_group 1;" ::: "memory");
  asm volatile("cp.async.wait_group 2;" ::: "memory");
}

KERNELS_DEVICE std::uint64_t load_relaxed(const std::uint64_t* at) {
  std::uint64_t word;
  asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(word) : "l"(at) : "memory");
  return word;
}

KERNELS_DEVICE void store_relaxed(std::uint64_t* at, std::uint64_t word) {
  asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" : : "l"(at), "l"(word) : "memory");
}

KERNELS_DEVICE void atomic_cas(std::uint64_t* at, std::uint64_t old, std::uint64_t word) {
  atomicCAS(reinterpret_cast<unsigned long long*>(at), old, word);
}

KERNELS_DEVICE void atomic_max(std::uint32_t* at, std::uint32_t word) { atomicMax(at, word); }

/// No instruction takes a byte, so this swaps the word around it. Where that would reach outside
/// the tensor, it takes a lock instead. Its holder never waits, and most threads leave without it,
/// once they see a byte as great as theirs.
KERNELS_DEVICE void atomic_max(std::uint8_t* bytes, std::int64_t size, std::int64_t at,
                               std::uint8_t byte) {
  const auto place = static_cast<int>(reinterpret_cast<std::uintptr_t>(bytes + at) % 4);
  if (at >= place && at - place + 4 <= size) {
    auto* word = reinterpret_cast<unsigned*>(bytes + at - place);
    const unsigned raised = unsigned{byte} << 8 * place;
    for (unsigned seen = *word; __vmaxu4(seen, raised) != seen;)
      seen = atomicCAS(word, seen, __vmaxu4(seen, raised));
    return;
  }
  static unsigned lock = 0;
  volatile std::uint8_t* stored = bytes + at;
  while (*stored < byte) {
    if (atomicExch(&lock, 1) != 0) continue;
    __threadfence();
    if (*stored < byte) *stored = byte;
    __threadfence();
    atomicExch(&lock, 0);
  }
}

KERNELS_DEVICE void backoff() { __nanosleep(100); }

KERNELS_DEVICE float quick_exp(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.44269504F));
  return power;
}

KERNELS_DEVICE float quick_reciprocal(float x) {
  float reciprocal;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(x));
  return reciprocal;
}

KERNELS_DEVICE float quick_rsqrt(float x) {
  float result;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

KERNELS_DEVICE std::uint32_t and_xor(std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  // Where b and c are the same in every lane, the compiler would take two instructions.
  std::uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0x6A;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

KERNELS_DEVICE std::uint32_t max_halves(std::uint32_t a, std::uint32_t b) { return __vmaxu2(a, b); }

template <DataType type>
KERNELS_DEVICE std::uint32_t max_magnitudes(std::uint32_t a, std::uint32_t b) {
#if __CUDA_ARCH__ >= 860
  std::uint32_t greater;
  if constexpr (type == DataType::f16) {
    asm("max.NaN.xorsign.abs.f16x2 %0, %1, %2;" : "=r"(greater) : "r"(a), "r"(b));
  } else {
    asm("max.NaN.xorsign.abs.bf16x2 %0, %1, %2;" : "=r"(greater) : "r"(a), "r"(b));
  }
  return greater;
#else
  return max_halves(a & 0x7FFF7FFF, b & 0x7FFF7FFF);
#endif
}

KERNELS_DEVICE std::uint32_t min_halves(std::uint32_t a, std::uint32_t b) { return __vminu2(a, b); }

KERNELS_DEVICE std::uint32_t bfloat16_fma(std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  std::uint32_t result;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

KERNELS_DEVICE float product(float a, float b) { return __fmul_rn(a, b); }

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

inline constexpr bool encodes_scaled_e2m1 = false;
constexpr bool encodes([[maybe_unused]] DataType type) {
#if __CUDA_ARCH__ >= 890
  return type == DataType::e4m3 || type == DataType::e5m2;
#else
  return false;
#endif
}
constexpr bool decodes(DataType type) { return encodes(type); }

template <DataType type>
KERNELS_DEVICE std::uint16_t encode_pair(float a, float b) {
  std::uint16_t pair;
  if constexpr (type == DataType::e4m3) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(b), "f"(a));
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(b), "f"(a));
  }
  return pair;
}

template <DataType type, class Value>
KERNELS_DEVICE std::uint32_t encode_word(const Value& value, float /*greatest*/) {
  // Joined like this, the second conversion writes beside the first.
  std::uint32_t word;
  asm("mov.b32 %0, {%1, %2};"
      : "=r"(word)
      : "h"(encode_pair<type>(value(0), value(1))), "h"(encode_pair<type>(value(2), value(3))));
  return word;
}

template <DataType type>
KERNELS_DEVICE float decode_element(std::uint64_t codes, int i) {
  const auto code = static_cast<std::uint16_t>(codes >> 8 * i);
  std::uint32_t pair;
  if constexpr (type == DataType::e4m3) {
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(code));
  } else {
    asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(pair) : "h"(code));
  }
  return half_to_float(static_cast<std::uint16_t>(pair));
}

KERNELS_DEVICE void grid_dependency_wait() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

KERNELS_DEVICE void launch_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Code for an older architecture does not wait, even on a newer GPU, so it must not overlap.
constexpr bool every_target_can_wait() {
  constexpr int targets[] = {__CUDA_ARCH_LIST__};
  return targets[0] >= 900;  // The list ascends.
}

inline constexpr std::int64_t max_launch_blocks = std::int64_t{1} << 30;

/// A kernel must ask for more than 48 KiB. It asks for all there is, so that launches from several
/// threads cannot lower each other's limit.
inline hipError_t allow_shared(const void* kernel, int bytes) {
  if (bytes + max_static_shared_bytes <= 48 << 10) return hipSuccess;
  int device = 0;
  int most = 0;
  if (const hipError_t error = cudaGetDevice(&device)) return error;
  if (const hipError_t error =
          cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, device)) {
    return error;
  }
  return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                              most - max_static_shared_bytes);
}

template <class... Parameters>
hipError_t enqueue(void (*kernel)(Parameters...), const Launch& how, Parameters... parameters) {
  if (const hipError_t error =
          allow_shared(reinterpret_cast<const void*>(kernel), how.shared_bytes))
    return error;

  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;

  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(how.blocks));
  config.blockDim = dim3(block_threads);
  config.dynamicSmemBytes = static_cast<unsigned>(how.shared_bytes);
  config.stream = static_cast<cudaStream_t>(how.stream);
  config.attrs = &overlap;
  config.numAttrs = how.overlaps && every_target_can_wait() ? 1 : 0;
  return cudaLaunchKernelEx(&config, kernel, parameters...);
}

}  // namespace kernels::platform
