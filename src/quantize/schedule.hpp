// Picks a quantization's kernels and grids. It is a pure function of the problem and the device's
// facts.
#pragma once

#include "kernels/platform/runtime.hpp"
#include "kernels/quantize/launch.hpp"
#include "src/core/workspace.hpp"

#include <variant>
#include <vector>

namespace kernels::detail::quantize {

struct Pass {
  /// Without pointers. The alignment flags hold for aligned ones.
  std::variant<TensorScaleArgs, RowArgs, TileArgs, ScaleArgs, ElementArgs> args;
  /// The first set of codes and scales that it works on: 0 for y's, 1 for column_y's.
  int output = 0;
};

struct Schedule {
  std::vector<Pass> passes;
  WorkspaceLayout workspace;
};

// The descriptors are complete.
Schedule schedule(const QuantizeDescriptor& descriptor, const platform::DeviceFacts& device);
Schedule schedule(const DequantizeDescriptor& descriptor, const platform::DeviceFacts& device);

}  // namespace kernels::detail::quantize
