// The schedules that an MI300X gets for the benchmarks' workloads at their full size.
#include "benchmarks/workloads.hpp"
#include "tests/support/support.hpp"

#include <regex>

namespace kernels::tests {
namespace {

/// The blocks of each kernel that moves the data. Merges and fills touch only partial results.
std::vector<int64_t> grids_of(const std::string& schedule) {
  static const std::regex grid(R"((merge \(|fill \()?grid (\d+)(?: x (\d+))?)");
  std::vector<int64_t> grids;
  for (std::sregex_iterator match(schedule.begin(), schedule.end(), grid), end; match != end;
       ++match) {
    if ((*match)[1].matched) continue;
    grids.push_back(std::stoll((*match)[2]) * ((*match)[3].matched ? std::stoll((*match)[3]) : 1));
  }
  return grids;
}

TEST(Schedules, LargeWorkloadsGiveEveryComputeUnitWork) {
  using namespace benchmarks;
  const int units = platform::facts_of(platform::current_device()).compute_units;
  if (units != 304) GTEST_SKIP() << "This test needs KERNELS_HOST_DEVICE=gfx942.";
  shrinks_workloads = false;
  int large = 0;
  for (const auto& group : {named_workloads(), reduction_sweep(), training_sweep(),
                            backward_sweep(), model_widths(), quantization_sweep()}) {
    for (const Workload& workload : group) {
      const Problem problem = workload.plan();
      if (problem.least_bytes() < std::size_t{16} << 20) continue;
      ++large;
      const std::vector<int64_t> grids = grids_of(problem.schedule());
      EXPECT_FALSE(grids.empty()) << problem.schedule();
      for (const int64_t blocks : grids)
        EXPECT_GE(blocks, units) << workload.name << ": " << problem.schedule();
    }
  }
  EXPECT_GT(large, 400);
}

}  // namespace
}  // namespace kernels::tests
