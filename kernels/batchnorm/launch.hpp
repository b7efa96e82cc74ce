// The batchnorm kernels as the host sees them.
#pragma once

#include <kernels/batchnorm.hpp>

#include "kernels/batchnorm/params.hpp"
#include "kernels/batchnorm/specialization.hpp"
#include "kernels/batchnorm/tiling.hpp"

#include <cstdint>

namespace kernels::detail::batchnorm {

struct Args {
  LaunchConfig config;
  Params params;
  /// Whether another kernel of the same call comes next, and so may start early.
  bool followed = false;
};

/// Each specialization is instantiated in a file of its own, so that they compile in parallel.
template <Specialization specialization>
void launch(Pass pass, InputCache cache, DataType type, const Args& args, void* stream);

/// Marks every word of a partials buffer as not ready. It goes before a single-pass kernel.
void launch_clear(std::uint64_t* words, int64_t count, void* stream);
/// Merges the partials that a folding kernel has published without waiting.
void launch_merge(Pass pass, const Args& args, void* stream);

/// The statistics of several devices, as in SyncBatchNorm. `Params::totals` points to the first.
struct Parts {
  int64_t channels = 0;
  int64_t count = 0;
  int64_t stride = 0;
};
void launch_merge(const Parts& parts, const Params& params, void* stream);

}  // namespace kernels::detail::batchnorm
