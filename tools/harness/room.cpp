#include "tools/harness/room.hpp"

#include "tools/harness/timing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>

namespace kernels::tools {
namespace {

/// Linux grants an allocation beyond this, and then ends the process that fills it.
double host_bytes() {
  double room = std::numeric_limits<double>::infinity();
  std::ifstream figures("/proc/meminfo");
  for (std::string word; figures >> word;) {
    if (double kib = 0; word == "MemAvailable:" && figures >> kib) room = kib * 1024;
  }
  // A container's limit, in the two versions of control groups.
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (double limit = 0; std::ifstream(path) >> limit) room = std::min(room, limit);
  }
  return room;
}

double device_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  check_runtime(hipMemGetInfo(&free, &total), "asking for free memory");
  return static_cast<double>(free);
}

}  // namespace

void require_memory_for(const Problem& problem) {
  // For each element of an output the check keeps a float, or for a reduction two doubles.
  const bool reduces = problem.operation().kind().ends_with("reduction");
  double tensors = 0;
  double check = 0;
  for (const Operand& operand : problem.operands()) {
    const auto bytes = static_cast<double>(operand.tensor.size_bytes());
    tensors += bytes;
    if (operand.written)
      check += bytes * 8 / bits_of(operand.tensor.data_type()) * (reduces ? 16 : 4);
  }
  // The copy that is timed beside the problem moves as many bytes again.
  const double on_device = 2 * tensors + static_cast<double>(problem.workspace_bytes());
  const double on_host = tensors + std::max(check, tensors) + (emulated ? on_device : 0);

  const auto require = [&](double needed, double room, const char* where) {
    if (needed <= room) return;
    throw Error(
        {StatusCode::invalid_value,
         fmt::format("the tensors take {:.1f} GB, and to check and time them takes {:.1f} GB "
                     "of the {}'s memory, which has {:.1f} GB free",
                     tensors / 1e9, needed / 1e9, where, room / 1e9)});
  };
  require(on_host, host_bytes(), "host");
  require(on_device, device_bytes(), "GPU");
}

}  // namespace kernels::tools
