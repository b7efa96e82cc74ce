// A training step of batchnorm and ReLU, on two samples of two channels.
#include <kernels/kernels.hpp>

#include "device_array.hpp"

int main() try {
  using namespace kernels;

  const TensorDescriptor per_channel(DataType::f32, {2});
  const BatchnormTrainingPlan plan =
      make_plan(BatchnormTrainingDescriptor{.x = {DataType::f32, {2, 2}},
                                            .saved_mean = per_channel,
                                            .saved_inv_std = per_channel,
                                            .epsilon = 0,
                                            .activation = {.mode = ActivationMode::relu}})
          .value();

  const DeviceArray<float> x({1, 10, 3, 30});
  const DeviceArray<float> y(4);
  const DeviceArray<float> mean(2);
  const DeviceArray<float> inv_std(2);
  const DeviceArray<char> workspace(plan.workspace_bytes());

  plan.execute({.x = x.data(),
                .y = y.data(),
                .saved_mean = mean.data(),
                .saved_inv_std = inv_std.data()},
               {workspace.data(), workspace.bytes()})
      .throw_if_error();
  y.print("y");
  mean.print("mean");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
