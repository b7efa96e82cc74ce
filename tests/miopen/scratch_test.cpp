// The memory that a handle owns for its batchnorms. These tests also run beside the real MIOpen.
#include "src/miopen/batchnorm/scratch.hpp"
#include "tests/support/miopen.hpp"

#include <thread>

namespace kernels::tests {
namespace {

using miopen::Scratch;
using MiopenScratchGpu = Gpu;

/// A layer whose blocks share their channels, on tensors of its own.
class SplitLayer {
 public:
  explicit SplitLayer(std::uint64_t seed = 1) : inputs_(tools::random_inputs(problem_, seed)) {
    EXPECT_GT(problem_.workspace_bytes(), 0U);
  }

  void enqueue(miopenHandle_t handle, hipStream_t stream) const {
    tools::check_miopen(miopenSetStream(handle, stream));
    tools::check_miopen(call_.run(handle, tensors_.pointers()));
  }

  std::string mismatch() const { return check(problem_, inputs_, tensors_.outputs()).mismatch; }

 private:
  Problem problem_{training_of(
      {f16, {tools::emulated ? 8 : 256, 16, 28, 28}, Layout::channels_last}, Activation{})};
  Tensors inputs_;
  DeviceTensors tensors_{problem_, inputs_};
  MiopenBatchnorm call_{problem_};
};

/// On a GPU, other processes change the free memory too.
class MiopenScratchCounts : public testing::Test {
 protected:
  void SetUp() override {
    if (std::string_view(KERNELS_PLATFORM_NAME) != "host")
      GTEST_SKIP() << "This test needs the host platform.";
  }

  std::size_t workspaces() const {
    return (free_before_ - tools::free_device_bytes()) / Scratch::workspace_bytes;
  }

  const SplitLayer layer;

