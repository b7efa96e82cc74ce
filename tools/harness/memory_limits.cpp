#include "tools/harness/memory_limits.hpp"

#include "src/batchnorm/fields.hpp"
#include "tools/harness/timing.hpp"
#include "tools/harness/visit.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string>

namespace kernels::tools {
namespace {

namespace fs = std::filesystem;

constexpr double unlimited = std::numeric_limits<double>::infinity();

/// The number after `key` in a file of such pairs.
std::optional<double> figure_in(const fs::path& file, const std::string& key) {
  std::ifstream figures(file);
  for (std::string word; figures >> word;) {
    if (double figure = 0; word == key && figures >> figure) return figure;
  }
  return std::nullopt;
}

/// What differs between the two versions of control groups.
struct GroupFiles {
  const char* mount;
  const char* limit;
  /// In memory.stat. It leaves out the page cache, which gives way.
  const char* used;
};
constexpr GroupFiles version_1{"sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"};
constexpr GroupFiles version_2{"sys/fs/cgroup", "memory.max", "anon"};

/// The least that a group and those above it have left.
double available_in(const fs::path& root, const GroupFiles& files, fs::path group) {
  double available = unlimited;
  for (;; group = group.parent_path()) {
    const fs::path directory = root / files.mount / group;
    if (double limit = 0; std::ifstream(directory / files.limit) >> limit)
      available =
          std::min(available, limit - figure_in(directory / "memory.stat", files.used).value_or(0));
    if (group.empty()) return available;
  }
}

double count_of(const TensorDescriptor& tensor) {
  return static_cast<double>(tensor.size_bytes()) * 8 / bits_of(tensor.data_type());
}

double statistics_of(const Problem& problem) {
  return with_call(problem, [](const auto& call) {
    const auto& d = call.descriptor();
    if constexpr (requires { detail::statistic_dims(d.x, d.mode); }) {
      return count_of({DataType::f32, detail::statistic_dims(d.x, d.mode)});
    } else {
      return 0.0;
    }
  });
}

/// What the check keeps beside the tensors: two copies of each output, and for each of its elements
/// a float, or for a reduction two doubles. A batchnorm's also keeps sixteen doubles for each
/// statistic.
double bytes_to_check(const Problem& problem) {
  const double per_output = problem.operation().kind().ends_with("reduction") ? 16 : 4;
  double bytes = 0;
  for (const Operand& operand : problem.operands()) {
    if (!operand.written) continue;
    bytes += 2 * static_cast<double>(operand.tensor.size_bytes());
    bytes += per_output * count_of(operand.tensor);
  }
  return bytes + 128 * statistics_of(problem);
}

}  // namespace

double free_host_bytes(const fs::path& root) {
  double available = figure_in(root / "proc/meminfo", "MemAvailable:").value_or(unlimited) * 1024;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, group; std::getline(groups, id, ':') &&
                                           std::getline(groups, controllers, ':') &&
                                           std::getline(groups, group);) {
    if (!controllers.empty() && controllers.find("memory") == std::string::npos) continue;
    available = std::min(available, available_in(root, controllers.empty() ? version_2 : version_1,
                                                 fs::path(group).relative_path()));
  }
  return available;
}

void require_memory_for(const Problem& problem) {
  double tensors = 0;
  for (const Operand& operand : problem.operands())
    tensors += static_cast<double>(operand.tensor.size_bytes());
  const double resident = tensors + static_cast<double>(problem.workspace_bytes());
  // The copy that is timed beside the problem moves as many bytes again, after the check.
  const double on_device = resident + tensors;
  const double on_host =
      tensors + std::max(bytes_to_check(problem), tensors) + (emulated ? resident : 0);

  const auto require = [&](double needed, double available, const char* where) {
    if (needed <= available) return;
    throw Error(
        {StatusCode::invalid_value,
         fmt::format("the tensors take {:.1f} GB, and to check and time them takes {:.1f} GB "
                     "of the {}'s memory, which has {:.1f} GB free",
                     tensors / 1e9, needed / 1e9, where, available / 1e9)});
  };
  require(on_host, free_host_bytes(), "host");
  require(on_device, static_cast<double>(free_device_bytes()), "GPU");
}

}  // namespace kernels::tools
