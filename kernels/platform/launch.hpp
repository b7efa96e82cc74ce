// What the host decides about a launch. No vendor header is needed to fill it in.
#pragma once

#include <cstdint>

namespace kernels::platform {

/// Every kernel runs blocks of this size: whole waves of 32 or 64, and what AMD advises.
inline constexpr int block_threads = 256;

struct Launch {
  std::int64_t blocks = 0;
  void* stream = nullptr;
  /// The kernel calls await_previous_kernel() before it touches memory, so it may be set up while
  /// the one before it still runs.
  bool follows = false;
};

}  // namespace kernels::platform