 private:
  std::size_t free_before_ = tools::free_device_bytes();
};

TEST_F(MiopenScratchCounts, OneForEachStreamUntilTheHandleGoes) {
  {
    const MiopenHandle handle;
    const tools::OwnStream own;
    EXPECT_EQ(workspaces(), Scratch::spare_count);
    for (hipStream_t stream : {own.get(), hipStream_t{}, own.get(), hipStreamPerThread})
      layer.enqueue(handle.get(), stream);
    EXPECT_EQ(workspaces(), Scratch::spare_count + 3);
    std::jthread([&] { layer.enqueue(handle.get(), hipStreamPerThread); }).join();
    EXPECT_EQ(workspaces(), Scratch::spare_count + 4);
  }
  EXPECT_EQ(workspaces(), 0U);
}

TEST_F(MiopenScratchCounts, CapturesDrawOnTheSparesAndAllocateNothing) {
  const MiopenHandle handle;
  const auto twice = [&](hipStream_t stream) {
    layer.enqueue(handle.get(), stream);
    layer.enqueue(handle.get(), stream);
  };
  const auto capture = [&] { return stderr_of([&] { tools::Graph(twice).replay(); }); };
  for (std::size_t i = 0; i < Scratch::spare_count; ++i) EXPECT_EQ(capture(), "");

  const SplitLayer without_workspace(2);
  const std::string warnings = stderr_of([&] {
    tools::Graph([&](hipStream_t stream) {
      without_workspace.enqueue(handle.get(), stream);
    }).replay();
  });
  EXPECT_EQ(count_of("no workspace left", warnings + capture()), 1);
  EXPECT_EQ(without_workspace.mismatch(), "");
  EXPECT_EQ(workspaces(), Scratch::spare_count);

  // Even a call that needs no workspace replaces them.
  const Problem inference(inference_of({f32, {2, 3, 4}}, Activation{}));
  EXPECT_EQ(miopenSetStream(handle.get(), nullptr), success);
  EXPECT_EQ(call_miopen(handle.get(), inference, DeviceTensors(inference, {})), success);
  EXPECT_EQ(workspaces(), 2 * Scratch::spare_count);
}

TEST_F(MiopenScratchCounts, AHandleThatIsCreatedOnACapturedStreamStartsWithNone) {
  const tools::Graph graph([&](hipStream_t stream) {
    tools::Owned<miopenHandle_t, miopenDestroy> handle;
    EXPECT_EQ(miopenCreateWithStream(handle.address(), stream), success);
    EXPECT_EQ(workspaces(), 0U);
  });
}

TEST_F(MiopenScratchCounts, EndlessCapturesTakeNoMoreThanTheLimit) {
  const MiopenHandle handle;
  const std::string warnings = stderr_of([&] {
    for (std::size_t i = 0; i < Scratch::max_count; i += 7) {
      for (int graph = 0; graph < 8; ++graph)
        tools::Graph([&](hipStream_t stream) { layer.enqueue(handle.get(), stream); });
      layer.enqueue(handle.get(), nullptr);
    }
  });
  EXPECT_EQ(count_of("no workspace left", warnings), 1);
  EXPECT_EQ(workspaces(), Scratch::max_count);
}

TEST(MiopenScratch, TheFirstCallOfAProcessIsCaptured) {
  const auto is_right_in_a_graph = [] {
    const SplitLayer layer;
    const MiopenHandle handle;
    const tools::Graph graph([&](hipStream_t stream) { layer.enqueue(handle.get(), stream); });
    const bool waited = !layer.mismatch().empty();
    graph.replay();
    return waited && layer.mismatch().empty();
  };
  // This style starts the program afresh. It prints no warning, so it had a workspace.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(std::_Exit(is_right_in_a_graph() ? 0 : 1), testing::ExitedWithCode(0), "^$");
}

TEST(MiopenScratch, OtherHandlesAndStreamsLeaveACaptureWhole) {
  const SplitLayer captured(1);
  const SplitLayer beside(2);
  const MiopenHandle handle;
  hipStream_t unordered = nullptr;
  ASSERT_EQ(hipStreamCreateWithFlags(&unordered, hipStreamNonBlocking), hipSuccess);
  const tools::Graph graph([&](hipStream_t stream) {
    captured.enqueue(handle.get(), stream);
    const MiopenHandle brief;
    EXPECT_EQ(stderr_of([&] { beside.enqueue(brief.get(), unordered); }), "");
  });
  graph.replay();
  EXPECT_EQ(captured.mismatch(), "");
  EXPECT_EQ(beside.mismatch(), "");
  EXPECT_EQ(hipStreamDestroy(unordered), hipSuccess);
}

TEST(MiopenScratch, ThreadsWithTheirOwnHandlesOrWithOne) {
  const MiopenHandle shared;
  const auto work = [&](std::uint64_t seed) {
    const Problem problem(training_of({f16, {8, 16, 28, 28}, Layout::channels_last}, Activation{}));
    const Tensors inputs = tools::random_inputs(problem, seed);
    const MiopenHandle own;
    for (int turn = 0; turn < 10; ++turn) {
      const DeviceTensors tensors(problem, inputs);
      EXPECT_EQ(call_miopen((turn % 5 == 0 ? own : shared).get(), problem, tensors), success);
      EXPECT_EQ(check(problem, inputs, tensors.outputs()).mismatch, "");
    }
  };
  const std::jthread first(work, 1);
  const std::jthread second(work, 2);
}

TEST_F(MiopenScratchGpu, GraphsOfOneStreamRunBesideItAndEachOther) {
  const MiopenHandle handle;
  const tools::OwnStream streams[3];
  const SplitLayer layers[3] = {SplitLayer(1), SplitLayer(2), SplitLayer(3)};
  tools::Owned<hipGraph_t, hipGraphDestroy> graphs[2];
  tools::Owned<hipGraphExec_t, hipGraphExecDestroy> instances[2];
  hipStream_t recorded = streams[2].get();
  for (int i = 0; i < 2; ++i) {
    ASSERT_EQ(hipStreamBeginCapture(recorded, hipStreamCaptureModeGlobal), hipSuccess);
    for (int repeat = 0; repeat < 20; ++repeat) layers[i].enqueue(handle.get(), recorded);
    ASSERT_EQ(hipStreamEndCapture(recorded, graphs[i].address()), hipSuccess);
    ASSERT_EQ(hipGraphInstantiate(instances[i].address(), graphs[i].get(), nullptr, nullptr, 0),
              hipSuccess);
  }
  for (int round = 0; round < 5; ++round) {
    for (int i = 0; i < 2; ++i)
      ASSERT_EQ(hipGraphLaunch(instances[i].get(), streams[i].get()), hipSuccess);
    for (int repeat = 0; repeat < 20; ++repeat) layers[2].enqueue(handle.get(), recorded);
    for (const SplitLayer& layer : layers) EXPECT_EQ(layer.mismatch(), "");
  }
}

}  // namespace
}  // namespace kernels::tests
