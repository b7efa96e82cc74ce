// Each data tensor has its own kind of access, and an input in another layout is transposed first.
#include "tests/support/batchnorm.hpp"

namespace kernels::tests {
namespace {

TensorDescriptor with_strides(const TensorDescriptor& x, const Dims& strides) {
  return {x.data_type(), x.dims(), strides};
}

Problem backward_with(const TensorDescriptor& x, const TensorDescriptor& dy,
                      const Activation& activation = relu, bool waits = true) {
  BatchnormBackwardDescriptor d = backward_of(x, activation);
  d.dy = dy;
  return {d, {}, {.blocks_may_wait = waits}};
}

TEST(BatchnormAccess, AnOddGradientLeavesTheOtherTensorsTheirPacks) {
  const BatchnormTuning tuning(always_split);
  struct Case {
    Layout layout;
    Dims dy_strides;
    const char* access;
  };
  const Case cases[] = {
      // Broadcast over the positions, as after a global average pool, and over everything.
      {Layout::channels_last, {48, 1, 0, 0}, "dy by indexed packs;"},
      {Layout::packed, {48, 1, 0, 0}, "dy constant;"},
      {Layout::packed, {0, 0, 0, 0}, "dy constant;"},
      // Some of 51 channels, and every other element.
      {Layout::channels_last, {51 * 63, 1, 51 * 7, 51}, "dy by unaligned packs;"},
      {Layout::packed, {48 * 126, 126, 14, 2}, "dy strided;"},
      // A gap after each axis.
      {Layout::packed, {4000, 75, 8, 1}, "dy element by element;"}};
  for (const DataType type : {f16, bf16, f32}) {
    for (const Case& c : cases) {
      const TensorDescriptor x(type, {6, 48, 9, 7}, c.layout);
      for (const auto& [activation, waits] : {std::pair{relu, true}, {swish, false}}) {
        const Problem problem = backward_with(x, with_strides(x, c.dy_strides), activation, waits);
        EXPECT_TRUE(scheduled_as(problem, std::string("_strided, ") + c.access));
        run_checked(problem, tools::random_inputs(problem));
      }
    }
  }
}

TEST(BatchnormAccess, APoolingsGradientInBothLayouts) {
  const BatchnormTuning tuning("small_percent=0");
  for (const Layout layout : {Layout::packed, Layout::channels_last}) {
    // Each channel has the samples {0, 0} and {2, 2}, so h is -1 or 1.
    const Tensor x({f32, {2, 2, 1, 2}, layout}, {0, 0, 0, 0, 2, 2, 2, 2});
    const Tensor dy(with_strides(x.descriptor, {2, 1, 0, 0}), {1, 1, 10, 10, 4, 4, 20, 20});
    const TensorDescriptor per_channel(f32, {2});
    const BatchnormBackwardDescriptor d{.x = x.descriptor,
                                        .dy = dy.descriptor,
                                        .saved_mean = per_channel,
                                        .saved_inv_std = per_channel,
                                        .dscale = wanted,
                                        .dbias = wanted};
    const Tensor ones = filled(per_channel, 1);
    for (const Tensors& out :
         both(d, {{"x", x}, {"dy", dy}, {"saved_mean", ones}, {"saved_inv_std", ones}})) {
      EXPECT_TRUE(holds(out.at("dbias"), {10, 60}));
      EXPECT_TRUE(holds(out.at("dscale"), {6, 20}));
    }
  }
}

TEST(BatchnormAccess, AnyOneTensorMayBeMisaligned) {
  const BatchnormTuning tuning(always_split);
  for (const DataType type : {f16, bf16, f32}) {
    // Tiles of one channel, and of several.
    for (const Dims& dims : {Dims{3, 2, 4104}, Dims{400, 56}}) {
      const TensorDescriptor x(type, dims);
      const auto try_each = [](const auto& d, std::initializer_list<const char*> names) {
        const Problem problem(d, {}, {.blocks_may_wait = true});
        const Tensors inputs = tools::random_inputs(problem);
        for (const char* name : names) run_checked(problem, inputs, {.shifts = {{name, 3}}});
      };
      try_each(training_of(x), {"x", "y"});
      try_each(backward_of(x), {"dy", "dx"});
    }
  }
}

TEST(BatchnormTransposing, EitherWayAtAnyExtentsAndAddresses) {
  const BatchnormTuning tuning("small_percent=0");
  for_seeds(24, [](Random& random) {
    const DataType type = random.pick({f16, bf16, f32});
    const int64_t channels = random.pick({3, 24, 65, 256, 301});
    const Dims dims = {random.between(1, 3), channels, random.between(2, 5),
                       random.between(1500, 5000) / channels + 3};
    TensorDescriptor x(type, dims);
    TensorDescriptor dy(type, dims, Layout::channels_last);
    if (random.one_in(2)) std::swap(x, dy);

    const Problem problem = backward_with(x, dy);
    EXPECT_TRUE(scheduled_as(problem, "transpose dy"));
    run_checked(problem, tools::random_inputs(problem), random_placement(random, problem));
  });
}

TEST(BatchnormTransposing, OfTheInputOrTheResidualGoingForward) {
  const BatchnormTuning tuning("small_percent=0");
  const TensorDescriptor first(f16, {2, 40, 9, 11});
  const TensorDescriptor last(f16, first.dims(), Layout::channels_last);
  BatchnormInferenceDescriptor into_last = inference_of(first);
  into_last.y = last;
  BatchnormTrainingDescriptor with_residual = training_of(last);
  with_residual.residual = first;
  for (const auto& [problem, words] :
       {std::pair{Problem(into_last), "transpose x"}, {with_residual, "transpose residual"}}) {
    EXPECT_TRUE(scheduled_as(problem, words));
    run_checked(problem, tools::random_inputs(problem));
  }
}

TEST(BatchnormTransposing, NeverOverwritesAnInputInPlace) {
  const BatchnormTuning tuning(always_split);
  const TensorDescriptor x(bf16, {24, 8, 13, 11}, Layout::channels_last);
  const Problem problem = backward_with(x, {bf16, x.dims()});
  ASSERT_TRUE(scheduled_as(problem, "transpose dy"));
  EXPECT_TRUE(scheduled_as(problem, "clear, "));
  run_checked(problem, tools::random_inputs(problem), {.in_place = {{"dx", "x"}}});
}

}  // namespace
}  // namespace kernels::tests
