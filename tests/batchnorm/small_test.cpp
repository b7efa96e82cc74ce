// Training and backward of a small tensor take one launch, of kernels that are made for that.
#include "tests/support/batchnorm.hpp"

namespace kernels::tests {
namespace {

testing::AssertionResult is_one_small_launch(const Problem& problem) {
  const std::string schedule = problem.schedule();
  return testing::AssertionResult(schedule.find("(small;") != std::string::npos &&
                                  schedule.find("), ") == std::string::npos &&
                                  !schedule.starts_with("clear"))
         << schedule;
}

TEST(BatchnormSmall, EveryTypeLayoutAndPhase) {
  for (const DataType type : {f16, bf16, f32}) {
    // Positions in vectors and one by one, features, and a tile that is split.
    for (const TensorDescriptor& x :
         {TensorDescriptor(type, {3, 5, 8, 8}), TensorDescriptor(type, {3, 5, 7, 7}),
          TensorDescriptor(type, {50, 37}),
          TensorDescriptor(type, {2, 4, 30, 31}, Layout::channels_last)}) {
      BatchnormTrainingDescriptor training = training_of(x, swish);
      training.residual = training.running_mean = training.running_variance = wanted;
      BatchnormBackwardDescriptor backward = backward_of(x);
      backward.y = backward.dresidual = wanted;
      const PlanOptions waits{.blocks_may_wait = true};
      for (const Problem& problem :
           {Problem(training_of(x), {}, waits), Problem(training, {}, waits),
            Problem(backward_of(x, swish), {}, waits), Problem(backward, {}, waits)}) {
        EXPECT_TRUE(is_one_small_launch(problem));
        run_checked(problem, tools::random_inputs(problem));
      }
    }
  }
}

TEST(BatchnormSmall, MixedLayoutsAndBroadcastGradientsNeedNoOtherPass) {
  const TensorDescriptor x(f16, {4, 24, 6, 6}, Layout::channels_last);
  for (const Dims& strides : {Dims{864, 36, 6, 1}, Dims{24, 1, 0, 0}}) {
    BatchnormBackwardDescriptor d = backward_of(x);
    d.dy = {f16, x.dims(), strides};
    const Problem problem(d);
    EXPECT_TRUE(is_one_small_launch(problem));
    run_checked(problem, tools::random_inputs(problem), {.shifts = {{"x", 1}, {"dy", 3}}});
  }
}

TEST(BatchnormSmall, WithMoreSplitsThanAChannelHasThreads) {
  if (platform::facts_of(platform::current_device()).compute_units < 10)
    GTEST_SKIP() << "This device holds too few blocks.";
  const TensorDescriptor x(f16, {5000, 16});
  const PlanOptions waits{.blocks_may_wait = true};
  for (const Problem& problem :
       {Problem(training_of(x), {}, waits), Problem(backward_of(x), {}, waits)}) {
    EXPECT_TRUE(scheduled_as(problem, "small; channels per tile: 16; grid 1 x 20;"));
    run_checked(problem, tools::random_inputs(problem));
  }
}

TEST(BatchnormSmall, WaitsOnlyWhereThatIsAllowed) {
  const Problem waiting(training_of({f32, {2001, 4}}), {}, {.blocks_may_wait = true});
  EXPECT_TRUE(is_one_small_launch(waiting));
  EXPECT_TRUE(scheduled_as(waiting, "blocks wait"));
  EXPECT_FALSE(scheduled_as(waiting.replanned({.blocks_may_wait = false}), "blocks wait"));
  EXPECT_FALSE(scheduled_as(waiting.replanned({.max_workspace_bytes = 0, .blocks_may_wait = true}),
                            "blocks wait"));
}

}  // namespace
}  // namespace kernels::tests
