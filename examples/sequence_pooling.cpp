// Mean pooling of a padded batch of sentences, each over its own length.
#include <kernels/kernels.hpp>

#include "device_array.hpp"

int main() try {
  using namespace kernels;

  // 2 sentences of up to 3 tokens, with 2 features each.
  SeqTensorDescriptor sentences(DataType::f32, {2, 3, 2});
  const SeqReductionPlan plan =
      make_plan(SeqReductionDescriptor{.mode = ReduceMode::avg, .x = sentences}).value();

  const DeviceArray<float> x({1, 10, 2, 20, 6, 60, 7, 70, 9, 90, 0, 0});
  const DeviceArray<float> y(4);
  const DeviceArray<char> workspace(plan.workspace_bytes());

  // The kernels read the lengths from the device, so one plan serves every batch.
  for (const std::vector<int>& lengths : {std::vector{3, 1}, std::vector{1, 2}}) {
    const DeviceArray<int> table(sentences.set_lengths(lengths).device_table().value());
    plan.execute({.x = x.data(), .table = table.data(), .y = y.data()},
                 {workspace.data(), workspace.bytes()})
        .throw_if_error();
    y.print("mean");
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
