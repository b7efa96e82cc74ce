// Picks a reduction's kernels and grids. It is a pure function of the problem and the device's
// facts.
#pragma once

#include <kernels/reduction.hpp>

#include "kernels/reduce/launch.hpp"
#include "src/core/workspace.hpp"
#include "src/reduce/choice.hpp"
#include "src/reduce/rows_and_columns.hpp"
#include "src/reduce/single_pass.hpp"

#include <optional>

namespace kernels::detail::reduce {

using platform::DeviceFacts;

struct Schedule {
  Variant variant;
  /// Nothing, when there are no outputs.
  std::optional<Shape> shape;
  /// Runs in place of `shape`, unless it is of columns and the call's x is not aligned.
  std::optional<SinglePass> single_pass;
  /// The parameters, without the pointers and scalars that a call brings.
  Params params;
  WorkspaceLayout workspace;
  WorkspaceLayout::Region partials;
};

/// The descriptors are complete.
Schedule schedule(const ReductionDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options);
Schedule schedule(const SeqReductionDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options);

}  // namespace kernels::detail::reduce
