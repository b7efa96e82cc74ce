// The sizes that every kernel moves memory in. Host code schedules by them too.
#pragma once

#include "kernels/platform/launch.hpp"

#include <cstdint>

namespace kernels::detail {

using platform::block_threads;

/// A thread issues the loads of this many packs before it uses any.
inline constexpr int loads_per_thread = 4;

/// The elements in a pack: 16 bytes' worth, but at most the 8 that a thread has accumulators for.
constexpr int pack_width(int element_bytes) { return element_bytes == 1 ? 8 : 16 / element_bytes; }

/// The elements from the last pack boundary to a pointer.
inline int misalignment_of(const void* pointer, int element_bytes) {
  const auto elements =
      reinterpret_cast<std::uintptr_t>(pointer) / static_cast<unsigned>(element_bytes);
  return static_cast<int>(elements % static_cast<unsigned>(pack_width(element_bytes)));
}

/// Memory moves whole sectors. One that two blocks share can move twice, and be read to be written.
inline constexpr int sector_bytes = 32;
inline constexpr int cache_line_bytes = 128;

}  // namespace kernels::detail
