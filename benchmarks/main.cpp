// Checks each workload against the reference, and times it beside a plain copy and the peers.
#include "benchmarks/trials.hpp"
#include "benchmarks/workloads.hpp"
#include "tools/harness/check.hpp"
#include "tools/harness/memory_limits.hpp"
#include "tools/harness/random.hpp"
#include "tools/peers/peer.hpp"

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>

namespace kernels::benchmarks {
namespace {

using tools::Peer;
using tools::Problem;

/// What the run as a whole reports.
struct Findings {
  std::map<std::string, std::vector<double>> sweep_ratios;
  int failures = 0;
};

/// A workload and its peers come one after another, and share their data.
const tools::Tensors& inputs_for(const Workload& workload, const Problem& problem) {
  static std::string name;
  static tools::Tensors inputs;
  if (name != workload.name) {
    name.clear();
    inputs.clear();
    inputs = tools::random_inputs(problem);
    name = workload.name;
  }
  return inputs;
}

/// Returns the copy ratio. Without a peer it times the library, which must be right.
double measure(benchmark::State& state, const Workload& workload, const Peer* peer) {
  const Problem problem = workload.plan();
  tools::require_memory_for(problem);
  const tools::Tensors& inputs = inputs_for(workload, problem);
  const tools::DeviceTensors tensors(problem, inputs, workload.placement);
  const tools::Enqueue enqueue =
      peer != nullptr ? peer->prepare(problem, tensors) : &tools::DeviceTensors::execute;
  enqueue(tensors, nullptr);
  const tools::Verdict verdict = check(problem, inputs, tensors.outputs());
  if (peer == nullptr && !verdict.ok()) throw std::logic_error("wrong result: " + verdict.mismatch);

  const double seconds = seconds_for(problem, tensors, enqueue);
  const double copy_seconds = tools::seconds_to_copy(problem.least_bytes());
  for ([[maybe_unused]] const auto iteration : state) state.SetIterationTime(seconds);
  state.SetBytesProcessed(static_cast<std::int64_t>(problem.least_bytes()));
  state.counters["copy_ratio"] = seconds / copy_seconds;
  state.counters["copy_us"] = copy_seconds * 1e6;
  state.counters["plan_us"] = peer != nullptr ? 0 : tools::seconds_to_plan(problem) * 1e6;
  state.counters["workspace"] =
      peer != nullptr ? 0 : static_cast<double>(problem.workspace_bytes());
  if (!verdict.ok()) state.SetLabel("outside our error bounds");
  return seconds / copy_seconds;
}

void add(const Workload& workload, const Peer* peer, bool in_sweep, Findings& findings) {
  const auto run = [=, &findings](benchmark::State& state) {
    try {
      const double ratio = measure(state, workload, peer);
      if (peer == nullptr) state.SetLabel(workload.shape);
      if (!in_sweep) return;
      findings.sweep_ratios[workload.name.substr(0, workload.name.find('/'))].push_back(ratio);
      std::string label = workload.plan().statement();
      for (const auto& [tensor, shift] : workload.placement.shifts)
        label += fmt::format(", {} misaligned by {}", tensor, shift);
      state.SetLabel(label);
    } catch (const Error& error) {
      state.SkipWithError(error.what());
      if (error.status().code() != StatusCode::not_supported) ++findings.failures;
    } catch (const std::exception& error) {
      state.SkipWithError(error.what());
      ++findings.failures;
    }
  };
  const std::string name = peer != nullptr ? workload.name + "/" + peer->name : workload.name;
  // The one iteration is the median of many replays.
  benchmark::RegisterBenchmark(name.c_str(), run)
      ->UseManualTime()
      ->Iterations(1)
      ->Unit(benchmark::kMicrosecond);
}

bool covers(const Peer& peer, const Workload& workload) {
  try {
    return peer.covers(workload.plan());
  } catch (const Error&) {
    return false;  // The workload's own row says why.
  }
}

void summarize_sweep(const std::string& name, std::vector<double> ratios) {
  std::sort(ratios.begin(), ratios.end());
  const auto percentile = [&](std::size_t share) {
    return ratios[(ratios.size() * share + 99) / 100 - 1];
  };
  fmt::print(stderr,
             "{}: copy ratios of {} problems: median {:.2f}, 95th percentile {:.2f}, "
             "worst {:.2f}\n",
             name, ratios.size(), percentile(50), percentile(95), percentile(100));
}

int run_all() {
  benchmark::AddCustomContext("device", tools::device_name());
  if (tools::emulated) benchmark::AddCustomContext("warning", tools::emulated_warning);

  for (const char* variable :
       {"KERNELS_BATCHNORM_TUNING", "KERNELS_QUANTIZE_TUNING", "KERNELS_REDUCE_TUNING"}) {
    if (const char* value = std::getenv(variable)) benchmark::AddCustomContext(variable, value);
  }

  Findings findings;
  for (const Workload& workload : named_workloads()) {
    add(workload, nullptr, false, findings);
    for (const Workload& trial : trials_of(workload)) add(trial, nullptr, false, findings);
    for (const Peer& peer : tools::peers()) {
      if (covers(peer, workload)) add(workload, &peer, false, findings);
    }
  }
  for (const Workload& workload : model_widths()) add(workload, nullptr, false, findings);
  for (const auto& sweep :
       {reduction_sweep(), training_sweep(), backward_sweep(), quantization_sweep()}) {
    for (const Workload& workload : sweep) add(workload, nullptr, true, findings);
  }

  const std::size_t matched = benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  for (const auto& [name, ratios] : findings.sweep_ratios) summarize_sweep(name, ratios);
  if (matched == 0) return 2;
  return findings.failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace kernels::benchmarks

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  return kernels::benchmarks::run_all();
} catch (const std::exception& error) {
  std::fprintf(stderr, "kernels-benchmarks: %s\n", error.what());
  return 3;
}
