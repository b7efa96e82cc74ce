// The driver replays the commands that the real MIOpen logs. Nothing is preloaded.
#include "tests/support/driver.hpp"
#include "tests/support/miopen.hpp"
#include "tools/driver/log_file.hpp"
#include "tools/driver/replay.hpp"

namespace kernels::tests {
namespace {

/// All that a logged command tells of a problem. It does not tell saved from running statistics,
/// and going backward, the bias has no part in it.
std::string outline_of(const Problem& problem) {
  std::ostringstream text;
  text << problem.operation().kind();
  for (const tools::Operand& operand : problem.operands()) {
    const TensorDescriptor& tensor = operand.tensor;
    if (operand.name == "bias" && problem.as<BatchnormBackwardDescriptor>() != nullptr) continue;
    const bool is_statistic =
        operand.name.starts_with("saved_") || operand.name.starts_with("running_");
    text << ", " << (is_statistic ? "a statistic" : operand.name) << ' ' << tensor.element_count()
         << ' ' << tensor.data_type();
    if (operand.name == "x") text << ' ' << tensor;
  }
  if (const auto* reduction = problem.as<ReductionDescriptor>())
    text << ", " << reduction->descriptor().mode << ", alpha " << reduction->scalars.alpha;
  return text.str();
}

class Logged : public Driver {
 protected:
  /// Lets MIOpen log the call, and reads that back. With no handle, MIOpen stops after logging.
  void expect_replayed(const Problem& problem) {
    const DeviceTensors tensors(problem, {});
    const std::string lines =
        stderr_of([&] { EXPECT_NE(call_miopen(nullptr, problem, tensors), success); });
    all_lines += lines;
    write("call.log", lines);
    const std::vector<driver::Record> records = driver::records_in("call.log");
    ASSERT_EQ(records.size(), 1U) << lines;
    const Operation read = driver::miopen_operation(driver::words_of(records[0].text), true);
    EXPECT_EQ(outline_of(Problem::of(read)), outline_of(problem)) << lines;
  }

  testing::AssertionResult all_run() {
    write("calls.log", all_lines);
    return ends("replay calls.log", 0);
  }

  std::string all_lines;
};

TEST_F(Logged, Reductions) {
  for (const DataType type : {f32, f16, bf16, f64}) {
    for (int mode = 1; mode <= static_cast<int>(ReduceMode::norm2); ++mode) {
      ReductionDescriptor d{
          .mode = static_cast<ReduceMode>(mode), .x = {type, {4, 3, 5, 7}}, .axes = {0, 2}};
      if (selects(d.mode)) d.indices = TensorDescriptor(i32);
      expect_replayed({d, {.alpha = type == f64 ? 1 : 0.5}});
    }
  }
  EXPECT_TRUE(all_run());
}

TEST_F(Logged, Batchnorms) {
  for_each_batchnorm_call({{4, 8, 5, 7}, {3, 5, 2, 4, 3}},
                          [&](const Problem& problem) { expect_replayed(problem); });
  EXPECT_TRUE(all_run());
}

}  // namespace
}  // namespace kernels::tests
