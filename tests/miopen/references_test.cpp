// Every kind of call matches the references. These tests also run beside the real MIOpen.
#include "tests/support/miopen.hpp"

namespace kernels::tests {
namespace {

const std::initializer_list<Dims> ranks_3_to_5 = {{5, 6, 19}, {4, 8, 5, 7}, {3, 5, 2, 4, 3}};

TEST(MiopenMatches, EveryReductionModeTypeLayoutAndRank) {
  for (const Dims& dims : ranks_3_to_5) {
    for (const DataType type : {f32, f16, bf16}) {
      for (const Layout layout : {Layout::packed, Layout::channels_last}) {
        for (int mode = 1; mode <= static_cast<int>(ReduceMode::norm2); ++mode) {
          ReductionDescriptor d{
              .mode = static_cast<ReduceMode>(mode), .x = {type, dims, layout}, .axes = {0, 2}};
          if (selects(d.mode)) d.indices = TensorDescriptor(i32);
          const Problem problem(d, {.alpha = 0.5, .beta = mode % 2 == 0 ? 0.25 : 0});
          run_as_miopen(problem, tools::random_inputs(problem));
        }
      }
    }
  }
}

TEST(MiopenMatches, EveryBatchnormCallTypeModeLayoutAndRank) {
  for_each_batchnorm_call(ranks_3_to_5, [](const Problem& problem) {
    const Tensors inputs = tools::random_inputs(problem);
    EXPECT_TRUE(same_bits(run_as_miopen(problem, inputs, {}, Form::plain),
                          run_as_miopen(problem, inputs, {}, Form::v2)));
  });
}

TEST(MiopenMatches, InferenceWithoutStatisticsTakesTheBatchs) {
  const Problem training(
      BatchnormTrainingDescriptor{.x = {f16, {4, 8, 5, 7}}, .scale = wanted, .bias = wanted});
  const Tensors inputs = tools::random_inputs(training);
  const DeviceTensors tensors(training, inputs);
  MiopenBatchnorm call(training);
  call.phase = MiopenBatchnorm::Phase::inference;
  // One of the two counts as neither.
  tools::Pointers pointers = tensors.pointers();
  pointers["mean"] = pointers.at("scale");
  ASSERT_EQ(call.run(MiopenHandle().get(), pointers), success);
  EXPECT_EQ(check(training, inputs, tensors.outputs()).mismatch, "");
}

TEST(MiopenMatches, TheV2FormsGiveEachParameterItsOwnType) {
  const TensorDescriptor x(bf16, {4, 8, 5, 7});
  const TensorDescriptor brain(bf16);
  const TensorDescriptor half(f16);
  const TensorDescriptor full(f32);
  for (const Problem& problem : std::vector<Problem>{
           BatchnormInferenceDescriptor{
               .x = x, .scale = brain, .bias = half, .mean = full, .variance = brain},
           BatchnormTrainingDescriptor{.x = x,
                                       .scale = half,
                                       .bias = brain,
                                       .running_mean = full,
                                       .running_variance = half},
           BatchnormBackwardDescriptor{.x = x,
                                       .scale = brain,
                                       .saved_mean = full,
                                       .saved_inv_std = full,
                                       .dscale = brain,
                                       .dbias = half}})
    run_as_miopen(problem, tools::random_inputs(problem), {}, Form::v2);
}

TEST(MiopenMatches, DerivedDescriptorsAreOfPackedFloats) {
  const tools::MiopenTensor x({f16, {2, 3, 4, 5}, Layout::channels_last});
  const auto derived = [&](miopenBatchNormMode_t mode) {
    const tools::MiopenTensor parameter;
    miopenDataType_t type = miopenHalf;
    std::vector<int> numbers(8);
    EXPECT_EQ(miopenDeriveBNTensorDescriptor(parameter.get(), x.get(), mode), success);
    EXPECT_EQ(miopenGetTensorDescriptor(parameter.get(), &type, numbers.data(), &numbers[4]),
              success);
    EXPECT_EQ(type, miopenFloat);
    return numbers;
  };
  EXPECT_EQ(derived(miopenBNSpatial), (std::vector{1, 3, 1, 1, 3, 1, 1, 1}));
  EXPECT_EQ(derived(miopenBNPerActivation), (std::vector{1, 3, 4, 5, 60, 20, 5, 1}));
}

}  // namespace
}  // namespace kernels::tests
