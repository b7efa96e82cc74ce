// Picks a batchnorm's kernels and grids. It is a pure function of the problem and the device's
// facts.
#pragma once

#include <kernels/batchnorm.hpp>

#include "kernels/batchnorm/launch.hpp"
#include "kernels/platform/runtime.hpp"
#include "src/core/workspace.hpp"

#include <optional>
#include <vector>

namespace kernels::detail::batchnorm {

struct KernelLaunch {
  Pass pass;
  /// In a lean kernel.
  InputCache cache;
  LaunchConfig config;
};

struct Schedule {
  DataType type = DataType::f32;
  /// In launch order. Only the last one writes data tensors.
  std::vector<KernelLaunch> launches;
  /// For a merge of parts, which has no stages.
  std::optional<Parts> parts;
  /// All but what a call brings.
  Params params;
  /// Whether the lean kernels will do, if the call's tensors are reached by packs.
  bool fast_path = false;
  /// In any other kernel.
  InputCache generic_cache = InputCache::shared;

  WorkspaceLayout workspace;
  /// What one stage passes to the next, where the caller has no tensor for it.
  ChannelTensorRef scratch;
  WorkspaceLayout::Region mean;
  WorkspaceLayout::Region inv_std;
  WorkspaceLayout::Region totals;
  WorkspaceLayout::Region partials;
};

/// The descriptor is complete.
template <class Descriptor>
Schedule schedule(const Descriptor& d, const platform::DeviceFacts& device,
                  const PlanOptions& options);

}  // namespace kernels::detail::batchnorm
