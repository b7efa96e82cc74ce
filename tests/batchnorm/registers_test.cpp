// On Instinct GPUs a block can cache a whole tile in registers. With asynchronous copies, it has
// stages in registers beside those in shared memory.
#include "tests/support/batchnorm.hpp"

namespace kernels::tests {
namespace {

bool in_registers(const Problem& problem) { return scheduled_as(problem, "cached in registers"); }

class BatchnormInRegisters : public testing::Test {
 protected:
  void SetUp() override {
    if (device.accumulation_packs == 0)
      GTEST_SKIP() << "This device has no accumulation registers.";
  }

  const platform::DeviceFacts device = platform::facts_of(platform::current_device());
  const int64_t units = device.compute_units;
};

TEST_F(BatchnormInRegisters, WhereTilesFitAndFillTheDevice) {
  // A step of f32 has 1024 elements.
  const int64_t steps = device.accumulation_packs;
  EXPECT_TRUE(in_registers(training_of({f32, {steps, units, 1024}})));
  EXPECT_FALSE(in_registers(training_of({f32, {steps + 1, units, 1024}})));
  EXPECT_FALSE(in_registers(training_of({f32, {steps, units - 1, 1024}})));
  EXPECT_FALSE(
      in_registers(training_of({f32, {steps, units, 1024}}, {.mode = ActivationMode::gelu})));
  EXPECT_TRUE(in_registers(backward_of({f32, {steps / 2, units, 1024}})));
  EXPECT_FALSE(in_registers(backward_of({f32, {steps / 2 + 1, units, 1024}})));

  const Problem problem = backward_of({f32, {9, units, 1024}});
  ASSERT_TRUE(in_registers(problem));
  EXPECT_EQ(problem.workspace_bytes(), 0U);
  run_checked(problem, tools::random_inputs(problem));
}

TEST_F(BatchnormInRegisters, AnyTileOfAnyLength) {
  if (tools::emulated && units > 4)
    GTEST_SKIP() << "This takes too long on a large emulated device.";
  int cached = 0;
  for_seeds(40, [&](Random& random) {
    const bool forward = random.one_in(2);
    const DataType type = random.pick({f16, bf16, f32});
    const int max_steps = device.accumulation_packs / (forward ? 1 : 2);
    const int64_t steps = random.pick<int64_t>({max_steps, random.between(16, max_steps)});
    const int64_t elements = steps * 4096 * 8 / bits_of(type);
    const int64_t plane = random.pick({1, 1, 7, 49, 196, 1024, 1001});
    const int64_t channels = plane < 100 ? 256 / plane : 1;
    const TensorDescriptor x(
        type, {elements / (channels * plane) - random.between(0, 1), units * channels, plane});
    const Activation activation{.mode = random.pick({ActivationMode::relu, ActivationMode::swish})};

    const Problem problem =
        forward ? Problem(training_of(x, activation)) : backward_of(x, activation);
    cached += in_registers(problem) ? 1 : 0;
    Placement placement = random.one_in(5) ? random_placement(random, problem) : Placement{};
    if (placement.shifts.empty() && random.one_in(2))
      placement.in_place = {{forward ? "y" : "dx", forward ? "x" : "dy"}};
    run_checked(problem, tools::random_inputs(problem, random.bits()), placement);
  });
  EXPECT_GE(cached, 15);
}

TEST(BatchnormRegisterStages, HoldLessThanABlocksInputOrAllOfIt) {
  const platform::DeviceFacts device = platform::facts_of(platform::current_device());
  if (!device.has_async_copy) GTEST_SKIP() << "This device has no asynchronous copies.";
  if (tools::emulated && device.compute_units > 4)
    GTEST_SKIP() << "This takes too long on a large emulated device.";

  const BatchnormTuning tuning(prefer_register_stages);
  int staged = 0;
  for_seeds(24, [&](Random& random) {
    const DataType type = random.pick({f16, bf16, f32});
    // Shared memory and the registers hold under 100 steps of 4 KiB between them.
    const int64_t elements =
        random.between(5, 130) * device.compute_units * 4096 * 8 / bits_of(type);
    const auto [channels, plane] =
        random.pick<std::pair<int, int>>({{1, 1024}, {3, 1001}, {256, 1}, {512, 1}, {10, 49}});
    const TensorDescriptor x(type, {elements / channels / plane + 2, channels, plane});
    BatchnormTrainingDescriptor training = training_of(x);
    BatchnormBackwardDescriptor backward = backward_of(x);
    if (random.one_in(3)) training.residual = backward.y = backward.dresidual = wanted;

    const bool forward = random.one_in(2);
    const PlanOptions waits{.blocks_may_wait = true};
    const Problem problem = forward ? Problem(training, {}, waits) : Problem(backward, {}, waits);
    staged += scheduled_as(problem, "more in registers") ? 1 : 0;
    Placement placement;
    if (random.one_in(2)) placement.in_place = {{forward ? "y" : "dx", forward ? "x" : "dy"}};
    run_checked(problem, tools::random_inputs(problem, random.bits()), placement);
  });
  EXPECT_GE(staged, 15);
}

}  // namespace
}  // namespace kernels::tests
