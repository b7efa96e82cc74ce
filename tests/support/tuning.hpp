// Overrides of an operation's tuning, for the plans that are made while one exists.
#pragma once

#include "src/core/knobs.hpp"
#include "tests/support/support.hpp"

#include <cstdlib>
#include <string>

namespace kernels::tests {

template <class Tuning>
class ScopedTuning {
 public:
  explicit ScopedTuning(const std::string& settings) : trace_(__FILE__, __LINE__, settings) {
    setenv(Tuning::variable, settings.c_str(), 1);
  }
  /// Moves about half of the knobs, often to an end of their range.
  explicit ScopedTuning(Random& random) : ScopedTuning(random_settings(random)) {}
  ScopedTuning(const ScopedTuning&) = delete;
  ScopedTuning& operator=(const ScopedTuning&) = delete;
  ~ScopedTuning() { unsetenv(Tuning::variable); }

 private:
  static std::string random_settings(Random& random) {
    Tuning tuning(platform::facts_of(platform::current_device()));
    std::string settings;
    for (const detail::Knob& knob : tuning.knobs()) {
      if (random.one_in(2)) continue;
      const int64_t near = std::clamp<int64_t>(2 * int64_t{*knob.value}, knob.min, knob.max);
      const auto value = random.pick<int64_t>(
          {knob.min, knob.max, random.between(knob.min, near), random.between(knob.min, knob.max)});
      settings += std::string(knob.name) + '=' + std::to_string(value) + ',';
    }
    return settings;
  }

  testing::ScopedTrace trace_;
};

}  // namespace kernels::tests
