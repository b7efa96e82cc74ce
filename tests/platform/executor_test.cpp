// The host executor must show the faults that a GPU would hide.
#include <gtest/gtest.h>
#include <hip/hip_runtime.h>

#include "kernels/platform/launch.hpp"
#include "kernels/platform/runtime.hpp"

#include <array>
#include <cstdint>

namespace {

constexpr unsigned threads = 256;

/// Each thread reads what a thread of another wavefront wrote.
unsigned stale_reads(bool with_barrier) {
  std::array<bool, threads> written{};
  unsigned stale = 0;
  const hipError_t error = hip_host::launch(1, threads, 0, nullptr, [&] {
    written.at(threadIdx.x) = true;
    if (with_barrier) __syncthreads();
    if (!written.at(threads - 1 - threadIdx.x)) ++stale;
  });
  EXPECT_EQ(error, hipSuccess);
  return stale;
}

TEST(Executor, AMissingBarrierShows) {
  EXPECT_EQ(stale_reads(true), 0U);
  EXPECT_EQ(stale_reads(false), threads / 2);
}

TEST(Executor, LanesExchangeWithinAWave) {
  std::array<std::uint32_t, threads> got{};
  const int mask = hip_host::wave_size() / 2 + 1;
  ASSERT_EQ(
      hip_host::launch(1, threads, 0, nullptr,
                       [&] { got.at(threadIdx.x) = hip_host::shuffle_xor(threadIdx.x, mask); }),
      hipSuccess);
  for (unsigned thread = 0; thread < threads; ++thread)
    EXPECT_EQ(got.at(thread), thread ^ static_cast<unsigned>(mask));
}

TEST(Executor, ABarrierThatNotAllReachFailsTheLaunch) {
  const auto diverge = [] {
    if (threadIdx.x < 100) __syncthreads();
  };
  EXPECT_EQ(hip_host::launch(1, threads, 0, nullptr, diverge), hipErrorLaunchFailure);
  EXPECT_EQ(stale_reads(true), 0U);
}

TEST(Executor, ALastKernelThatLaunchesItsDependentsIsAnError) {
  ASSERT_EQ(hip_host::launch(1, 1, 0, nullptr, hip_host::launch_dependents), hipSuccess);
  EXPECT_EQ(hipDeviceSynchronize(), hipErrorLaunchFailure);
  ASSERT_EQ(hip_host::launch(1, 1, 0, nullptr, hip_host::launch_dependents), hipSuccess);
  ASSERT_EQ(hip_host::launch(1, 1, 0, nullptr, [] {}), hipSuccess);
  EXPECT_EQ(hipDeviceSynchronize(), hipSuccess);
}

TEST(Executor, ALaunchPastTheDevicesLimitsIsRefused) {
  const auto device = kernels::platform::facts_of(0);
  const std::size_t most = device.block_shared_bytes - kernels::platform::max_static_shared_bytes;
  const auto launch = [](unsigned blocks, unsigned count, std::size_t shared_bytes) {
    return hip_host::launch(blocks, count, shared_bytes, nullptr, [] {});
  };
  EXPECT_EQ(launch(1, 1024, most), hipSuccess);
  EXPECT_EQ(launch(1, 1025, 0), hipErrorInvalidValue);
  EXPECT_EQ(launch(1, threads, most + 1), hipErrorInvalidValue);
  // AMD counts a grid's threads in 32 bits, and NVIDIA its blocks in 31.
  EXPECT_EQ(launch(device.has_async_copy ? 1U << 31 : 1U << 24, threads, 0), hipErrorInvalidValue);
}

TEST(Executor, ACopyComesOnlyWhenItsGroupIsAwaited) {
  const std::array<std::uint32_t, 4> pack = {7};
  std::array<std::uint32_t, 2> seen{};
  const auto copy = [&] {
    auto* shared = static_cast<std::uint32_t*>(hip_host::dynamic_shared());
    hip_host::copy_async(shared, pack.data());
    hip_host::commit_async_copies();
    for (const int groups : {1, 0}) {
      hip_host::wait_async_copies(groups);
      seen.at(groups) = *shared;
    }
  };
  ASSERT_EQ(hip_host::launch(1, 1, sizeof pack, nullptr, copy), hipSuccess);
  EXPECT_EQ(seen, (std::array{7U, ~0U}));
}

}  // namespace
