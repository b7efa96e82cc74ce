#pragma once

#include "tools/harness/comparator.hpp"
#include "tools/harness/problem.hpp"

namespace kernels::tools {

/// Holds a problem's outputs to the reference, within the documented error bounds.
Verdict check(const Problem& problem, const Tensors& inputs, const Tensors& outputs);

}  // namespace kernels::tools
