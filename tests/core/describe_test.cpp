// Which layouts keep their vector loads, and that describe() names those that do not.
#include "tests/support/batchnorm.hpp"

namespace kernels::tests {
namespace {

testing::AssertionResult is_by_elements(const Problem& problem) {
  return scheduled_as(problem, "element by element");
}

TEST(Describe, BatchnormOfMixedLayouts) {
  const Dims dims = {1024, 32, 16, 16};  // Too large for the small kernels, on any device.
  const TensorDescriptor nchw(f16, dims);
  const TensorDescriptor nhwc(f16, dims, Layout::channels_last);
  for (const TensorDescriptor& x : {nchw, nhwc}) {
    BatchnormBackwardDescriptor d = backward_of(x);
    d.dy = x;
    EXPECT_TRUE(scheduled_as(d, "relu_aligned"));
    EXPECT_FALSE(scheduled_as(d, "dy"));
    d.dy = x == nchw ? nhwc : nchw;
    EXPECT_TRUE(scheduled_as(d, "transpose dy"));
    d.dy = {f16, dims, Dims{0, 0, 0, 0}};
    EXPECT_TRUE(scheduled_as(d, "_strided, dy constant;"));
  }
  BatchnormInferenceDescriptor d = inference_of(nchw);
  d.y = nhwc;
  EXPECT_TRUE(scheduled_as(d, "transpose x"));
}

TEST(Describe, BatchnormOfSomeChannelsOfALargerTensor) {
  const TensorDescriptor x(f16, {1024, 32, 16, 16}, Dims{16384, 1, 1024, 64});
  EXPECT_TRUE(scheduled_as(inference_of(x), "(relu_aligned;"));
}

TEST(Describe, ReductionsWithWideGaps) {
  for (const int axis : {0, 1}) {
    const auto sum_of = [&](const Dims& strides) {
      return ReductionDescriptor{
          .mode = ReduceMode::add, .x = {f32, {512, 1024}, strides}, .axes = {axis}};
    };
    EXPECT_FALSE(is_by_elements(sum_of({1024, 1})));
    EXPECT_TRUE(is_by_elements(sum_of({102400, 100})));
  }
}

TEST(Describe, QuantizationOfLongBlocksAndOddRows) {
  const auto of = [](int64_t block, int64_t length) {
    return QuantizeDescriptor{
        .format = BlockFormat::fp8_1x128, .x = {bf16, {64, length}}, .block = {.size = block}};
  };
  EXPECT_TRUE(scheduled_as(of(256, 4096), "row tiles"));
  EXPECT_FALSE(is_by_elements(of(256, 4096)));
  EXPECT_TRUE(scheduled_as(of(256, 4099), "long rows (unaligned"));
  EXPECT_TRUE(scheduled_as(of(512, 4096), "long rows (threads"));
  QuantizeDescriptor columns = of(20, 4096);
  columns.block.axis = 0;
  EXPECT_TRUE(scheduled_as(columns, "general scales (element by element"));
}

}  // namespace
}  // namespace kernels::tests
