// A split reduction in one launch must end, and with the same bits, whatever else goes on. On the
// host platform blocks run one after another, so there each wait runs out.
#include "tests/support/beside_blocker.hpp"
#include "tests/support/reduction.hpp"
#include "tools/harness/copy.hpp"

#include <functional>

namespace kernels::tests {
namespace {

using tools::DeviceTensors;
using SinglePassGpu = Gpu;

const PlanOptions may_wait{.blocks_may_wait = true};

struct Case {
  ReductionDescriptor descriptor;
  Problem problem;
  Tensors inputs;
  /// Of an undisturbed run, which the reference confirms.
  Tensors expected;

  testing::AssertionResult repeated_by(const DeviceTensors& tensors) const {
    return same_bits(tensors.outputs(), expected) << ": " << problem.schedule();
  }
};

/// Rows and columns, with partials of one, two and four words.
void for_each_case(const std::function<void(const Case&)>& visit) {
  const int64_t scale = tools::emulated ? 1 : 8;
  for (const ReductionDescriptor& d : std::vector<ReductionDescriptor>{
           {.mode = Mode::add, .x = {f32, {40'000 * scale}}, .axes = {0}},
           {.mode = Mode::max,
            .x = {bf16, {2, 80'000 * scale + 1}},
            .axes = {1},
            .indices = wanted},
           {.mode = Mode::add,
            .x = {i8, {90'000 * scale}},
            .y = TensorDescriptor(i64),
            .axes = {0}},
           {.mode = Mode::variance, .x = {f16, {2, 1100, 40}}, .axes = {1}, .mean = wanted},
           {.mode = Mode::logsumexp, .x = {f32, {500 * scale, 32}}, .axes = {0}}}) {
    const Problem problem(d, {}, may_wait);
    ASSERT_TRUE(scheduled_as(problem, "single pass")) << d;
    const Tensors inputs = tools::random_inputs(problem);
    visit({d, problem, inputs, run_checked(problem, inputs)});
  }
}

TEST(SinglePass, WithNoPatience) {
  for_each_case([](const Case& c) {
    const Problem impatient(c.descriptor, {}, {.blocks_may_wait = true, .wait_limit = 0});
    EXPECT_TRUE(same_bits(run(impatient, c.inputs), c.expected)) << impatient.schedule();
    run_checked(impatient, c.inputs, {.shifts = {{"x", 1}}});
  });
}

TEST(SinglePass, InAWorkspaceOfReadyFlagsAndInAGraphWithNewInputs) {
  for_each_case([](const Case& c) {
    const DeviceTensors tensors(c.problem, c.inputs);
    const Workspace workspace = tensors.workspace();
    ASSERT_EQ(hipMemset(workspace.data, 0x01, workspace.bytes), hipSuccess);
    const tools::Graph graph([&](hipStream_t stream) { tensors.execute(stream); });
    graph.replay();
    EXPECT_TRUE(c.repeated_by(tensors));

    // These inputs leave partials that look ready, and are stale.
    tensors.upload(tools::random_inputs(c.problem, 2));
    graph.replay();
    EXPECT_FALSE(c.repeated_by(tensors));
    tensors.upload(c.inputs);
    graph.replay();
    EXPECT_TRUE(c.repeated_by(tensors));
  });
}

TEST(SinglePass, IsNotTakenWhereBlocksMayNotWait) {
  for_each_case([](const Case& c) {
    EXPECT_FALSE(scheduled_as(Problem(c.descriptor, {}, {.blocks_may_wait = false}), "single"));
  });
}

TEST_F(SinglePassGpu, TwoOnTwoStreamsBesideACopy) {
  const tools::OwnStream streams[3];
  const tools::DeviceBuffer from(std::size_t{256} << 20);
  const tools::DeviceBuffer to(from.size());
  for_each_case([&](const Case& c) {
    const DeviceTensors first(c.problem, c.inputs);
    const DeviceTensors second(c.problem, c.inputs);
    for (int round = 0; round < 20; ++round) {
      if (round % 2 == 0)
        tools::enqueue_copy(to.data(), from.data(), from.size(), streams[2].get());
      for (int repeat = 0; repeat < 50; ++repeat) {
        first.execute(streams[0].get());
        second.execute(streams[1].get());
      }
      EXPECT_TRUE(c.repeated_by(first));
      EXPECT_TRUE(c.repeated_by(second));
    }
  });
}

TEST_F(SinglePassGpu, BesideABlockerThatLeavesOnlyAfterIt) {
  for_each_case([](const Case& c) {
    const DeviceTensors tensors(c.problem, c.inputs);
    ASSERT_TRUE(ends_beside_blockers(tensors)) << c.problem.schedule();
    EXPECT_TRUE(c.repeated_by(tensors));
  });
}

}  // namespace
}  // namespace kernels::tests
