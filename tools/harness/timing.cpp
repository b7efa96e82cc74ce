#include "tools/harness/timing.hpp"

#include "kernels/common/indexer.hpp"
#include "tools/harness/copy.hpp"
#include "tools/harness/graph.hpp"
#include "tools/harness/visit.hpp"

#include <algorithm>
#include <chrono>
#include <vector>

namespace kernels::tools {
namespace {

std::size_t last_level_cache_bytes() {
  return static_cast<std::size_t>(platform::facts_of(platform::current_device()).cache_bytes);
}

std::size_t sets_for(std::size_t input_bytes, std::size_t set_bytes) {
  if (emulated) return 1;
  // A few sets hide the cost of launching the graph. Past the most, launches are all there is to
  // time.
  constexpr std::size_t fewest = 4;
  constexpr std::size_t most = 512;
  const std::size_t wanted = detail::ceil_div(4 * last_level_cache_bytes(), input_bytes + 1);
  return std::min(std::clamp(wanted, fewest, most), 1 + free_device_bytes() / 2 / (set_bytes + 1));
}

double median_seconds(const Graph& graph, std::size_t sets) {
  if (emulated) return graph.replay();
  constexpr std::size_t fewest = 3;
  constexpr std::size_t most = 31;
  constexpr double budget_seconds = 0.1;
  double spent = graph.replay();  // Warms up.
  std::vector<double> times;
  while (times.size() < fewest || (times.size() < most && spent < budget_seconds)) {
    spent += times.emplace_back(graph.replay());
  }
  return median(times) / static_cast<double>(sets);
}

}  // namespace

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

double seconds_for(const Problem& problem, const DeviceTensors& tensors, const Enqueue& enqueue) {
  std::size_t written = 0;
  std::size_t allocated = problem.workspace_bytes();
  for (const Operand& operand : problem.operands()) {
    allocated += operand.tensor.size_bytes();
    if (operand.written) written += operand.tensor.size_bytes();
  }
  const std::size_t moved = problem.least_bytes();
  const std::size_t sets = sets_for(moved - std::min(written, moved), allocated);

  std::vector<DeviceTensors> clones;
  while (clones.size() + 1 < sets) clones.push_back(tensors.clone());
  const Graph graph([&](hipStream_t stream) {
    enqueue(tensors, stream);
    for (const DeviceTensors& clone : clones) enqueue(clone, stream);
  });
  return median_seconds(graph, sets);
}

double seconds_to_plan(const Problem& problem) {
  constexpr int repeats = 1000;
  const auto start = std::chrono::steady_clock::now();
  with_call(problem, [](const auto& call) {
    for (int i = 0; i < repeats; ++i) make_plan(call.descriptor()).status().throw_if_error();
  });
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / repeats;
}

double seconds_to_copy(std::size_t bytes) {
  const std::size_t half = std::max(bytes / 2 / copy_unit, std::size_t{1}) * copy_unit;
  const std::size_t sets = sets_for(half, 2 * half);
  // Aligned as separate allocations would be.
  const std::size_t pitch = detail::ceil_div(half, 512) * 512;
  const DeviceBuffer from(sets * pitch);
  const DeviceBuffer to(sets * pitch);
  enqueue_noise(from.data(), from.size(), nullptr);
  const Graph graph([&](hipStream_t stream) {
    for (std::size_t at = 0; at < from.size(); at += pitch)
      enqueue_copy(to.data() + at, from.data() + at, half, stream);
  });
  return median_seconds(graph, sets);
}

}  // namespace kernels::tools
