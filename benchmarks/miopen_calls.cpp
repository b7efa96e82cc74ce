// What a call through MIOpen's API costs the host beyond a ready plan, in time and in memory.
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
using tools::MiopenBatchnorm;
using tools::MiopenReduction;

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

/// On a GPU its blocks share their channels, so the call needs its handle's scratch memory. The
/// emulated device's many captures would use that up.
tools::Problem training() {
  const Dims dims = tools::emulated ? Dims{2, 64, 2, 2} : Dims{8, 64, 28, 28};
  const TensorDescriptor parameter(DataType::f32);
  return BatchnormTrainingDescriptor{.x = {DataType::f16, dims, Layout::channels_last},
                                     .scale = parameter,
                                     .bias = parameter,
                                     .saved_mean = parameter,
                                     .saved_inv_std = parameter,
                                     .running_mean = parameter,
                                     .running_variance = parameter};
}

/// Times `execute(stream)` against `run(descriptors, handle)`. Each thread has its own handle,
/// stream and tensors.
template <class Descriptors, class Execute, class Run>
void compare(benchmark::State& state, const tools::Problem& problem, const Execute& execute,
             const Run& run) {
  const tools::MiopenHandle handle;
  const tools::OwnStream own;
  const Descriptors kept(problem);
  const auto call = [&](const Descriptors& descriptors, hipStream_t stream) {
    check_miopen(miopenSetStream(handle.get(), stream));
    check_miopen(run(descriptors, handle.get()));
  };

  // The three take turns, so that a change in the machine's speed meets all alike.
  std::vector<double> ready;
  std::vector<double> with_kept;
  std::vector<double> with_fresh;
  for (int turn = 0; turn < 501; ++turn) {
    ready.push_back(seconds_per_call(own.get(), execute));
    with_kept.push_back(
        seconds_per_call(own.get(), [&](hipStream_t stream) { call(kept, stream); }));
    with_fresh.push_back(seconds_per_call(
        own.get(), [&](hipStream_t stream) { call(Descriptors(problem), stream); }));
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

void miopen_call(benchmark::State& state) {
  const tools::Problem problem = pooling();
  const ReductionPlan& plan = problem.as<ReductionDescriptor>()->plan;
  const tools::DeviceTensors tensors(problem, {});
  const tools::Pointers& at = tensors.pointers();
  const Workspace workspace = tensors.workspace();
  const ReductionArguments arguments{.x = at.at("x"), .y = at.at("y")};
  compare<MiopenReduction>(
      state, problem,
      [&](hipStream_t stream) { plan.execute(arguments, workspace, stream).throw_if_error(); },
      [&](const MiopenReduction& call, miopenHandle_t handle) {
        return call.run(handle, at, workspace);
      });
}

void miopen_batchnorm_call(benchmark::State& state) {
  const tools::Problem problem = training();
  const BatchnormTrainingPlan& plan = problem.as<BatchnormTrainingDescriptor>()->plan;
  const tools::DeviceTensors tensors(problem, {});
  const tools::Pointers& at = tensors.pointers();
  const Workspace workspace = tensors.workspace();
  const BatchnormTrainingArguments arguments{.x = at.at("x"),
                                             .y = at.at("y"),
                                             .scale = at.at("scale"),
                                             .bias = at.at("bias"),
                                             .saved_mean = at.at("saved_mean"),
                                             .saved_inv_std = at.at("saved_inv_std"),
                                             .running_mean = at.at("running_mean"),
                                             .running_variance = at.at("running_variance")};
  compare<MiopenBatchnorm>(
      state, problem,
      [&](hipStream_t stream) { plan.execute(arguments, workspace, stream).throw_if_error(); },
      [&](const MiopenBatchnorm& call, miopenHandle_t handle) { return call.run(handle, at); });
}

void on_one_and_two_threads(benchmark::internal::Benchmark* benchmark) {
  benchmark->UseManualTime()->Iterations(1)->Unit(benchmark::kMicrosecond)->Threads(1)->Threads(2);
}

constexpr int shape_count = 1'000'000;

/// Plans a new shape in each iteration. It reports the heap's peak over the first thousand shapes,
/// and over the last.
void miopen_million_shapes(benchmark::State& state) {
  constexpr int side = 1000;
  const tools::MiopenHandle handle;
  const MiopenReduction call(pooling());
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

BENCHMARK(miopen_call)->Apply(on_one_and_two_threads);
BENCHMARK(miopen_batchnorm_call)->Apply(on_one_and_two_threads);
BENCHMARK(miopen_million_shapes)->Iterations(shape_count)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace kernels::benchmarks
