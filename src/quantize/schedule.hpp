// Picks a quantization's kernels and grids. It is a pure function of the problem and the device's
// facts.
#pragma once

#include "kernels/platform/runtime.hpp"
#include "kernels/quantize/launch.hpp"
#include "src/core/workspace.hpp"

#include <variant>
#include <vector>

namespace kernels::detail::quantize {

/// Without pointers. The alignment flags hold for aligned ones.
using PassArgs = std::variant<FillArgs, TensorScaleArgs, RowArgs, LongRowArgs, TileArgs, ScaleArgs,
                              Fp8MseScaleArgs, Nvfp4MseScaleArgs, ElementArgs>;

/// What a pass works on. A pass with two sets of codes and scales names the first.
enum class Output : std::uint8_t { y, column_y, tensor_scale };

struct Pass {
  PassArgs args;
  Output output = Output::y;
};

struct Schedule {
  std::vector<Pass> passes;
  WorkspaceLayout workspace;
  WorkspaceLayout::Region moments;
};

// The descriptors are complete.
Schedule schedule(const QuantizeDescriptor& descriptor, const platform::DeviceFacts& device);
Schedule schedule(const DequantizeDescriptor& descriptor, const platform::DeviceFacts& device);

}  // namespace kernels::detail::quantize
