#pragma once

#include "tools/harness/problem.hpp"

#include <filesystem>

namespace kernels::tools {

/// Linux grants an allocation beyond this, and then ends the process that fills it. Containers and
/// job schedulers set limits of their own. `root` holds proc and sys.
double free_host_bytes(const std::filesystem::path& root = "/");

/// Refuses a problem that there is too little memory to run and check, before anything is allocated
/// for it.
void require_memory_for(const Problem& problem);

}  // namespace kernels::tools
