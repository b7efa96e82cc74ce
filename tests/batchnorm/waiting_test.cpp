// Blocks that wait for each other must end, and with the same bits, whatever else goes on. On the
// host platform blocks run one after another, so there each wait runs out.
#include "tests/support/batchnorm.hpp"
#include "tests/support/beside_blocker.hpp"
#include "tests/support/undisturbed_run.hpp"

#include <functional>

namespace kernels::tests {
namespace {

using tools::DeviceTensors;
using BatchnormWaitingGpu = Gpu;

/// Joined samples make many tiles, which wait only on a device that holds them all at once.
bool is_large_device() {
  return platform::facts_of(platform::current_device()).compute_units >= 48;
}

struct Case : UndisturbedRun {
  std::function<Problem(const PlanOptions&)> plan;
  Placement in_place;
};

using CaseVisitor = std::function<void(const Case&)>;

/// Training and backward of `x`, whose schedules must have `words`. Without `visit`, it only plans.
void visit_phases(const TensorDescriptor& x, const std::string& words, const CaseVisitor& visit) {
  const auto try_phase = [&](const auto& d, const Placement& in_place) {
    const auto plan = [&](PlanOptions options) {
      options.blocks_may_wait = true;
      return Problem(d, {}, options);
    };
    const Problem problem = plan({});
    ASSERT_TRUE(scheduled_as(problem, "blocks wait"));
    ASSERT_TRUE(scheduled_as(problem, words));
    if (visit) visit({{problem}, plan, in_place});
  };
  try_phase(training_of(x), {.in_place = {{"y", "x"}}});
  try_phase(backward_of(x), {.in_place = {{"dx", "dy"}}});
}

void for_each_case(const CaseVisitor& visit, bool fills_a_gpu = !tools::emulated) {
  const std::string splitting = fills_a_gpu && is_large_device() ? "" : always_split;
  const int64_t batch = fills_a_gpu ? 64 : 4;
  const TensorDescriptor one_tile(f16, {batch, 24, 45, 44}, Layout::channels_last);
  {
    const BatchnormTuning tuning(splitting + ",max_self_clearing_bytes=0,small_percent=0");
    // Beside one tile for all channels: a tile for each, joined samples, and unaligned tiles.
    for (const TensorDescriptor& x :
         {one_tile, TensorDescriptor(f32, {batch, 2, 120, 120}),
          TensorDescriptor(bf16, {batch * 100 + 1, is_large_device() ? 515 : 101}),
          TensorDescriptor(f16, {batch * 3, 3, 101, 101})})
      visit_phases(x, "clear, ", visit);
  }
  {
    const BatchnormTuning tuning(always_split);  // These blocks clear the partials themselves.
    visit_phases({f32, {4, 1, 120, 120}}, "relu_aligned", visit);
  }
  if (platform::facts_of(platform::current_device()).has_async_copy) {
    const BatchnormTuning tuning(splitting + ',' + prefer_register_stages);
    visit_phases(one_tile, "more in registers", visit);
  }
  visit_phases({bf16, {batch * 500, 4}}, "small", visit);
}

// So that the cases hold on a GPU that they have never run on.
TEST(BatchnormWaiting, IsPlannedForTheCasesOfAGpu) {
  if (platform::facts_of(platform::current_device()).compute_units < 8)
    GTEST_SKIP() << "No GPU is this small.";
  for_each_case(nullptr, true);
}

TEST(BatchnormWaiting, WithNoPatienceAndInPlace) {
  for_each_case([](const Case& c) {
    for (const Placement& placement : {Placement{}, c.in_place}) {
      const DeviceTensors tensors(c.plan({.wait_limit = 0}), c.inputs, placement);
      tensors.execute();
      EXPECT_TRUE(c.repeated_by(tensors));
    }
  });
}

/// Past a thousand partials or so, the merge has two levels.
TEST(BatchnormWaiting, InLargeSplitGroups) {
  // Costly edges keep the tiles wide, so that a few splits make many partials.
  const BatchnormTuning tuning(std::string(always_split) +
                               ",max_one_level_partials=256,aligned_edge_bytes=1024,sector_edge_"
                               "bytes=1024,pack_edge_bytes=1024,"
                               "unaligned_edge_bytes=1024");
  for (const Dims& dims :
       {Dims{1000, 256}, is_large_device() ? Dims{3001, 515} : Dims{1001, 199}}) {
    const auto try_phase = [](const auto& d) {
      const Problem problem(d, {}, {.blocks_may_wait = true, .wait_limit = 0});
      EXPECT_TRUE(scheduled_as(problem, "merge in two levels"));
      run_checked(problem, tools::random_inputs(problem));
    };
    try_phase(training_of({bf16, dims}));
    try_phase(backward_of({bf16, dims}));
  }
}

TEST(BatchnormWaiting, InAWorkspaceOfGarbageAndInAGraphWithNewInputs) {
  for_each_case([](const Case& c) { expect_repeated_in_a_graph(c, 0x3C); });
}

TEST_F(BatchnormWaitingGpu, TwoOnTwoStreamsBesideACopy) {
  const TwoStreamsBesideACopy streams;
  for_each_case([&](const Case& c) { streams.expect_repeated(c, 5); });
}

TEST_F(BatchnormWaitingGpu, BesideABlockerThatLeavesOnlyAfterIt) {
  for_each_case([](const Case& c) {
    for (const Placement& placement : {Placement{}, c.in_place}) {
      const DeviceTensors tensors(c.problem, c.inputs, placement);
      ASSERT_TRUE(ends_beside_blockers(tensors)) << c.problem.schedule();
      EXPECT_TRUE(c.repeated_by(tensors));
    }
  });
}

TEST(BatchnormWaiting, NoBlockWaitsWhereThatIsNotAllowed) {
  const BatchnormTrainingDescriptor d{.x = {f32, {2, 1, 256, 256}}};
  const auto waits = [&](bool allowed) {
    return make_plan(d, {.blocks_may_wait = allowed})->describe().find("blocks wait") !=
           std::string::npos;
  };
  EXPECT_FALSE(waits(false));
  EXPECT_TRUE(waits(true));
  EXPECT_TRUE(
      refused(make_plan(d, {.wait_limit = -1}).status(), StatusCode::invalid_value, "wait_limit"));
}

}  // namespace
}  // namespace kernels::tests
