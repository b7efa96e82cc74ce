// The plan for a reduction's call.
#pragma once

#include "src/miopen/reduce/translate.hpp"

#include <cstddef>
#include <memory>

namespace kernels::miopen {

struct Planned {
  Translation translation;
  ReductionPlan plan;
};

/// The fastest plan for the current device within that much workspace.
std::shared_ptr<const Planned> planned(const Request& request, std::size_t workspace_bytes);

}  // namespace kernels::miopen
