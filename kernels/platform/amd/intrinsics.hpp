// The interface of platform.hpp on AMD GPUs.
#pragma once

#include <hip/hip_runtime.h>

#include "kernels/platform/amd/conversions.hpp"
#include "kernels/platform/amd/fp4.hpp"
#include "kernels/platform/amd/fp8.hpp"
#include "kernels/platform/amd/gpus.hpp"
#include "kernels/platform/annotations.hpp"
#include "kernels/platform/launch.hpp"
#include "kernels/platform/portable.hpp"

#include <bit>
#include <cstdint>
#include <type_traits>

// clang 15 leaves a loop rolled if it has both a break and a shuffle. That costs only speed.
#if __clang_major__ < 19
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

namespace kernels::platform {

inline constexpr bool may_have_async_copy = false;
inline constexpr bool may_lack_async_copy = true;
inline constexpr bool has_cheap_divergent_break = false;
inline constexpr bool has_bfloat16_fma = false;
inline constexpr bool encodes_scaled_e2m1 = true;
#if defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
inline constexpr int accumulation_packs = instinct_accumulation_packs;
#else
inline constexpr int accumulation_packs = 0;
#endif
inline constexpr int streaming_shared_bytes = (64 << 10) / amd_streaming_blocks;
// The result of each comparison takes two scalar registers.
inline constexpr int max_comparisons = 8;

// HIP reads the launch bound as wavefronts per SIMD. With wavefronts of 64, a block has one on
// each.
constexpr int streaming_blocks(int /*on_nvidia*/) { return amd_streaming_blocks; }

constexpr void debug_assert(bool /*holds*/) {}

// Given the parameter itself, the compiler loads its fields far ahead of their use and runs out of
// scalar registers, or copies all of it to scratch memory. Here it knows only their alignment,
// without which a bool would take a vector load.
template <class Args>
KERNELS_DEVICE const Args& parameters(const Args& /*first*/) {
  auto segment = reinterpret_cast<std::uintptr_t>(__builtin_amdgcn_kernarg_segment_ptr());
  asm volatile("" : "+s"(segment));
  using Constant = const __attribute__((address_space(4))) Args;
  // No C++ cast leaves an address space.
  return *(const Args*)reinterpret_cast<Constant*>(segment & ~std::uintptr_t{15});
}

using Words4 = std::uint32_t __attribute__((ext_vector_type(4)));

template <class T>
KERNELS_DEVICE T opaque(const T& value) {
  // A pack stays in the four adjacent registers that it was loaded to.
  using Word = std::conditional_t<sizeof(T) == 16, Words4, std::uint32_t>;
  struct Words {
    Word at[sizeof(T) / sizeof(Word)];
  };
  auto words = std::bit_cast<Words>(value);
  KERNELS_UNROLL
  for (Word& word : words.at) asm volatile("" : "+v"(word));
  return std::bit_cast<T>(words);
}

KERNELS_DEVICE int recomputed(int count) { return opaque(count); }

KERNELS_DEVICE int thread_index() {
  const int thread = opaque(static_cast<int>(__builtin_amdgcn_workitem_id_x()));
  __builtin_assume(static_cast<unsigned>(thread) < block_threads);
  return thread;
}

// The compiler folds this to a constant, although it is no constant expression from ROCm 7 on.
KERNELS_DEVICE int wave_size() { return warpSize; }

template <int Control>
KERNELS_DEVICE std::uint32_t by_dpp(std::uint32_t word) {
  return __builtin_amdgcn_mov_dpp(static_cast<int>(word), Control, 0xF, 0xF, true);
}

inline constexpr int fast_shuffle_lanes = 16;

// Within 16 lanes, DPP takes a few cycles where a shuffle takes about 50.
KERNELS_DEVICE std::uint32_t shuffle_xor(std::uint32_t word, int mask) {
  constexpr int quad_1032 = 0xB1;
  constexpr int quad_2301 = 0x4E;
  constexpr int quad_3210 = 0x1B;
  constexpr int mirror_8 = 0x141;
  constexpr int rotate_16_by_8 = 0x128;
  if (__builtin_constant_p(mask)) {
    if (mask == 1) return by_dpp<quad_1032>(word);
    if (mask == 2) return by_dpp<quad_2301>(word);
    if (mask == 3) return by_dpp<quad_3210>(word);
    if (mask == 4) return by_dpp<quad_3210>(by_dpp<mirror_8>(word));
    if (mask == 8) return by_dpp<rotate_16_by_8>(word);
  }
  return __shfl_xor(word, mask);
}

template <class T>
KERNELS_DEVICE T load_streaming(const T* from) {
  return std::bit_cast<T>(__builtin_nontemporal_load(reinterpret_cast<const Words4*>(from)));
}

template <class T>
KERNELS_DEVICE void store_streaming(T* to, const T& value) {
  __builtin_nontemporal_store(std::bit_cast<Words4>(value), reinterpret_cast<Words4*>(to));
}

// Asking for accumulation registers leaves the others to the arithmetic. It also keeps the compiler
// from choosing among the packs by their address, which would put them in scratch memory.
template <class T>
KERNELS_DEVICE T read_accumulation_registers(const T& pack) {
  auto words = std::bit_cast<Words4>(pack);
#if defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
  KERNELS_UNROLL
  for (int i = 0; i < 4; ++i) {
    const std::uint32_t kept = words[i];
    std::uint32_t word;
    asm volatile("v_accvgpr_read_b32 %0, %1" : "=v"(word) : "a"(kept));
    words[i] = word;
  }
#endif
  return std::bit_cast<T>(words);
}

KERNELS_DEVICE void* dynamic_shared() {
  extern __shared__ Words4 dynamic_words[];
  return dynamic_words;
}

template <int Count>
KERNELS_DEVICE void copy_async(const Copy (&copies)[Count], bool streaming) {
  // The copies go through registers. Conditional loads would wait for each other, so a copy that is
  // not wanted loads the first one's address again.
  if (!copies[0].wanted) return;
  const auto* first = static_cast<const char*>(copies[0].from);
  const auto copy = [&](const auto& load) KERNELS_INLINE_LAMBDA {
    Words4 words[Count];
    KERNELS_UNROLL
    for (int i = 0; i < Count; ++i) {
      const auto ahead = copies[i].wanted ? static_cast<const char*>(copies[i].from) - first : 0;
      words[i] = load(reinterpret_cast<const Words4*>(first + (i == 0 ? 0 : opaque(ahead))));
    }
    KERNELS_UNROLL
    for (Words4& word : words) word = opaque(word);
    KERNELS_UNROLL
    for (int i = 0; i < Count; ++i) {
      if (copies[i].wanted) *static_cast<Words4*>(copies[i].to) = words[i];
    }
  };
  if (streaming) {
    copy([](const Words4* from) { return load_streaming(from); });
  } else {
    copy([](const Words4* from) { return *from; });
  }
}
template <int Count>
KERNELS_DEVICE void copy_async_through_l1(const Copy (&copies)[Count]) {
  copy_async(copies, false);
}

KERNELS_DEVICE void commit_async_copies() {}
KERNELS_DEVICE void wait_async_copies(int /*groups*/) {}

// The second form is deprecated, but before clang 18 it is the only one.
#if __has_builtin(__scoped_atomic_load_n)
#define KERNELS_ATOMIC(scoped, hip, ...) \
  __scoped_atomic_##scoped(__VA_ARGS__, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE)
#else
#define KERNELS_ATOMIC(scoped, hip, ...) \
  __hip_atomic_##hip(__VA_ARGS__, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)
#endif

KERNELS_DEVICE std::uint64_t load_relaxed(const std::uint64_t* at) {
  return KERNELS_ATOMIC(load_n, load, at);
}

KERNELS_DEVICE void store_relaxed(std::uint64_t* at, std::uint64_t word) {
  KERNELS_ATOMIC(store_n, store, at, word);
}

KERNELS_DEVICE void atomic_cas(std::uint64_t* at, std::uint64_t old, std::uint64_t word) {
  atomicCAS(at, old, word);
}

KERNELS_DEVICE void atomic_max(std::uint8_t* bytes, std::int64_t /*size*/, std::int64_t at,
                               std::uint8_t byte) {
#if __has_builtin(__scoped_atomic_fetch_max)
  KERNELS_ATOMIC(fetch_max, fetch_max, bytes + at, byte);
#else
  // clang 15 crashes on a byte's maximum, but can swap one.
  for (std::uint8_t seen = 0; seen < byte;)
    if (KERNELS_ATOMIC(, compare_exchange_weak, bytes + at, &seen, byte, __ATOMIC_RELAXED)) return;
#endif
}

KERNELS_DEVICE void atomic_max(std::uint32_t* at, std::uint32_t word) { atomicMax(at, word); }

#undef KERNELS_ATOMIC

KERNELS_DEVICE void backoff() { __builtin_amdgcn_s_sleep(2); }

#if (defined(__gfx950__) || defined(__GFX12__)) && __has_builtin(__builtin_elementwise_maximum)
inline constexpr bool has_max_or_nan = true;
KERNELS_DEVICE float max_or_nan(float a, float b) { return __builtin_elementwise_maximum(a, b); }
#else
inline constexpr bool has_max_or_nan = false;
#endif

KERNELS_DEVICE float product(float a, float b) {
#pragma clang fp contract(off)
  return a * b;
}

KERNELS_DEVICE float quick_exp(float x) { return __expf(x); }
KERNELS_DEVICE float quick_reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
KERNELS_DEVICE float quick_rsqrt(float x) { return __builtin_amdgcn_rsqf(x); }

constexpr bool encodes(DataType type) {
  return type == DataType::e2m1 ? has_fp4 : encodes_fp8(type);
}
constexpr bool decodes(DataType type) {
  return type == DataType::e2m1 ? has_fp4 : decodes_fp8(type);
}

template <DataType type, class Value>
KERNELS_DEVICE std::uint32_t encode_word(const Value& value, float greatest) {
  if constexpr (type == DataType::e2m1) {
    return encode_fp4(value);
  } else {
    return encode_fp8<type>(value, greatest);
  }
}

template <DataType type>
KERNELS_DEVICE float decode_element(std::uint64_t codes, int i) {
  if constexpr (type == DataType::e2m1) {
    return decode_fp4(codes, i);
  } else {
    return decode_fp8<type>(codes, i);
  }
}

KERNELS_DEVICE void launch_dependents() {}

// A grid must hold fewer than 2^32 threads.
inline constexpr std::int64_t max_launch_blocks = (std::int64_t{1} << 31) / block_threads;

template <class... Parameters>
hipError_t enqueue(void (*kernel)(Parameters...), const Launch& how, Parameters... parameters) {
  void* pointers[] = {&parameters...};
  return hipLaunchKernel(reinterpret_cast<const void*>(kernel),
                         dim3(static_cast<unsigned>(how.blocks)), dim3(block_threads), pointers,
                         static_cast<unsigned>(how.shared_bytes),
                         static_cast<hipStream_t>(how.stream));
}

}  // namespace kernels::platform
