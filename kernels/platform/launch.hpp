// What the host decides about a launch. No vendor header is needed to fill it in.
#pragma once

#include <cstdint>

namespace kernels::platform {

/// Every kernel runs blocks of this size: whole waves of 32 or 64, and what AMD advises.
inline constexpr int block_threads = 256;

struct Launch {
  /// Fewer than 2^31.
  std::int64_t blocks = 0;
  void* stream = nullptr;
  /// False for a plain launch, of a kernel that does not call grid_dependency_wait().
  bool overlaps = true;
  /// The size of launch_shared().
  int shared_bytes = 0;
};

/// In a kernel that uses launch_shared(), the `__shared__` variables take no more than this.
inline constexpr int max_static_shared_bytes = 4608;

/// 16 bytes from device memory to shared memory. Among several, the wanted ones come first.
struct Copy {
  void* to;
  const void* from;
  bool wanted;
};

}  // namespace kernels::platform
