// RMSNorm and INT8 with a scale for each token, in one kernel.
#include <kernels/kernels.hpp>

#include "device_array.hpp"

int main() try {
  using namespace kernels;

  const QuantizePlan plan = make_plan(QuantizeDescriptor{.format = BlockFormat::int8_per_row,
                                                         .x = {DataType::f32, {2, 4}},
                                                         .producer = Producer::rms_norm,
                                                         .weight = TensorDescriptor(),
                                                         .epsilon = 1e-6})
                                .value();

  const DeviceArray<float> x({1, -1, 1, 1, 30, 30, -30, 30});
  const DeviceArray<float> weight({127, 100, 10, 1});
  const DeviceArray<signed char> codes(8);
  const DeviceArray<float> scales(2);

  plan.execute({.x = x.data(), .y = codes.data(), .scale = scales.data(), .weight = weight.data()})
      .throw_if_error();
  codes.print("codes");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
