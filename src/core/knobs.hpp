// Each operation has a struct Tuning of the thresholds that trade one schedule against another. An
// environment variable overrides them, so that a benchmark can sweep one without recompiling.
#pragma once

#include "src/core/split.hpp"

#include <span>
#include <string_view>

namespace kernels::detail {

/// One field of a Tuning. Every value from `min` to `max` gives a correct schedule.
struct Knob {
  std::string_view name;
  int* value;
  int min;
  int max;
};

#define KERNELS_KNOB(tuning, field, min, max) \
  Knob { #field, &(tuning).field, min, max }

/// The knobs of a SplitTuning.
#define KERNELS_SPLIT_KNOBS(tuning)                                                          \
  KERNELS_KNOB(tuning, max_rounds, 1, 64), KERNELS_KNOB(tuning, max_unsplit_steps, 1, 1024), \
      KERNELS_KNOB(tuning, max_unsplit_steps_when_busy, 1, 1024),                            \
      KERNELS_KNOB(tuning, max_partial_bytes, 0, (tuning).max_partial_bytes)

/// Sets knobs from the environment variable, whose value is like "max_rounds=4,min_spins=100".
/// Refuses an unknown name and a value outside its range.
void set_knobs(const char* variable, std::span<const Knob> knobs);

/// The tuning for a device, with the environment's overrides.
template <class Tuning>
Tuning tuning_for(const platform::DeviceFacts& device) {
  Tuning tuning(device);
  const auto knobs = tuning.knobs();
  static_assert(sizeof(Tuning) == std::tuple_size_v<decltype(knobs)> * sizeof(int),
                "each field of a Tuning needs a knob");
  set_knobs(Tuning::variable, knobs);
  return tuning;
}

}  // namespace kernels::detail
