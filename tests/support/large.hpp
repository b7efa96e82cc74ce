// For tensors that are too large to mirror on the host.
#pragma once

#include "tests/support/support.hpp"

namespace kernels::tests {

using tools::DeviceBuffer;

template <class T>
T fetch(const DeviceBuffer& buffer, std::size_t index = 0) {
  T value;
  EXPECT_EQ(hipMemcpy(&value, buffer.data() + index * sizeof(T), sizeof(T), hipMemcpyDeviceToHost),
            hipSuccess);
  return value;
}

/// Sets the elements from `first` on, by copies of doubling size.
template <class T>
void fill(const DeviceBuffer& buffer, T value, std::size_t first = 0) {
  std::uint8_t* start = buffer.data() + first * sizeof(T);
  const std::size_t bytes = buffer.size() - first * sizeof(T);
  ASSERT_EQ(hipMemcpy(start, &value, sizeof(T), hipMemcpyHostToDevice), hipSuccess);
  for (std::size_t done = sizeof(T); done < bytes; done *= 2) {
    ASSERT_EQ(hipMemcpy(start + done, start, std::min(done, bytes - done), hipMemcpyDeviceToDevice),
              hipSuccess);
  }
}

template <class Descriptor>
void execute(const Descriptor& d, const typename Descriptor::Arguments& arguments,
             const PlanOptions& options = {}) {
  const Plan<Descriptor> plan = make_plan(d, options).value();
  const DeviceBuffer workspace(plan.workspace_bytes());
  plan.execute(arguments, {workspace.data(), workspace.size()}).throw_if_error();
  ASSERT_EQ(hipDeviceSynchronize(), hipSuccess);
}

inline constexpr std::uint16_t half_one = 0x3C00;
inline constexpr std::uint16_t half_three = 0x4200;

}  // namespace kernels::tests
