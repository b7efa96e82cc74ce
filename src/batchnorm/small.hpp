// Plans the kernels for small tensors, which kernels/batchnorm/small.hpp describes.
#pragma once

#include <kernels/batchnorm.hpp>

#include "kernels/batchnorm/small.hpp"
#include "src/batchnorm/data_tensors.hpp"
#include "src/batchnorm/launch_config.hpp"

#include <optional>

namespace kernels::detail::batchnorm {

struct SmallLaunch {
  SmallConfig small;
  LaunchConfig config;
};

/// Fills in all but the pointers. There is no such launch unless all its blocks can be resident,
/// their partials fit in `workspace_limit` bytes, and the tensors have one axis of channels and at
/// most two of positions.
std::optional<SmallLaunch> small_launch(const Problem& problem, const DataTensors& tensors,
                                        BatchnormMode mode, std::size_t workspace_limit,
                                        std::optional<int> wait_limit);

}  // namespace kernels::detail::batchnorm
