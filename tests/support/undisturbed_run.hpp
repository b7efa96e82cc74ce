// Holds a call whose blocks wait for each other to the bits of a run that nothing disturbed.
#pragma once

#include "tests/support/support.hpp"
#include "tools/harness/copy.hpp"
#include "tools/harness/graph.hpp"

namespace kernels::tests {

struct UndisturbedRun {
  Problem problem;
  Tensors inputs = tools::random_inputs(problem);
  /// The reference confirms these outputs.
  Tensors expected = run_checked(problem, inputs);

  testing::AssertionResult repeated_by(const tools::DeviceTensors& tensors) const {
    return same_bits(tensors.outputs(), expected) << ": " << problem.schedule();
  }
};

/// Replays a graph on a workspace that is filled with `byte`, and then with new inputs.
inline void expect_repeated_in_a_graph(const UndisturbedRun& run, int byte) {
  const tools::DeviceTensors tensors(run.problem, run.inputs);
  const Workspace workspace = tensors.workspace();
  ASSERT_EQ(hipMemset(workspace.data, byte, workspace.bytes), hipSuccess);
  const tools::Graph graph([&](hipStream_t stream) { tensors.execute(stream); });
  graph.replay();
  EXPECT_TRUE(run.repeated_by(tensors));

  // These inputs leave partials that look ready, and are stale.
  tensors.upload(tools::random_inputs(run.problem, 2));
  graph.replay();
  EXPECT_FALSE(run.repeated_by(tensors));
  tensors.upload(run.inputs);
  graph.replay();
  EXPECT_TRUE(run.repeated_by(tensors));
}

/// Runs a problem on two streams at once, while a third copies.
class TwoStreamsBesideACopy {
 public:
  /// Each stream gets `repeats` calls between two comparisons.
  void expect_repeated(const UndisturbedRun& run, int repeats) const {
    const tools::DeviceTensors first(run.problem, run.inputs);
    const tools::DeviceTensors second(run.problem, run.inputs);
    for (int round = 0; round < 20; ++round) {
      if (round % 2 == 0)
        tools::enqueue_copy(to_.data(), from_.data(), from_.size(), streams_[2].get());
      for (int repeat = 0; repeat < repeats; ++repeat) {
        first.execute(streams_[0].get());
        second.execute(streams_[1].get());
      }
      EXPECT_TRUE(run.repeated_by(first));
      EXPECT_TRUE(run.repeated_by(second));
    }
  }

 private:
  tools::OwnStream streams_[3];
  tools::DeviceBuffer from_{std::size_t{256} << 20};
  tools::DeviceBuffer to_{from_.size()};
};

}  // namespace kernels::tests
