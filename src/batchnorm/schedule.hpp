// Picks a batchnorm's kernels and grids. It is a pure function of the problem and the device's
// facts.
#pragma once

#include <kernels/batchnorm.hpp>

#include "kernels/batchnorm/launch.hpp"
#include "kernels/batchnorm/small.hpp"
#include "kernels/batchnorm/transpose.hpp"
#include "kernels/platform/runtime.hpp"
#include "src/batchnorm/data_tensors.hpp"
#include "src/core/workspace.hpp"

#include <optional>
#include <string>
#include <vector>

namespace kernels::detail::batchnorm {

struct KernelLaunch {
  Pass pass;
  /// What the launch was planned for. A generic kernel takes Schedule::generic_cache in its place,
  /// unless it is `shared_and_registers`.
  InputCache cache;
  LaunchConfig config;
  /// For a call that accesses all tensors by packs.
  Specialization specialization = Specialization::generic;
  /// For a call that reads a tensor in another way. One that writes so takes `generic_strided`.
  Specialization strided_specialization = Specialization::generic_strided;
  /// Replaces `config` in such a call, whose kernel needs more resident blocks. A misaligned
  /// pointer is known only then.
  std::optional<LaunchConfig> strided_config{};
};

/// An input in another layout than the output's, which a first pass copies into the output.
struct TransposedInput {
  int input;
  Transpose pass;
};

struct Schedule {
  DataType type = DataType::f32;
  /// A call in place has no room for the copy. It skips the pass, and reads that input by strides.
  std::optional<TransposedInput> transposed;
  /// If this is set, the only launch is of a small kernel.
  std::optional<SmallConfig> small;
  /// Each data tensor's name, which is empty if the call lacks it.
  std::array<std::string_view, data_tensor_count> names;
  /// The kernels in launch order. Only the last one writes data tensors.
  std::vector<KernelLaunch> launches;
  /// This is set for a merge of parts, which has no other launch.
  std::optional<Parts> parts;
  /// The parameters, without the pointers and the momentum that a call brings.
  Params params;

  /// The input cache of the generic kernels.
  InputCache generic_cache = InputCache::shared;

  WorkspaceLayout workspace;
  /// What one kernel passes to the next, where the caller has no tensor for it. These are dense.
  WorkspaceLayout::Region mean;
  WorkspaceLayout::Region inv_std;
  WorkspaceLayout::Region totals;
  WorkspaceLayout::Region partials;
};

/// Whether a second kernel merges the launch's partials.
inline bool merges_apart(const KernelLaunch& kernel) {
  return folds(kernel.pass) && !kernel.config.is_unsplit() && !kernel.config.partials.single_pass();
}

/// The kernel that a launch takes in one call, and its arguments.
struct KernelVariant {
  Specialization specialization;
  InputCache cache;
  Args args;
};

/// Picks a call's kernel by its data tensors' kinds of access. Null pointers count as aligned.
KernelVariant variant_of(const Schedule& schedule, const KernelLaunch& kernel,
                         const Params& params);

/// The parameters as the kernels find them after the transposing pass, if there is one.
inline Params after_transposing(const Schedule& schedule, Params params) {
  if (schedule.transposed) params.inputs[schedule.transposed->input] = params.out;
  return params;
}

/// The kernels and their grids, for people to read.
std::string describe(const Schedule& schedule);

/// The descriptor is complete.
template <class Descriptor>
Schedule schedule(const Descriptor& d, const platform::DeviceFacts& device,
                  const PlanOptions& options);

}  // namespace kernels::detail::batchnorm
