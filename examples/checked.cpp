// Plans without exceptions, and checks the result against the CPU reference.
#include <kernels/kernels.hpp>

#include "device_array.hpp"

int main() try {
  using namespace kernels;

  const ReductionDescriptor sum{.mode = ReduceMode::add, .x = {DataType::f32, {2, 3}}, .axes = {1}};
  const Result<ReductionPlan> plan = make_plan(sum, {.max_workspace_bytes = 1 << 20});
  if (!plan) {
    std::cerr << plan.status() << '\n';  // A code, and a sentence that names the field.
    return 1;
  }

  const std::vector<float> values = {1, 2, 3, 4, 5, 6};
  const DeviceArray<float> x(values);
  const DeviceArray<float> y(2);
  const DeviceArray<char> workspace(plan->workspace_bytes());
  const Status status =
      plan->execute({.x = x.data(), .y = y.data()}, {workspace.data(), workspace.bytes()});
  status.throw_if_error();

  // The reference takes the same descriptor and arguments, with host pointers.
  std::vector<float> expected(2);
  reference::run(sum, {.x = values.data(), .y = expected.data()}).throw_if_error();
  y.print("kernels");
  std::cout << "reference: " << expected[0] << ' ' << expected[1] << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
