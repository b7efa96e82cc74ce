// Runs a call on the few compute units that another stream leaves it.
#pragma once

#include "kernels/platform/launch.hpp"
#include "kernels/platform/runtime.hpp"
#include "tests/support/blocker.hpp"
#include "tests/support/support.hpp"
#include "tools/harness/graph.hpp"

namespace kernels::tests {

/// The blockers leave only after the call has ended, or when they give up. Returns whether the call
/// ended first.
inline bool ends_beside_blockers(const tools::DeviceTensors& tensors) {
  const platform::DeviceFacts device = platform::facts_of(platform::current_device());
  const int blockers = device.compute_units - 2;
  const tools::OwnStream theirs;
  const tools::OwnStream ours;
  const tools::DeviceBuffer flags(sizeof(std::uint64_t) * (blockers + 3));
  flags.upload(Bytes(flags.size(), 0));
  auto* gave_up = reinterpret_cast<std::uint64_t*>(flags.data());
  std::uint64_t* done = gave_up + 1;
  std::uint64_t* started = gave_up + 2;

  // Each blocker takes all the shared memory that a block can have.
  enqueue({started, done, 1, gave_up}, blockers,
          device.block_shared_bytes - platform::max_static_shared_bytes, theirs.get());
  enqueue({started + blockers, started, blockers, gave_up}, 1, 0, ours.get());
  tensors.execute(ours.get());
  enqueue({done, nullptr, 0, gave_up}, 1, 0, ours.get());
  EXPECT_EQ(hipDeviceSynchronize(), hipSuccess);
  return flags.download().front() == 0;
}

}  // namespace kernels::tests
