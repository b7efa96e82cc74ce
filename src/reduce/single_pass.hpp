// Lays the single pass over a reduction's axes.
#pragma once

#include <kernels/plan.hpp>

#include "kernels/reduce/launch.hpp"
#include "src/core/axes.hpp"
#include "src/reduce/tuning.hpp"

#include <cstddef>
#include <optional>
#include <string>

namespace kernels::detail::reduce {

struct SinglePass {
  Matrices shape;
  int max_spins = 0;
  std::size_t partials_bytes = 0;
};

/// `axes` are merged. Gives nothing unless they are plain matrices that several blocks must share,
/// and one launch is faster than two.
std::optional<SinglePass> single_pass_over(const Axes& axes, const Variant& variant,
                                           const PlanOptions& options,
                                           const platform::DeviceFacts& device,
                                           const Tuning& tuning);

std::string describe(const Matrices& matrices);

}  // namespace kernels::detail::reduce
