// Picks a quantization's kernel and grid. It is a pure function of the problem.
#pragma once

#include "kernels/quantize/launch.hpp"
#include "src/core/workspace.hpp"
#include "src/quantize/fields.hpp"

namespace kernels::detail::quantize {

struct Schedule {
  Variant variant;
  /// Its alignment flags hold for aligned pointers.
  BlockRows shape;
  ScaleRounding rounding = ScaleRounding::rceil;
  WorkspaceLayout workspace;
};

/// The descriptor is complete.
Schedule schedule(const BlockScaled& problem);

}  // namespace kernels::detail::quantize
