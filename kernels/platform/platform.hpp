// All that differs among the platforms. Each one's intrinsics.hpp defines, in kernels::platform:
//
//   may_copy_ahead                  whether DeviceFacts::copies_ahead can be true,
//   may_load_directly               and whether it can be false
//   held_packs                      the most that DeviceFacts::held_packs can be
//   held(pack)                      a copy of one of those
//   streaming_blocks(on_nvidia)     the launch bound of a kernel that holds nothing for later
//   streaming_shared_bytes          what such a kernel may declare
//   most_comparisons                whose results a lane can keep at once
//   parameters(first)               a kernel's first parameter; each call reads it afresh
//   opaque(value)                   a copy in each lane's registers, which the compiler cannot
//                                   trace: what follows from it is not computed ahead, and kept
//   thread_index()                  within the block
//   wave_size()                     lanes in a wave
//   lane_xor(word, mask)            the word of lane `self ^ mask`; the whole wave must call it
//   quick_lanes                     below this, a constant mask makes that faster
//   load_once(p), store_once(p, v)  16 bytes that no kernel of ours touches again
//   load_part(p)                    16 bytes of a cache line that further loads soon take
//   and_xor(a, b, c)                (a & b) ^ c
//   max_halves(a, b)                of each of the two 16-bit unsigned integers in a word
//   product(a, b)                   rounded, and never fused with a sum that follows
//   max_or_nan(a, b)                the greater, or NaN if either is
//   has_max_or_nan                  whether that is one instruction
//   max_number(a, b)                the greater, or a if b is NaN; a must not be
//   quick_exp(x)                    within 2 + 2 |x| last places; a subnormal result may be 0
//   quick_reciprocal(x)             within 1 last place; likewise
//   half_to_float(bits)
//   to_half_pair(a, b)              two floats rounded to nearest even, a in the low bits
//   to_bfloat16_pair(a, b)
//   encodes(type), decodes(type)    whether the hardware does the next two for an element type
//   encode_word<type>(value, top)   a word of codes for value(0), value(1), ..., saturating at top
//   decode_byte<type>(code)
//   launch_shared()                 the block's shared memory of Launch::shared_bytes
//   start_copies(copies, last_use)  may return before the bytes have come
//   end_copy_group()                of the thread's copies since the last such call
//   await_copies(groups)            until no more than the last 0 to 2 groups are under way
//   peek(p), store_relaxed(p, word)          a 64-bit relaxed atomic, among all blocks
//   post_over(p, old, word)         likewise, if it still holds `old`
//   raise_to(p, word)               a 32-bit unsigned maximum, atomic among all blocks
//   pause()                         between two peeks
//   grid_dependency_wait()          waits for the stream's earlier work; see below
//   launch_dependents()             lets the stream's next kernel start
//   max_launch_blocks, enqueue()    the runtime's launch, and the largest grid it takes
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

// Declared everywhere, for `if constexpr` to discard.
template <DataType type, class Value>
KERNELS_DEVICE std::uint32_t encode_word(const Value& value, float greatest);
template <DataType type>
KERNELS_DEVICE float decode_byte(std::uint32_t code);
template <class T>
KERNELS_DEVICE T read_accumulation_registers(const T& pack);

/// A kernel's second parameter. Grids beyond the runtime's limit are launched in slices.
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
