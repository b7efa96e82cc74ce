// A split reduction in one launch must end, and with the same bits, whatever else goes on. On the
// host platform blocks run one after another, so there each wait runs out.
#include "tests/support/beside_blocker.hpp"
#include "tests/support/reduction.hpp"
#include "tests/support/undisturbed_run.hpp"

#include <functional>

namespace kernels::tests {
namespace {

using tools::DeviceTensors;
using SinglePassGpu = Gpu;

const PlanOptions may_wait{.blocks_may_wait = true};

struct Case : UndisturbedRun {
  ReductionDescriptor descriptor;
};

/// Rows and columns, with partials of one, two and four words. Without `visit`, it only plans.
void for_each_case(const std::function<void(const Case&)>& visit,
                   bool fills_a_gpu = !tools::emulated) {
  const int64_t scale = fills_a_gpu ? 8 : 1;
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
    if (visit) visit({{problem}, d});
  }
}

// So that the cases hold on a GPU that they have never run on.
TEST(SinglePass, IsPlannedForTheCasesOfAGpu) {
  if (platform::facts_of(platform::current_device()).compute_units < 8)
    GTEST_SKIP() << "No GPU is this small.";
  for_each_case(nullptr, true);
}

TEST(SinglePass, WithNoPatience) {
  for_each_case([](const Case& c) {
    const Problem impatient(c.descriptor, {}, {.blocks_may_wait = true, .wait_limit = 0});
    EXPECT_TRUE(same_bits(run(impatient, c.inputs), c.expected)) << impatient.schedule();
    run_checked(impatient, c.inputs, {.shifts = {{"x", 1}}});
  });
}

TEST(SinglePass, InAWorkspaceOfReadyFlagsAndInAGraphWithNewInputs) {
  for_each_case([](const Case& c) { expect_repeated_in_a_graph(c, 0x01); });
}

TEST(SinglePass, IsNotTakenWhereBlocksMayNotWait) {
  for_each_case([](const Case& c) {
    EXPECT_FALSE(scheduled_as(Problem(c.descriptor, {}, {.blocks_may_wait = false}), "single"));
  });
}

TEST_F(SinglePassGpu, TwoOnTwoStreamsBesideACopy) {
  const TwoStreamsBesideACopy streams;
  for_each_case([&](const Case& c) { streams.expect_repeated(c, 50); });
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
