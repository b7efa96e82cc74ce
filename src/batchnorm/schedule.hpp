// Picks a batchnorm's kernels and grids. It is a pure function of the problem and the device's
// facts.
#pragma once

#include <kernels/batchnorm.hpp>

#include "kernels/batchnorm/launch.hpp"
#include "src/core/traversals.hpp"
#include "src/core/workspace.hpp"

#include <variant>
#include <vector>

namespace kernels::detail::batchnorm {

struct Schedule {
  DataType type = DataType::f32;
  /// In launch order. A merge follows each that folds.
  std::vector<Pass> passes;
  /// All passes have one shape, but those that fold and those that apply split it differently.
  std::variant<Rows, Columns> shape;
  Partition folding;
  Partition applying;
  /// All but what a call brings.
  Job job;

  WorkspaceLayout workspace;
  /// What a split schedule passes from kernel to kernel.
  WorkspaceLayout::Region mean;
  WorkspaceLayout::Region inv_std;
  WorkspaceLayout::Region sums;
  WorkspaceLayout::Region partials;
};

constexpr bool folds(Pass pass) { return pass == Pass::moments || pass == Pass::gradient_sums; }

/// The descriptors are complete.
Schedule schedule(const BatchnormInferenceDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options);
Schedule schedule(const BatchnormTrainingDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options);
Schedule schedule(const BatchnormBackwardDescriptor& d, const DeviceFacts& device,
                  const PlanOptions& options);

}  // namespace kernels::detail::batchnorm
