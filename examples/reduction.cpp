// The greatest value of each row, and where it is.
#include <kernels/kernels.hpp>

#include "device_array.hpp"

int main() try {
  using namespace kernels;

  // Describe the problem and plan it once. What is left out, such as y, is inferred.
  const ReductionPlan plan =
      make_plan(ReductionDescriptor{.mode = ReduceMode::max,
                                    .x = {DataType::f32, {2, 3}},
                                    .axes = {1},
                                    .indices = TensorDescriptor(DataType::i32)})
          .value();

  const DeviceArray<float> x({1, 7, 3, 4, 5, 9});
  const DeviceArray<float> y(2);
  const DeviceArray<int> indices(2);
  const DeviceArray<char> workspace(plan.workspace_bytes());

  // Execute it any number of times. A third argument names the stream.
  plan.execute({.x = x.data(), .y = y.data(), .indices = indices.data()},
               {workspace.data(), workspace.bytes()})
      .throw_if_error();
  y.print("greatest");
  indices.print("at");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
