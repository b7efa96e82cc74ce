// The checker that all other tests lean on must fail when a result is wrong.
#include "tests/support/support.hpp"

#include <cstdlib>

namespace kernels::tests {
namespace {

TEST(Check, NoticesASmallErrorInAnyOutput) {
  const TensorDescriptor x(f32, {6, 4, 10});
  for (const Problem& problem :
       {Problem(ReductionDescriptor{.mode = ReduceMode::add, .x = x, .axes = {2}}),
        Problem(ReductionDescriptor{.mode = ReduceMode::mul, .x = x, .axes = {2}}),
        Problem(
            ReductionDescriptor{.mode = ReduceMode::max, .x = x, .axes = {0}, .indices = wanted}),
        Problem(SeqReductionDescriptor{.mode = ReduceMode::avg, .x = {f32, x.dims()}}),
        Problem(BatchnormInferenceDescriptor{.x = x, .variance = wanted}),
        Problem(BatchnormTrainingDescriptor{.x = x,
                                            .saved_mean = wanted,
                                            .saved_inv_std = wanted,
                                            .running_mean = wanted,
                                            .running_variance = wanted}),
        Problem(BatchnormBackwardDescriptor{.x = x, .dscale = wanted, .dbias = wanted}),
        Problem(BatchnormBackwardDescriptor{
            .x = x, .residual = x, .dresidual = x, .activation = {.mode = ActivationMode::gelu}}),
        Problem(BatchnormStatisticsDescriptor{.x = x}),
        Problem(BatchnormMergeDescriptor{.parts = {f64, {2, 3, 4}}}),
        Problem(BatchnormGradientSumsDescriptor{.x = x}),
        Problem(QuantizeDescriptor{.format = BlockFormat::mxfp4, .x = x})}) {
    const Tensors inputs = tools::random_inputs(problem);
    const Tensors right = problem.reference(inputs);
    EXPECT_EQ(check(problem, inputs, right).mismatch, "");
    for (const auto& [name, output] : right) {
      for (const double error : {1e-3, -1e-3, nan}) {
        Tensors wrong = right;
        if (output.descriptor.data_type() == f32) {
          wrong.at(name).set(3, output.at(3) + error * (1 + std::fabs(output.at(3))));
        } else {
          wrong.at(name).bytes[0] ^= 1;
        }
        EXPECT_FALSE(check(problem, inputs, wrong).ok()) << name << " of " << problem.statement();
      }
    }
  }
}

TEST(Check, NoticesAWriteInAGap) {
  const Problem problem(
      ReductionDescriptor{.mode = ReduceMode::add, .x = {f32, {2, 3}}, .y = {f32, {2, 1}, {2, 1}}});
  const Tensors inputs = tools::random_inputs(problem);
  Tensors outputs = problem.reference(inputs);
  outputs.at("y").set(1, 0);
  EXPECT_FALSE(check(problem, inputs, outputs).ok());
}

TEST(Check, NoticesAWriteInAGuardBand) {
  if (std::getenv("KERNELS_BARE_BUFFERS") != nullptr) GTEST_SKIP() << "there are no guard bands";
  for (const int offset : {-1, 16}) {
    const tools::DeviceBuffer buffer(16);
    EXPECT_TRUE(buffer.guards_intact());
    ASSERT_EQ(hipMemset(buffer.data() + offset, 0, 1), hipSuccess);
    EXPECT_FALSE(buffer.guards_intact());
  }
}

}  // namespace
}  // namespace kernels::tests
