// Batchnorms whose results are known.
#include "tests/support/batchnorm.hpp"
#include "tools/harness/graph.hpp"

#include <numeric>

namespace kernels::tests {
namespace {

BatchnormTrainingDescriptor training(const TensorDescriptor& x) {
  const TensorDescriptor channels(f32, {x.dims()[1]});
  return {.x = x,
          .saved_mean = channels,
          .saved_inv_std = channels,
          .running_mean = channels,
          .running_variance = channels};
}

Tensors fresh_inputs(const Tensor& x) {
  const TensorDescriptor channels(f32, {x.descriptor.dims()[1]});
  return {
      {"x", x}, {"running_mean", filled(channels, 0)}, {"running_variance", filled(channels, 1)}};
}

// CTest gives each test a process of its own, so this is that process's first call.
TEST(Batchnorm, CapturedAsTheFirstCallAndReplayed) {
  const Tensor x({f32, {2, 1}}, {1, 3});
  const tools::DeviceTensors tensors(training(x.descriptor), fresh_inputs(x));
  const tools::Graph graph([&](hipStream_t stream) { tensors.execute(stream); });
  EXPECT_TRUE(holds(tensors.outputs().at("running_mean"), {0}));
  graph.replay();
  graph.replay();
  EXPECT_TRUE(holds(tensors.outputs().at("running_mean"), {0.38}, 1e-6));
}

TEST(Batchnorm, StatisticsMayHaveSixteenBits) {
  for (const DataType type : {f16, bf16}) {
    const Tensor x({f16, {2, 1}}, {1, 3});
    const Tensor mean({type, {1}}, {1});
    const Tensor variance({type, {1}}, {4});
    const BatchnormInferenceDescriptor inference{
        .x = x.descriptor, .mean = mean.descriptor, .variance = mean.descriptor, .epsilon = 0};
    for (const Tensors& out : both(inference, {{"x", x}, {"mean", mean}, {"variance", variance}}))
      EXPECT_TRUE(holds(out.at("y"), {0, 1})) << type;

    const Problem update(BatchnormTrainingDescriptor{.x = x.descriptor,
                                                     .running_mean = mean.descriptor,
                                                     .running_variance = mean.descriptor},
                         {.momentum = 0.5});
    for (const Tensors& out :
         both(update, {{"x", x}, {"running_mean", mean}, {"running_variance", variance}})) {
      EXPECT_TRUE(holds(out.at("running_mean"), {1.5})) << type;
      EXPECT_TRUE(holds(out.at("running_variance"), {3})) << type;
    }
  }
}

TEST(Batchnorm, VarianceDoesNotCancelAtALargeMean) {
  for (const Dims& dims : {Dims{4, 1}, Dims{1, 1, 128, 128, 128}}) {
    Tensor x(TensorDescriptor(f32, dims));
    Values y;
    for (int64_t i = 0; i < x.descriptor.element_count(); ++i) {
      x.set(i, i % 2 == 0 ? 9999 : 10001);
      y.push_back(i % 2 == 0 ? -0.999995 : 0.999995);
    }
    for (const Tensors& out : both(training(x.descriptor), fresh_inputs(x))) {
      EXPECT_TRUE(holds(out.at("saved_inv_std"), {0.999995}, 1e-6));
      EXPECT_TRUE(holds(out.at("y"), y, 1e-6));
    }
  }
}

TEST(Batchnorm, VarianceDoesNotCancelBesideAnOutlier) {
  // Without workspace each thread takes thousands of values. The outlier is among its first.
  constexpr int64_t count = 1 << 20;
  for (const Dims& dims : {Dims{1, 1, count}, Dims{count / 4, 4}}) {
    const int64_t channels = dims[1];
    const int64_t reduce_size = count / channels;
    for (const int64_t at : {0, 256, 768, 3072}) {
      Tensor x = filled({f32, dims}, 0.125);
      for (int64_t c = 0; c < channels; ++c) x.set(at * channels + c, 12345.75);
      const double share = 1 / static_cast<double>(reduce_size);
      const Values inv_std(channels,
                           1 / std::sqrt(12345.625 * 12345.625 * share * (1 - share) + 1e-5));
      const Problem problem(training(x.descriptor), {}, {.max_workspace_bytes = 0});
      EXPECT_TRUE(holds(run_checked(problem, fresh_inputs(x)).at("saved_inv_std"), inv_std, 2e-6));
    }
  }
}

TEST(Batchnorm, VarianceFitsWhereItsSumWouldNot) {
  Tensor x(TensorDescriptor(f32, {1, 1, 1 << 18}));
  for (int64_t i = 0; i < x.descriptor.element_count(); ++i) x.set(i, i % 2 == 0 ? -1e17 : 1e17);
  for (const Tensors& out : both(training(x.descriptor), fresh_inputs(x))) {
    EXPECT_TRUE(holds(out.at("saved_inv_std"), {1e-17}, 1e-6));
  }
}

TEST(Batchnorm, RunningStatisticsMoveByTheMomentum) {
  const Tensor x({f32, {2, 1}}, {1, 3});
  const Problem problem(training(x.descriptor));
  for (const Tensors& out : both(problem, fresh_inputs(x))) {
    EXPECT_TRUE(holds(out.at("running_mean"), {0.2}, 1e-6));
    EXPECT_TRUE(holds(out.at("running_variance"), {1.1}, 1e-6));
    const Tensors next = {{"x", x},
                          {"running_mean", out.at("running_mean")},
                          {"running_variance", out.at("running_variance")}};
    for (const Tensors& again : both(problem, next))
      EXPECT_TRUE(holds(again.at("running_mean"), {0.38}, 1e-6));
  }
}

TEST(Batchnorm, CountsEachBatchOnce) {
  for (const Dims& dims : {Dims{0, 3}, Dims{2, 1}, Dims{5, 700}, Dims{9, 2, 4099}}) {
    for (const bool single_pass : {false, true}) {
      const Tensor x = filled({f32, dims}, 1);
      BatchnormTrainingDescriptor d = training(x.descriptor);
      d.num_batches_tracked = TensorDescriptor();
      Tensors inputs = fresh_inputs(x);
      inputs["num_batches_tracked"] = Tensor({i64, {1}}, {0xffff'ffff});
      for (const Tensors& out : both(Problem(d, {}, {.blocks_may_wait = single_pass}), inputs))
        EXPECT_TRUE(holds(out.at("num_batches_tracked"), {0x1p32}));
    }
  }
}

TEST(Batchnorm, StatisticsOfOneWave) {
  Values ramp(64);
  std::iota(ramp.begin(), ramp.end(), 0);
  const Tensor x({f32, {1, 1, 1, 64}}, ramp);
  for (const Tensors& out : both(training(x.descriptor), fresh_inputs(x))) {
    EXPECT_TRUE(holds(out.at("saved_mean"), {31.5}));
    EXPECT_TRUE(holds(out.at("saved_inv_std"), {1 / std::sqrt(341.25 + 1e-5)}, 1e-6));
  }
}

TEST(Batchnorm, BackwardReachesTheLastElement) {
  Tensor x = filled({f32, {1, 1, 1, 4099}}, 0);
  x.set(4098, 1);
  for (const bool saved : {false, true}) {
    BatchnormBackwardDescriptor d{.x = x.descriptor, .dscale = one_channel, .dbias = one_channel};
    Tensors inputs = {{"x", x}, {"dy", x}};
    if (saved) {
      d.saved_mean = d.saved_inv_std = one_channel;
      inputs.merge(tools::batch_statistics(x, d.epsilon));
    }
    for (const Tensors& out : both(d, inputs)) {
      EXPECT_TRUE(holds(out.at("dbias"), {1}));
      EXPECT_TRUE(holds(out.at("dscale"), {62.7423}, 1e-5));
    }
  }
}

TEST(Batchnorm, BackwardThroughAClippedLeakyRelu) {
  // h = -1, -1, 1, 1 and z = -1, -1, 3, 3, so g = 0.5, 1, 0, 0.
  const Tensor x({f32, {4, 1}}, {0, 0, 2, 2});
  const BatchnormBackwardDescriptor d{
      .x = x.descriptor,
      .scale = one_channel,
      .bias = one_channel,
      .dscale = one_channel,
      .dbias = one_channel,
      .epsilon = 0,
      .activation = {.mode = ActivationMode::relu, .upper = 2, .slope = 0.5}};
  const Tensors inputs = {{"x", x},
                          {"dy", Tensor(x.descriptor, {1, 2, 3, 4})},
                          {"scale", filled(one_channel, 2)},
                          {"bias", filled(one_channel, 1)}};
  for (const Tensors& out : both(d, inputs)) {
    EXPECT_TRUE(holds(out.at("dbias"), {1.5}));
    EXPECT_TRUE(holds(out.at("dscale"), {-1.5}));
    EXPECT_TRUE(holds(out.at("dx"), {-0.5, 0.5, 0, 0}));
  }
}

TEST(Batchnorm, GradientInAnotherLayoutIsNeverMisread) {
  const Tensor x({f32, {1, 2, 1, 2}}, {0, 1, 0, 1});
  const Tensor dy({f32, {1, 2, 1, 2}, Layout::channels_last}, {1, 2, 3, 4});
  const BatchnormBackwardDescriptor d{
      .x = x.descriptor, .dy = dy.descriptor, .dbias = TensorDescriptor()};
  for (const Tensors& out : both(d, {{"x", x}, {"dy", dy}}))
    EXPECT_TRUE(holds(out.at("dbias"), {3, 7}));
}

TEST(Batchnorm, TheReluFamilyOnSpecialValues) {
  const Tensor x({f32, {5, 1}}, {nan, -1, 2, -inf, 9});
  const auto expect = [&](const Activation& activation, const Values& y) {
    const BatchnormInferenceDescriptor d{
        .x = x.descriptor, .mean = one_channel, .variance = one_channel, .activation = activation};
    for (const Tensors& out :
         both(d,
              {{"x", x}, {"mean", filled(one_channel, 0)}, {"variance", filled(one_channel, 1)}})) {
      EXPECT_TRUE(holds(out.at("y"), y, 1e-6)) << activation;
    }
  };
  constexpr ActivationMode relu = ActivationMode::relu;
  expect({}, {nan, -0.999995, 1.99999, -inf, 8.999955});
  expect({.mode = relu}, {nan, 0, 1.99999, 0, 8.999955});
  expect({.mode = relu, .upper = 6}, {nan, 0, 1.99999, 0, 6});
  expect({.mode = relu, .lower = -0.5, .upper = 1}, {nan, -0.5, 1, -0.5, 1});
  expect({.mode = relu, .slope = 0.25}, {nan, -0.24999875, 1.99999, -inf, 8.999955});
}

TEST(Batchnorm, PerActivationTakesEachElementOverTheBatch) {
  const Tensor x({f32, {2, 2, 1, 2}, Layout::channels_last}, {1, 10, 0, -4, 3, 30, 8, -8});
  const TensorDescriptor sample(f32, {1, 2, 1, 2});
  const BatchnormTrainingDescriptor d{.mode = BatchnormMode::per_activation,
                                      .x = x.descriptor,
                                      .scale = sample,
                                      .saved_mean = sample,
                                      .saved_inv_std = sample,
                                      .epsilon = 0};
  for (const Tensors& out : both(d, {{"x", x}, {"scale", Tensor(sample, {1, 2, 3, 4})}})) {
    EXPECT_TRUE(holds(out.at("saved_mean"), {2, 20, 4, -6}));
    EXPECT_TRUE(holds(out.at("y"), {-1, -2, -3, 4, 1, 2, 3, -4}, 1e-6));
  }
}

TEST(Batchnorm, FrozenStatisticsAreConstantsToTheGradient) {
  // h = 1, 3.
  const Tensor x({f32, {2, 1}}, {3, 7});
  const BatchnormBackwardDescriptor d{.x = x.descriptor,
                                      .scale = one_channel,
                                      .dscale = one_channel,
                                      .dbias = one_channel,
                                      .frozen_mean = one_channel,
                                      .frozen_variance = one_channel,
                                      .epsilon = 1};
  const Tensors inputs = {{"x", x},
                          {"dy", Tensor(x.descriptor, {2, 4})},
                          {"scale", filled(one_channel, 3)},
                          {"frozen_mean", filled(one_channel, 1)},
                          {"frozen_variance", filled(one_channel, 3)}};
  for (const Tensors& out : both(d, inputs)) {
    EXPECT_TRUE(holds(out.at("dx"), {3, 6}));
    EXPECT_TRUE(holds(out.at("dbias"), {6}));
    EXPECT_TRUE(holds(out.at("dscale"), {14}));
  }
}

TEST(Batchnorm, ANanOrAnInfinityStaysInItsChannel) {
  // Odd extents put the neighbours' elements in the same packs.
  for (const TensorDescriptor& shape :
       {TensorDescriptor(f16, {40, 3, 33, 33}), TensorDescriptor(f16, {40, 67, 3, 3}),
        TensorDescriptor(f16, {300, 515})}) {
    const Problem problem(training(shape));
    Tensors inputs = tools::random_inputs(problem);
    const int64_t plane = shape.strides()[1];
    for (int64_t i = 0; i < shape.element_count(); ++i) {
      if (i / plane % shape.dims()[1] % 4 == 1) inputs["x"].set(i, nan);
    }
    // One infinity, in a sample of its own for each channel.
    for (int64_t c = 3; c < shape.dims()[1]; c += 4)
      inputs["x"].set(c % shape.dims()[0] * shape.strides()[0] + c * plane,
                      c % 8 == 3 ? inf : -inf);
    const Values mean = run_checked(problem, inputs).at("saved_mean").values();
    for (std::size_t c = 0; c < mean.size(); ++c) EXPECT_EQ(std::isnan(mean[c]), c % 2 == 1) << c;
  }
}

TEST(Batchnorm, OneChannelOfNearly32GBIsPlanned) {
  EXPECT_TRUE(make_plan(training_of({f16, {61'500'000, 1, 257}})).ok());
}

TEST(Batchnorm, AnEmptyBatchOfAnyPlaneIsPlanned) {
  EXPECT_TRUE(make_plan(training({f16, {0, 2, int64_t{1} << 40}})));
}

TEST(Batchnorm, AnEmptyBatchWithNothingToWriteIsDoneAtOnce) {
  const auto expect_no_work = [](const auto& descriptor) {
    const auto plan = make_plan(descriptor).value();
    ASSERT_TRUE(plan.describe().ends_with("no launch")) << plan.describe();
    EXPECT_TRUE(plan.execute({}, {}, nullptr).ok());
    EXPECT_TRUE(reference::run(descriptor, {}).ok());
  };
  const int64_t many = int64_t{1} << 36;
  for (const Dims& dims : {Dims{0, many}, Dims{3, many, 58, 0}}) {
    expect_no_work(BatchnormTrainingDescriptor{.x = {f32, dims}});
    expect_no_work(BatchnormBackwardDescriptor{.x = {f32, dims}});
  }
}

TEST(Batchnorm, TheWorkspaceIsAtMost8MiB) {
  for_seeds(300, [](Random& random) {
    Dims dims = random_dims(random, static_cast<int>(random.between(2, 5)), int64_t{1} << 30);
    dims[0] += 1;
    const BatchnormMode mode = random.pick({BatchnormMode::spatial, BatchnormMode::per_activation});
    const TensorDescriptor x(random.pick({f16, f32}), dims,
                             random.pick({Layout::packed, Layout::channels_last}));
    const PlanOptions options{.blocks_may_wait = random.one_in(2)};
    EXPECT_LE(make_plan(BatchnormTrainingDescriptor{.mode = mode, .x = x}, options)
                  .value()
                  .workspace_bytes(),
              8 << 20);
    EXPECT_LE(make_plan(BatchnormBackwardDescriptor{.mode = mode, .x = x}, options)
                  .value()
                  .workspace_bytes(),
              8 << 20);
  });
}

TEST(Batchnorm, EmptyBatch) {
  const Tensor x(TensorDescriptor(f32, {0, 3, 4, 4}));
  for (const Tensors& out : both(training(x.descriptor), fresh_inputs(x))) {
    EXPECT_TRUE(holds(out.at("running_mean"), {0, 0, 0}));
    EXPECT_TRUE(holds(out.at("running_variance"), {1, 1, 1}));
  }
  const BatchnormBackwardDescriptor d{
      .x = x.descriptor, .dscale = TensorDescriptor(), .dbias = TensorDescriptor()};
  for (const Tensors& out : both(d, {{"x", x}, {"dy", x}})) {
    EXPECT_TRUE(holds(out.at("dscale"), {0, 0, 0}));
    EXPECT_TRUE(holds(out.at("dbias"), {0, 0, 0}));
  }
}

}  // namespace
}  // namespace kernels::tests
