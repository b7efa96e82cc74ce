#include "benchmarks/trials.hpp"

#include <array>
#include <cstdlib>
#include <string>

namespace kernels::benchmarks {
namespace {

struct Trial {
  const char* variable;
  const char* setting;
};

constexpr std::array trials = {
    Trial{"KERNELS_BATCHNORM_TUNING", "second_pass_percent=25"},
    Trial{"KERNELS_BATCHNORM_TUNING", "second_pass_percent=100"},
    Trial{"KERNELS_BATCHNORM_TUNING", "min_register_cached_packs=8"},
    Trial{"KERNELS_BATCHNORM_TUNING", "min_register_cached_packs=32"},
    Trial{"KERNELS_BATCHNORM_TUNING", "blocks_may_wait=1"},
    Trial{"KERNELS_REDUCE_TUNING", "blocks_may_wait=1"},
};

/// Adds a setting to those in the environment, for as long as it exists.
class ScopedSetting {
 public:
  explicit ScopedSetting(const Trial& trial) : variable_(trial.variable) {
    if (const char* settings = std::getenv(variable_)) before_ = settings;
    setenv(variable_, (before_ + ',' + trial.setting).c_str(), 1);
  }
  ScopedSetting(const ScopedSetting&) = delete;
  ScopedSetting& operator=(const ScopedSetting&) = delete;
  ~ScopedSetting() { setenv(variable_, before_.c_str(), 1); }

 private:
  const char* variable_;
  std::string before_;
};

}  // namespace

std::vector<Workload> trials_of(const Workload& workload) {
  std::vector<Workload> found;
  for (const Trial& trial : trials) {
    const auto plan = [trial, usual = workload.plan] {
      const ScopedSetting setting(trial);
      return usual();
    };
    try {
      if (plan().schedule() == workload.plan().schedule()) continue;
    } catch (const Error&) {
      continue;  // The workload's own row says why.
    }
    found.push_back(
        {workload.name + "/trial:" + trial.setting, plan, trial.variable, workload.placement});
  }
  return found;
}

}  // namespace kernels::benchmarks
