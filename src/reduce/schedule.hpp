// Picks a reduction's kernels and grids. It is a pure function of the problem and the device's
// facts.
#pragma once

#include <kernels/reduction.hpp>

#include "kernels/reduce/launch.hpp"
#include "src/core/traversals.hpp"
#include "src/core/workspace.hpp"

#include <variant>

namespace kernels::detail::reduce {

struct Schedule {
  Variant variant;
  /// Nothing, when there are no outputs.
  std::variant<std::monostate, Rows, Columns, Tiles, Stacks> shape;
  /// All but what a call brings.
  Job job;
  WorkspaceLayout workspace;
  WorkspaceLayout::Region partials;
};

/// The descriptors are complete.
Schedule schedule(const ReductionDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options);
Schedule schedule(const SeqReductionDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options);

}  // namespace kernels::detail::reduce
