// A kernel that holds compute units for as long as a test wants.
#pragma once

#include <cstdint>

namespace kernels::tests {

/// Each block raises a flag of its own, and then waits for all the awaited ones. After some seconds
/// it raises `gave_up` instead.
struct Handshake {
  std::uint64_t* raised;
  const std::uint64_t* awaited;
  int awaited_count;
  std::uint64_t* gave_up;
};

void enqueue(const Handshake& handshake, int blocks, int shared_bytes, void* stream);

}  // namespace kernels::tests
