#pragma once

#include "tools/harness/problem.hpp"

namespace kernels::tools {

/// Refuses a problem that there is no room to run and check, before anything is allocated for it.
void require_memory_for(const Problem& problem);

}  // namespace kernels::tools
