// What miopenReduceTensor costs the host beyond a ready plan, in time and in memory.
#include <malloc.h>

#include "tools/harness/miopen.hpp"
#include "tools/harness/timing.hpp"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

namespace kernels::benchmarks {
namespace {

using tools::check_miopen;
using tools::check_runtime;
using tools::MiopenCall;

tools::Problem pooling() {
  return ReductionDescriptor{
      .mode = ReduceMode::avg, .x = {DataType::f16, {8, 256, 7, 7}}, .axes = {2, 3}};
}

/// The host's seconds per call. The emulated device would run the kernel within the call, so there
/// the calls are captured instead.
double seconds_per_call(hipStream_t own, const std::function<void(hipStream_t)>& call) {
  constexpr int calls = 100;
  double seconds = 0;
  const auto time = [&](hipStream_t stream) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < calls; ++i) call(stream);
    seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  if (tools::emulated) {
    const tools::Graph captured(time);
  } else {
    time(own);
    check_runtime(hipStreamSynchronize(own), "running the kernels");
  }
  return seconds / calls;
}

/// Each thread has its own handle, stream and tensors.
void miopen_call(benchmark::State& state) {
  const tools::Problem problem = pooling();
  const ReductionPlan& plan = problem.as<ReductionDescriptor>()->plan;
  const tools::DeviceTensors tensors(problem, {});
  const Workspace workspace = tensors.workspace();
  const ReductionArguments arguments{.x = tensors.pointers().at("x"),
                                     .y = tensors.pointers().at("y")};
  const tools::MiopenHandle handle;
  const tools::OwnStream own;
  const MiopenCall kept(problem);
  const auto reduce = [&](const MiopenCall& call, hipStream_t stream) {
    check_miopen(miopenSetStream(handle.get(), stream));
    check_miopen(call.run(handle.get(), tensors.pointers(), workspace));
  };

  // The three take turns, so that a change in the machine's speed meets all alike.
  std::vector<double> ready;
  std::vector<double> with_kept;
  std::vector<double> with_fresh;
  for (int turn = 0; turn < 501; ++turn) {
    ready.push_back(seconds_per_call(own.get(), [&](hipStream_t stream) {
      plan.execute(arguments, workspace, stream).throw_if_error();
    }));
    with_kept.push_back(
        seconds_per_call(own.get(), [&](hipStream_t stream) { reduce(kept, stream); }));
    with_fresh.push_back(seconds_per_call(
        own.get(), [&](hipStream_t stream) { reduce(MiopenCall(problem), stream); }));
  }
  const double base = tools::median(ready);
  for ([[maybe_unused]] const auto iteration : state) state.SetIterationTime(base);
  const auto extra = [&](const std::vector<double>& seconds) {
    return benchmark::Counter((tools::median(seconds) - base) * 1e6,
                              benchmark::Counter::kAvgThreads);
  };
  state.counters["extra_us"] = extra(with_kept);
  state.counters["extra_fresh_us"] = extra(with_fresh);
}

constexpr int shape_count = 1'000'000;

/// Plans a new shape in each iteration. It reports the heap's peak over the first thousand shapes,
/// and over the last.
void miopen_million_shapes(benchmark::State& state) {
  constexpr int side = 1000;
  const tools::MiopenHandle handle;
  const MiopenCall call(pooling());
  const auto heap_kib = [] { return static_cast<double>(mallinfo2().uordblks) / 1024; };
  const double before = heap_kib();
  double first = 0;
  double last = 0;
  int shape = 0;
  for ([[maybe_unused]] const auto iteration : state) {
    std::size_t bytes = 0;
    check_miopen(miopenSet4dTensorDescriptor(call.a(), miopenHalf, 8, 256, 1 + shape / side,
                                             1 + shape % side));
    check_miopen(miopenGetReductionWorkspaceSize(handle.get(), call.reduction(), call.a(), call.c(),
                                                 &bytes));
    if (shape < side) first = std::max(first, heap_kib() - before);
    if (shape >= shape_count - side) last = std::max(last, heap_kib() - before);
    ++shape;
  }
  state.counters["first_heap_kib"] = first;
  state.counters["last_heap_kib"] = last;
}

BENCHMARK(miopen_call)
    ->UseManualTime()
    ->Iterations(1)
    ->Unit(benchmark::kMicrosecond)
    ->Threads(1)
    ->Threads(2);
BENCHMARK(miopen_million_shapes)->Iterations(shape_count)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace kernels::benchmarks
