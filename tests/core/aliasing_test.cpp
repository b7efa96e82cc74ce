// Calls whose tensors share memory.
#include "tests/support/batchnorm.hpp"
#include "tests/support/document.hpp"

#include <set>

namespace kernels::tests {
namespace {

/// Whether the call is refused with `moved` at `shift` bytes into `other`, and writes nothing.
testing::AssertionResult refuses(const Problem& problem, const std::string& moved,
                                 const std::string& other, int shift = 0) {
  const tools::DeviceTensors tensors(problem, tools::random_inputs(problem));
  const Tensors before = tensors.outputs();
  tools::Pointers pointers = tensors.pointers();
  pointers["workspace"] = tensors.workspace().data;
  pointers[moved] = static_cast<char*>(pointers.at(other)) + shift;
  const Workspace workspace{pointers.extract("workspace").mapped(), tensors.workspace().bytes};
  const Status status = problem.execute(pointers, workspace, nullptr);
  for (const std::string& words : {moved, other, std::string("overlap in memory")}) {
    if (testing::AssertionResult result = refused(status, invalid, words); !result) return result;
  }
  return same_bits(tensors.outputs(), before);
}

TEST(Aliasing, AnOutputOverAnotherTensorIsRefused) {
  const DequantizeDescriptor restore{
      .format = BlockFormat::mxfp8, .x = {e4m3, {4, 64}}, .y = TensorDescriptor(f32)};
  EXPECT_TRUE(refuses(restore, "x", "y"));
  EXPECT_TRUE(refuses(restore, "scale", "y", 1023));

  const QuantizeDescriptor quantize{.format = BlockFormat::mxfp8, .x = {f32, {4, 64}}};
  EXPECT_TRUE(refuses(quantize, "y", "x"));
  EXPECT_TRUE(refuses(quantize, "scale", "y"));

  const ReductionDescriptor greatest{
      .mode = ReduceMode::max, .x = {f32, {4, 64}}, .axes = {1}, .indices = wanted};
  EXPECT_TRUE(refuses(greatest, "y", "indices"));
  EXPECT_TRUE(refuses(greatest, "y", "x"));
  EXPECT_TRUE(
      refuses(SeqReductionDescriptor{.mode = ReduceMode::add, .x = {f32, {2, 3, 4}}}, "y", "x"));

  const BatchnormTrainingDescriptor training = training_of({f32, {4, 8, 4}});
  EXPECT_TRUE(refuses(training, "saved_mean", "saved_inv_std"));
  EXPECT_TRUE(refuses(training, "saved_mean", "scale"));
  EXPECT_TRUE(refuses(backward_of(training.x), "dscale", "dbias"));
}

TEST(Aliasing, InPlaceMeansElementForElement) {
  BatchnormInferenceDescriptor d = inference_of({f32, {4, 8, 4}});
  const Tensors inputs = tools::random_inputs(d);
  EXPECT_TRUE(same_bits(run(d, inputs, {.in_place = {{"y", "x"}}}), run(d, inputs)));
  EXPECT_TRUE(refuses(d, "y", "x", 16));
  d.y = {f32, d.x.dims(), Layout::channels_last};
  EXPECT_TRUE(refuses(d, "y", "x"));
}

TEST(Aliasing, TheWorkspaceMayHoldNoTensor) {
  const Problem training(training_of({f32, {20'000, 2}}));
  ASSERT_GT(training.workspace_bytes(), 0U);
  EXPECT_TRUE(refuses(training, "workspace", "x"));
  EXPECT_TRUE(refuses(training, "workspace", "y"));
}

TEST(Aliasing, ADocumentIsCheckedBeforeItsFirstOperationRuns) {
  const auto sum = [](int64_t x, int64_t y) {
    return ReductionDescriptor{
        .mode = ReduceMode::add, .x = labelled(x, {f32, {2, 2}}), .y = labelled(y), .axes = {1}};
  };
  DocumentRun run({.operations = {sum(1, 2), sum(3, 4)}},
                  {{1, {1, 2, 3, 4}}, {2, {7, 7}}, {3, {1, 2, 3, 4}}});
  run.pointers[4] = run.pointers[3];
  EXPECT_TRUE(refused(run.execute(), invalid, "x and y overlap in memory"));
  EXPECT_TRUE(holds(run.result(2), {7, 7}));
}

TEST(Aliasing, ViewsOfOneBufferAreRefusedOnlyWhereTheyShareAByte) {
  int interleaved = 0;
  int refusals = 0;
  for_seeds(3000, [&](Random& random) {
    const Dims dims = {random.between(1, 4), random.between(1, 4), random.between(2, 4)};
    const Dims kept = {dims[0], dims[1], 1};
    const ReductionDescriptor d{.mode = ReduceMode::max,
                                .x = {f16, dims, random_strides(random, dims)},
                                .y = {f32, kept, random_strides(random, kept)}};
    std::vector<float> memory((d.x.size_bytes() + d.y.size_bytes()) / 4 + 32);
    const int64_t x_start = 2 * random.between(0, 30);
    const int64_t y_start = 4 * random.between(0, 15);

    // Addresses of pairs of bytes.
    std::set<int64_t> in_x;
    Tensor(d.x).elements().for_all(
        [&](int64_t /*position*/, const auto& offsets) { in_x.insert(x_start / 2 + offsets[0]); });
    bool shared = false;
    bool within = false;
    Tensor(d.y).elements().for_all([&](int64_t /*position*/, const auto& offsets) {
      const int64_t first = y_start / 2 + 2 * offsets[0];
      shared = shared || in_x.contains(first) || in_x.contains(first + 1);
      within = within || (first > *in_x.begin() && first < *in_x.rbegin());
    });

    char* base = reinterpret_cast<char*>(memory.data());
    const Status status = reference::run(d, {.x = base + x_start, .y = base + y_start});
    EXPECT_EQ(status.code(), shared ? invalid : StatusCode::success) << to_string(d) << status;
    refusals += shared ? 1 : 0;
    interleaved += within && !shared ? 1 : 0;
  });
  EXPECT_GT(refusals, 300);
  EXPECT_GT(interleaved, 30);
}

TEST(Aliasing, TwoRangesOfChannelsOfOneLargeTensorDoNotOverlap) {
  // As in DenseNet, which reads some channels of a concatenation and writes the next ones.
  const Dims whole = {8, 64, 56, 56};
  for (const Layout layout : {Layout::packed, Layout::channels_last}) {
    const Dims strides = TensorDescriptor(f16, whole, layout).strides();
    const TensorDescriptor half(f16, {8, 32, 56, 56}, strides);
    const Problem problem(BatchnormTrainingDescriptor{.x = half, .y = half});
    const tools::DeviceBuffer memory(TensorDescriptor(f16, whole).size_bytes());
    const tools::DeviceBuffer workspace(problem.workspace_bytes());
    const auto with_y_at_channel = [&](int64_t channel) {
      return problem.execute(
          {{"x", memory.data()}, {"y", memory.data() + 2 * channel * strides[1]}},
          {workspace.data(), workspace.size()}, nullptr);
    };
    EXPECT_TRUE(refused(with_y_at_channel(31), invalid, "overlap in memory"));
    EXPECT_TRUE(with_y_at_channel(32));
    EXPECT_EQ(hipDeviceSynchronize(), hipSuccess);
  }
}

}  // namespace
}  // namespace kernels::tests
