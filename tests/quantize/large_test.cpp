// Quantizations that only a GPU has the speed for.
#include "tests/support/large.hpp"

namespace kernels::tests {
namespace {

TEST_F(Gpu, EveryQuantizationKernelPast2To32Elements) {
  for (const BlockShape& block :
       {BlockShape{}, BlockShape{.axis = 0}, BlockShape{.size = 24}, BlockShape{.size = 25},
        BlockShape{.size = 32768}, BlockShape{.size = 256, .axis = 0}}) {
    const QuantizeDescriptor d = *infer(QuantizeDescriptor{
        .format = BlockFormat::mxfp4, .x = {f16, {65544, 65536}}, .block = block});
    const auto last = static_cast<std::size_t>(d.x.element_count() - 1);
    const DeviceBuffer values(d.x.size_bytes());
    const DeviceBuffer codes(d.y.size_bytes());
    const DeviceBuffer scales(d.scale.size_bytes());
    fill(values, half_one);
    fill(values, half_three, last);
    execute(d, {.x = values.data(), .y = codes.data(), .scale = scales.data()});
    EXPECT_EQ(fetch<std::uint8_t>(scales), 125) << d;
    EXPECT_EQ(fetch<std::uint8_t>(scales, scales.size() - 1), 126) << d;
    // In column blocks, the element before the last has the smaller scale.
    EXPECT_EQ(fetch<std::uint8_t>(codes, codes.size() - 1), block.axis == 0 ? 0x76 : 0x74) << d;

    fill<std::uint16_t>(values, 0);
    execute(reverse_of(d), {.x = codes.data(), .scale = scales.data(), .y = values.data()});
    EXPECT_EQ(fetch<std::uint16_t>(values), half_one) << d;
    EXPECT_EQ(fetch<std::uint16_t>(values, last), half_three) << d;
  }
}

}  // namespace
}  // namespace kernels::tests
