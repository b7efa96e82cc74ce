// Batchnorms through libkernels_miopen.so, which has no MIOpen to pass a call on to.
#include "tests/support/miopen.hpp"

namespace kernels::tests {
namespace {

class MiopenBatchnorms : public testing::Test {
 protected:
  /// Whether the call gives this status and these words, and writes nothing.
  testing::AssertionResult is_refused(const MiopenBatchnorm& call, const tools::Pointers& pointers,
                                      miopenStatus_t expected, const std::string& words) const {
    miopenStatus_t status = success;
    const std::string printed = stderr_of([&] { status = call.run(handle.get(), pointers); });
    if (status == expected && count_of(words, printed) == 1)
      return same_bits(tensors.outputs(), untouched);
    return testing::AssertionFailure() << "the status is " << status << ", after: " << printed;
  }

  const MiopenHandle handle;
  const Problem problem = batchnorm_calls({f32, {2, 3, 4, 5}}, {}, Layout::packed).at(5);
  const DeviceTensors tensors{problem, tools::random_inputs(problem)};
  const Tensors untouched = tensors.outputs();
};

TEST_F(MiopenBatchnorms, BadArgumentsGiveAStatusAndWriteNothing) {
  const auto with = [&](const auto& change, miopenStatus_t status, const std::string& words) {
    MiopenBatchnorm call(problem, Form::v2);
    change(call);
    return is_refused(call, tensors.pointers(), status, words);
  };
  constexpr auto lacking = miopenStatusNotImplemented;
  EXPECT_TRUE(with([](auto& c) { c.alpha = 2; }, bad_parameter, "alpha and beta"));
  EXPECT_TRUE(with([](auto& c) { c.beta = 1; }, bad_parameter, "alpha and beta"));
  EXPECT_TRUE(with([](auto& c) { c.momentum = 1.5; }, bad_parameter, "momentum"));
  EXPECT_TRUE(with([](auto& c) { c.epsilon = -1; }, bad_parameter, "epsilon"));
  EXPECT_TRUE(with([](auto& c) { c.mode = miopenBNPerActivation; }, bad_parameter, "needs 60"));
  EXPECT_TRUE(with([](auto& c) { c.bias.set({f32, {4}}); }, bad_parameter, "bias's descriptor"));
  EXPECT_TRUE(with([](auto& c) { c.x.set({f32, {120}}); }, bad_parameter, "rank 1"));
  EXPECT_TRUE(with([](auto& c) { c.output.set({f32, {2, 3, 20}}); }, bad_parameter, "to match x"));
  EXPECT_TRUE(with([](auto& c) { c.x.set({f32, {1, 3, 1, 1}}); }, lacking, "one element"));
  EXPECT_TRUE(with([](auto& c) { c.mean.set({f16, {3}}); }, lacking, "saved_mean"));
  EXPECT_TRUE(with([](auto& c) { c.scale.set({f64, {3}}); }, lacking, "scale"));

  for (const std::string name : {"x", "y", "scale", "bias"}) {
    tools::Pointers pointers = tensors.pointers();
    pointers.erase(name);
    EXPECT_TRUE(is_refused(MiopenBatchnorm(problem), pointers, bad_parameter, name + " is null"));
  }
  EXPECT_EQ(MiopenBatchnorm(problem).run(nullptr, tensors.pointers()), bad_parameter);
}

TEST_F(MiopenBatchnorms, HalfAPairOfStatisticsIsPassedOver) {
  tools::Pointers pointers = tensors.pointers();
  pointers.erase("running_mean");
  pointers.erase("saved_inv_std");
  MiopenBatchnorm call(problem);
  call.momentum = nan;
  ASSERT_EQ(call.run(handle.get(), pointers), success);
  Tensors outputs = tensors.outputs();
  EXPECT_NE(outputs.at("y").bytes, untouched.at("y").bytes);
  outputs.erase("y");
  EXPECT_TRUE(same_bits(untouched, outputs));
}

TEST(Miopen, BatchnormsFollowTheirDatasStridesAndRunInPlace) {
  const Dims dims = {3, 8, 5, 4};
  const TensorDescriptor gapped(f16, dims, Dims{400, 40, 8, 2});
  const TensorDescriptor last(f16, dims, Layout::channels_last);
  BatchnormTrainingDescriptor training = training_of(gapped, Activation{});
  training.y = last;
  const Problem backward(BatchnormBackwardDescriptor{.x = last, .dy = gapped, .scale = wanted});
  for (const Problem& problem : {Problem(training), backward})
    run_as_miopen(problem, tools::random_inputs(problem));

  const Problem matrix(training_of({f32, {7, 9}}, Activation{}));
  run_as_miopen(matrix, tools::random_inputs(matrix), {.in_place = {{"y", "x"}}});
}

}  // namespace
}  // namespace kernels::tests
