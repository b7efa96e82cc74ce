// Stores an operation as JSON, loads it, and runs it by uid.
#include <kernels/kernels.hpp>

#include "device_array.hpp"

int main() try {
  using namespace kernels;

  const DeviceArray<float> x({1, 2, 3, 4, 5, 6});
  const DeviceArray<float> y(2);

  const ReductionDescriptor mean{.mode = ReduceMode::avg,
                                 .x = TensorDescriptor(DataType::f32, {2, 3}).set_uid(1),
                                 .y = TensorDescriptor().set_uid(2),
                                 .axes = {1}};
  const std::string json = to_json({.operations = {mean}}).value();

  const Document document = from_json(json).value();
  const auto* loaded = document.operations[0].as<ReductionDescriptor>();  // Null for another kind.

  const DocumentPlan plan = make_plan(document).value();
  const DeviceArray<char> workspace(plan.workspace_bytes());
  plan.execute({{1, x.data()}, {2, y.data()}}, {workspace.data(), workspace.bytes()})
      .throw_if_error();
  y.print(to_string(loaded->mode).c_str());
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
