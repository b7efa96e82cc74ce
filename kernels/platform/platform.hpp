// All that differs among the platforms. Each one's intrinsics.hpp defines, in kernels::platform:
//
// Facts
//   may_have_async_copy             whether DeviceFacts::has_async_copy can be true
//   may_lack_async_copy             whether it can be false
//   accumulation_packs              the most that DeviceFacts::accumulation_packs can be
//   streaming_blocks(on_nvidia)     the launch bound of a kernel that caches nothing on chip
//   streaming_shared_bytes          the shared memory that such a kernel may declare
//   max_comparisons                 how many comparisons' results a thread can keep at once
//   has_cheap_divergent_break       whether lanes can leave a loop without copies of its registers
//   fast_shuffle_lanes              a shuffle with a constant mask below this is faster (DPP)
//
// Checks
//   debug_assert(holds)             aborts on the host executor, and is nothing on a GPU
//
// Threads
//   thread_index()                  the thread's index within its block
//   wave_size()                     the lanes in a wavefront (a warp)
//   shuffle_xor(word, mask)         the word of lane `self ^ mask`; all lanes must call it
//
// Steering the compiler
//   parameters(first)               a kernel's first parameter; each call reads it afresh
//   opaque(value)                   an optimization barrier: nothing that depends on the result is
//                                   hoisted above it and kept in registers
//   recomputed(count)               the same for an int, and on NVIDIA GPUs too
//   read_accumulation_registers(p)  a copy of a pack that is to live in AMD's AGPRs
//
// Memory
//   load_streaming(p)               loads 16 bytes that no kernel of ours reads again
//   store_streaming(p, v)           stores such bytes
//   load_prefetching(p)             loads 16 bytes, and prefetches the rest of their cache line
//   prefetch(p)                     asks for a cache line that the block soon reads; may do nothing
//   prefetch_l2(p)                  the same for another block
//   dynamic_shared()                the block's shared memory of Launch::shared_bytes
//   copy_async(copies, streaming)   starts copies to shared memory (cp.async)
//   copy_async_through_l1(copies)   the same for bytes that many blocks read again and again
//   commit_async_copies()           makes a group of the thread's copies since the last commit
//   wait_async_copies(groups)       waits until at most the last 0 to 2 groups are in flight
//
// Relaxed atomics at device scope
//   load_relaxed(p)                 loads 64 bits
//   store_relaxed(p, word)          stores 64 bits
//   atomic_cas(p, old, word)        stores 64 bits if `*p` is still `old`
//   atomic_max(p, word)             takes a 32-bit unsigned maximum
//   atomic_max(bytes, size, i, b)   the same for one of a tensor's bytes
//   backoff()                       sleeps briefly inside a spin loop
//
// Arithmetic
//   and_xor(a, b, c)                (a & b) ^ c
//   max_halves, min_halves(a, b)    of each 16-bit unsigned half of two words
//   max_magnitudes<type>(a, b)      of two pairs of f16 or bf16, in any sign; NaN is the greatest
//   bfloat16_fma(a, b, c)           a * b + c, for pairs of bf16
//   has_bfloat16_fma                whether that is one instruction
//   product(a, b)                   a * b, rounded, and never fused with a sum that follows
//   max_or_nan(a, b)                the greater, or NaN if either is
//   has_max_or_nan                  whether that is one instruction
//   max_number(a, b)                the greater, or a if b is NaN; a must not be NaN
//   quick_exp(x)                    within 2 + 2 |x| ulps; a subnormal result may be 0
//   quick_reciprocal(x)             within 1 ulp; a subnormal result may be 0
//   quick_rsqrt(x)                  within 2 ulps; a subnormal x may count as 0
//
// Conversions
//   half_to_float(bits)
//   to_half_pair(a, b)              two floats rounded to nearest even, a in the low bits
//   to_bfloat16_pair(a, b)
//   encodes(type), decodes(type)    whether the platform has the next two for an element type
//   encode_word<type>(value, max)   a word of codes for value(0), value(1), ..., saturating at max
//   decode_element<type>(codes, i)  the value of one of eight packed codes
//   encode_scaled_e2m1<p>(pairs, f) the codes of four pairs of bf16 times f; p: f is a power of two
//   encodes_scaled_e2m1             whether the platform has that
//
// Launches
//   grid_dependency_wait()          waits for the stream's earlier work; see below
//   launch_dependents()             lets the stream's next kernel start
//   enqueue(), max_launch_blocks    the runtime's launch, and the largest grid that it takes
//
// On NVIDIA GPUs from compute capability 9.0, kernels use programmatic dependent launch: one may
// start before the kernel ahead of it on the stream has finished. That gives two rules.
//
// - Every kernel calls grid_dependency_wait() before it touches device memory. Further calls cost
//   next to nothing. The one exception follows a kernel of ours that has itself waited before it
//   called launch_dependents(): it may first read what that kernel does not write.
// - Only a kernel that another kernel of the same call follows may call launch_dependents(). What
//   follows a call may be anyone's kernel, and some load their weights before they wait.
#pragma once

#include "kernels/platform/annotations.hpp"
#include "kernels/platform/launch.hpp"
#include "kernels/platform/runtime.hpp"

#if defined(KERNELS_PLATFORM_AMD)
#include "kernels/platform/amd/intrinsics.hpp"
#elif defined(KERNELS_PLATFORM_NVIDIA)
#include "kernels/platform/nvidia/intrinsics.hpp"
#else
#include "kernels/platform/host/intrinsics.hpp"
#endif

#include <cstdint>

namespace kernels::platform {

// These four are declared on every platform, so that `if constexpr` can discard their calls.
template <DataType type, class Value>
KERNELS_DEVICE std::uint32_t encode_word(const Value& value, float greatest);
template <DataType type>
KERNELS_DEVICE float decode_element(std::uint64_t codes, int i);
template <bool power_of_two, class Pairs>
KERNELS_DEVICE std::uint32_t encode_scaled_e2m1(const Pairs& pairs, float factor);
template <class T>
KERNELS_DEVICE T read_accumulation_registers(const T& pack);

/// A kernel's second parameter. A grid beyond the runtime's limit is launched in chunks, so kernels
/// call block() rather than read blockIdx.
struct Grid {
  int first_block;

  KERNELS_DEVICE int block() const { return first_block + static_cast<int>(blockIdx.x); }
};

/// Throws Error when the runtime refuses the launch.
template <class Args>
void launch(void (*kernel)(Args, Grid), const Launch& how, const Args& args) {
  for (std::int64_t first = 0; first < how.blocks; first += max_launch_blocks) {
    Launch chunk = how;
    chunk.blocks = how.blocks - first < max_launch_blocks ? how.blocks - first : max_launch_blocks;
    check_runtime(enqueue(kernel, chunk, args, Grid{static_cast<int>(first)}),
                  "launching a kernel");
  }
}

}  // namespace kernels::platform
