// Batchnorms that only a GPU has the speed for.
#include "tests/support/large.hpp"

namespace kernels::tests {
namespace {

TEST_F(Gpu, EveryBatchnormPhasePast2To32Elements) {
  for (const TensorDescriptor& shape :
       {TensorDescriptor(f16, {2, 2049, 1024, 1024}),
        TensorDescriptor(f16, {2, 24, 9473, 9473}, Layout::channels_last)}) {
    SCOPED_TRACE(shape);
    const auto count = static_cast<std::size_t>(shape.element_count());
    const auto channels = static_cast<std::size_t>(shape.dims()[1]);
    const TensorDescriptor statistic(f32);
    const DeviceBuffer x(2 * count);
    const DeviceBuffer other(2 * count);
    const DeviceBuffer mean(channels * sizeof(float));
    const DeviceBuffer inv_std(mean.size());
    const DeviceBuffer dbias(mean.size());
    fill(x, half_one);
    fill(x, half_three, count / 2);
    const auto expect_normalized = [&](const DeviceBuffer& y) {
      EXPECT_EQ(fetch<std::uint16_t>(y, count / 2 - 1), half_one | 0x8000);
      EXPECT_EQ(fetch<std::uint16_t>(y, count - 1), half_one);
    };

    execute(
        BatchnormTrainingDescriptor{
            .x = shape, .saved_mean = statistic, .saved_inv_std = statistic},
        {.x = x.data(),
         .y = other.data(),
         .saved_mean = mean.data(),
         .saved_inv_std = inv_std.data()});
    EXPECT_FLOAT_EQ(fetch<float>(mean, channels - 1), 2);
    expect_normalized(other);

    // Only the last element has a gradient, which its channel's means hardly change.
    fill<std::uint16_t>(other, 0);
    fill(other, half_three, count - 1);
    execute(BatchnormBackwardDescriptor{.x = shape,
                                        .dy = shape,
                                        .saved_mean = statistic,
                                        .saved_inv_std = statistic,
                                        .dbias = statistic},
            {.x = x.data(),
             .dy = other.data(),
             .dx = other.data(),
             .saved_mean = mean.data(),
             .saved_inv_std = inv_std.data(),
             .dbias = dbias.data()});
    EXPECT_EQ(fetch<float>(dbias), 0);
    EXPECT_EQ(fetch<float>(dbias, channels - 1), 3);
    EXPECT_EQ(fetch<std::uint16_t>(other, count - 1), half_three);

    execute(BatchnormInferenceDescriptor{.x = shape, .mean = statistic, .inv_std = statistic},
            {.x = x.data(), .y = x.data(), .mean = mean.data(), .inv_std = inv_std.data()});
    expect_normalized(x);
  }
}

}  // namespace
}  // namespace kernels::tests
