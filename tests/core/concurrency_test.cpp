// A plan gives the same bits from any thread, on any stream, in a graph and on every repeat.
// Each test has a form that is small enough for the CPU, and one that fills a GPU.
#include "tests/support/batchnorm.hpp"
#include "tests/support/early_reader.hpp"
#include "tools/harness/graph.hpp"

#include <deque>
#include <latch>
#include <thread>

namespace kernels::tests {
namespace {

using tools::DeviceTensors;

constexpr int64_t small = 1;
constexpr int64_t large = 64;

/// Each family of kernels, with and without partial results.
std::vector<Problem> families(int64_t n) {
  const auto reduction = [](ReduceMode mode, const TensorDescriptor& x, int axis) {
    ReductionDescriptor d{.mode = mode, .x = x, .axes = {axis}};
    if (mode == ReduceMode::max) d.indices.emplace();
    return d;
  };
  const TensorDescriptor feature_map(f16, {2 * n, 24, 27, 28}, Layout::channels_last);
  const TensorDescriptor planes(bf16, {2 * n, 3, 65, 65});
  const TensorDescriptor matrix(bf16, {64 * n, 384});
  const QuantizeDescriptor columns =
      *infer(QuantizeDescriptor{.format = BlockFormat::mxfp8, .x = matrix, .block = {.axis = 0}});
  return {
      reduction(ReduceMode::add, {f32, {40'000 * n}}, 0),
      reduction(ReduceMode::max, {bf16, {128 * n, 256}}, 0),
      reduction(ReduceMode::norm2, {f16, {6000 * n, 5}}, 0),
      reduction(ReduceMode::avg, {f16, {600 * n, 49}}, 1),
      reduction(ReduceMode::mul, {f32, {n, 301, 101}}, 1),
      SeqReductionDescriptor{.mode = ReduceMode::avg, .x = {f16, {4 * n, 100, 64}}},
      inference_of(feature_map),
      training_of(feature_map),
      backward_of(planes),
      Problem(training_of(planes), {}, {.blocks_may_wait = true}),
      Problem(backward_of(feature_map), {}, {.blocks_may_wait = false}),
      QuantizeDescriptor{
          .format = BlockFormat::nvfp4, .x = matrix, .computed_tensor_scale = TensorDescriptor()},
      QuantizeDescriptor{.format = BlockFormat::mxfp6_e2m3, .x = matrix, .block = {.size = 24}},
      columns,
      reverse_of(columns)};
}

void share_plans_among_threads(int64_t size, int rounds) {
  constexpr int threads = 16;
  for (const Problem& problem : families(size)) {
    // Each has data of its own, so that one's partial results cannot pass for another's.
    std::vector<Tensors> expected;
    std::deque<DeviceTensors> tensors;
    for (int t = 0; t < threads; ++t) {
      const Tensors inputs = tools::random_inputs(problem, t);
      expected.push_back(run_checked(problem, inputs));
      tensors.emplace_back(problem, inputs);
    }

    const tools::OwnStream streams[threads];
    std::latch start(threads);
    std::vector<std::jthread> workers;
    workers.reserve(threads);
    for (int t = 0; t < threads; ++t) {
      workers.emplace_back([&, t] {
        start.arrive_and_wait();
        for (int round = 0; round < rounds; ++round)
          EXPECT_NO_THROW(tensors[t].execute(streams[t].get()));
      });
    }
    workers.clear();
    for (int t = 0; t < threads; ++t)
      EXPECT_TRUE(same_bits(tensors[t].outputs(), expected[t])) << problem.schedule();
  }
}

/// A runtime loads a kernel when it is first launched, and a capture must survive that.
void capture_in_new_processes(int64_t size) {
  const auto is_right_in_a_graph = [](const Problem& problem) {
    const Tensors inputs = tools::random_inputs(problem);
    const DeviceTensors tensors(problem, inputs);
    tools::Graph([&](hipStream_t stream) { tensors.execute(stream); }).replay();
    return check(problem, inputs, tensors.outputs()).ok();
  };
  // This style starts the program afresh.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  for (const Problem& problem : families(size)) {
    EXPECT_EXIT(std::_Exit(is_right_in_a_graph(problem) ? 0 : 1), testing::ExitedWithCode(0), "")
        << problem.schedule();
  }
}

void repeat(int64_t size, int times) {
  for (const Problem& problem : families(size)) {
    const Tensors inputs = tools::random_inputs(problem);
    const Tensors expected = run_checked(problem, inputs);
    const DeviceTensors tensors(problem, inputs);
    for (int done = 0; done < times; ++done) {
      tensors.execute();
      ASSERT_TRUE(same_bits(tensors.outputs(), expected))
          << "after " << done << ": " << problem.schedule();
    }
  }
}

TEST(Concurrency, SixteenThreadsShareEachPlan) { share_plans_among_threads(small, 1); }
TEST(Concurrency, TheFirstCallIsCaptured) { capture_in_new_processes(small); }
TEST(Concurrency, RepeatsHaveTheSameBits) { repeat(small, 3); }

TEST_F(Gpu, SixteenThreadsShareEachPlan) { share_plans_among_threads(large, 100); }
TEST_F(Gpu, TheFirstCallIsCaptured) { capture_in_new_processes(large); }
TEST_F(Gpu, AThousandRepeatsHaveTheSameBits) { repeat(large, 1000); }

// On `host`, the executor holds every test to the rule behind this.
TEST_F(Gpu, AKernelThatReadsBeforeItWaitsSeesWholeOutputs) {
  for (const Problem& problem : families(large)) {
    const Tensors inputs = tools::random_inputs(problem);
    for (const auto& output : run_checked(problem, inputs)) {
      const std::string& name = output.first;
      const DeviceTensors tensors(problem, inputs);
      const tools::DeviceBuffer seen(output.second.bytes.size());
      tools::Graph([&](hipStream_t stream) {
        tensors.execute(stream);
        enqueue_early_copy(seen.data(), tensors.pointers().at(name), seen.size(), stream);
      }).replay();
      EXPECT_TRUE(seen.download() == output.second.bytes) << name << " of " << problem.schedule();
    }
  }
}

}  // namespace
}  // namespace kernels::tests
