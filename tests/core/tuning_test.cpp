// The environment's overrides of the tuning.
#include "tests/support/tuning.hpp"

#include "src/reduce/tuning.hpp"

namespace kernels::tests {
namespace {

using ReduceTuning = ScopedTuning<detail::reduce::Tuning>;

const ReductionDescriptor long_sum{.mode = ReduceMode::add, .x = {f32, {1 << 20}}, .axes = {0}};

TEST(Tuning, AnOverrideChangesTheNextPlan) {
  const char* unsplit = "grid 1 x 1)";
  EXPECT_FALSE(scheduled_as(long_sum, unsplit));
  for (const char* settings : {"max_partial_bytes=0", " max_rounds=2, max_partial_bytes=0,"}) {
    const ReduceTuning tuning(settings);
    EXPECT_TRUE(scheduled_as(long_sum, unsplit));
  }
  EXPECT_FALSE(scheduled_as(long_sum, unsplit));
}

TEST(Tuning, ABadOverrideIsRefusedByName) {
  for (const auto& [settings, words] :
       {std::pair{"rounds=2",
                  "\"rounds=2\", but must have NAME=NUMBER for names among [max_rounds,"},
        {"max_rounds=0", "max_rounds must be a whole number from 1 to 64"},
        {"max_rounds=65", "from 1 to 64"},
        {"max_rounds=2.5", "from 1 to 64"},
        {"max_rounds", "from 1 to 64"},
        {"max_rounds=99999999999", "from 1 to 64"},
        {"max_rounds=\x1b[2J", "KERNELS_REDUCE_TUNING has \"max_rounds=\\u001b[2J"}}) {
    const ReduceTuning tuning(settings);
    EXPECT_TRUE(refused(make_plan(long_sum).status(), invalid, words));
  }
}

}  // namespace
}  // namespace kernels::tests
