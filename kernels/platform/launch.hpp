// What the host decides about a launch. No vendor header is needed to fill it in.
#pragma once

#include <cstdint>

namespace kernels::platform {

/// Every kernel runs blocks of this size: whole wavefronts of 32 or 64 lanes, and what AMD advises.
inline constexpr int block_threads = 256;

struct Launch {
  /// The grid's size, which is below 2^31.
  std::int64_t blocks = 0;
  void* stream = nullptr;
  /// False for a plain launch, of a kernel that does not call grid_dependency_wait().
  bool overlaps = true;
  /// The size of dynamic_shared().
  int shared_bytes = 0;
};

/// The most that the `__shared__` variables may take in a kernel that also uses dynamic_shared().
/// Schedules subtract it from a block's shared memory.
inline constexpr int max_static_shared_bytes = 4608;

/// A copy of 16 bytes from global to shared memory. In an array of copies, the wanted ones come
/// first.
struct Copy {
  void* to;
  const void* from;
  bool wanted;
};

}  // namespace kernels::platform
