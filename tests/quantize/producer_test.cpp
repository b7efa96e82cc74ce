// Producers in front of a quantization, worked out on paper.
#include "tests/support/quantization.hpp"

namespace kernels::tests {
namespace {

QuantizeDescriptor fusion_of(Producer producer, const TensorDescriptor& x,
                             BlockFormat format = BlockFormat::int8_per_row) {
  return {.format = format, .x = x, .producer = producer, .unquantized = wanted};
}

TEST(Producer, RmsNormWithGemmasWeightAndAResidual) {
  const Tensor x({bf16, {1, 4}}, {1, -1, 2, 0});
  const Tensor residual({bf16, {1, 4}}, {1, -1, 0, 2});
  const Tensor weight({f32, {4}}, {126, 0, -1, 2.5});
  QuantizeDescriptor d = fusion_of(Producer::rms_norm, x.descriptor);
  d.weight = weight.descriptor;
  d.zero_centered_weight = true;
  d.epsilon = 12;
  d.residual = d.residual_sum = wanted;
  for (const Tensors& out : both(d, {{"x", x}, {"residual", residual}, {"weight", weight}})) {
    EXPECT_TRUE(holds(out.at("residual_sum"), {2, -2, 2, 2}));
    EXPECT_TRUE(holds(out.at("unquantized"), {63.5, -0.5, 0, 1.75}));
    EXPECT_TRUE(holds(out.at("scale"), {0.5}));
    EXPECT_TRUE(holds(out.at("y"), {127, -1, 0, 4}));
  }
}

TEST(Producer, LayerNormKeepsASmallVarianceBesideALargeMean) {
  const Tensor x({f32, {2, 4}}, {1e6 - 2, 1e6 + 2, 1e6 + 2, 1e6 - 2, 7, 7, 7, 7});
  const Tensor bias({f32, {4}}, {0, 0, 1, 1});
  QuantizeDescriptor d = fusion_of(Producer::layer_norm, x.descriptor);
  d.bias = wanted;
  d.epsilon = 12;
  for (const Tensors& out : both(d, {{"x", x}, {"bias", bias}}))
    EXPECT_TRUE(holds(out.at("unquantized"), {-0.5, 0.5, 1.5, 0.5, 0, 0, 1, 1}));
}

TEST(Producer, SiluMulTakesTheGateFirstAndRoundsBeforeItQuantizes) {
  // silu(1) * 3 = 2.1932 is 2.1875 in bf16.
  const Tensor x({bf16, {1, 6}}, {1, 0, -200, 3, 5, 1});
  for (const Tensors& out : both(fusion_of(Producer::silu_mul, x.descriptor), {{"x", x}})) {
    EXPECT_TRUE(holds(out.at("unquantized"), {2.1875, 0, 0}));
    EXPECT_TRUE(holds(out.at("scale"), {2.1875F / 127}));
    EXPECT_TRUE(holds(out.at("y"), {127, 0, 0}));
  }
}

TEST(Producer, ZerosStayZerosAndAnOverflowSpoilsOnlyItsRow) {
  const Tensor x({bf16, {5, 2}}, {0, 0, 1, nan, 1, inf, 1e30, -1e30, 3, -3});
  for (const Producer norm : {Producer::rms_norm, Producer::layer_norm}) {
    for (const Tensors& out : both(fusion_of(norm, x.descriptor), {{"x", x}})) {
      EXPECT_TRUE(holds(out.at("scale"), {1, nan, nan, nan, 1.0F / 127}));
      EXPECT_TRUE(holds(out.at("y"), {0, 0, 0, 0, 0, 0, 0, 0, 127, -127}));
    }
  }
}

TEST(Producer, ARowHasTheSameBytesInAnyBatch) {
  const int64_t rows = tools::emulated ? 24 : 4096;
  for (const Producer producer : {Producer::rms_norm, Producer::layer_norm, Producer::silu_mul}) {
    for (const int64_t length : {2880, 20'000}) {
      const Problem batch(fusion_of(producer, {f32, {length > 2880 ? rows / 8 : rows, length}}));
      const Problem alone(fusion_of(producer, {f32, {1, length}}));
      const Tensors inputs = tools::random_inputs(batch);
      Tensor first({f32, {1, length}});
      std::copy_n(inputs.at("x").bytes.begin(), first.bytes.size(), first.bytes.begin());
      const Tensors all = run(batch, inputs);
      for (const auto& [name, tensor] : run_checked(alone, {{"x", first}})) {
        EXPECT_TRUE(
            std::equal(tensor.bytes.begin(), tensor.bytes.end(), all.at(name).bytes.begin()))
            << name << " of " << batch.schedule() << " and " << alone.schedule();
      }
    }
  }
}

TEST(Producer, TakesOneLaunchAndNoWorkspaceUpTo16384) {
  using enum BlockFormat;
  for (const Producer producer : {Producer::rms_norm, Producer::layer_norm, Producer::silu_mul}) {
    for (const BlockFormat format : {fp8_per_row, fp8_1x128, mxfp4}) {
      for (const Dims& dims : {Dims{1, 16384}, Dims{64, 4102}, Dims{8192, 2880}}) {
        const Problem problem(fusion_of(producer, {bf16, dims}, format));
        EXPECT_FALSE(scheduled_as(problem, "then"));
        EXPECT_EQ(problem.workspace_bytes(), 0U);
      }
    }
  }
  EXPECT_TRUE(refused(
      make_plan(fusion_of(Producer::rms_norm, {bf16, {1, 16385}}), {.max_workspace_bytes = 0})
          .status(),
      unsupported, "max_workspace_bytes"));
}

TEST(Producer, ABadSettingIsNamed) {
  using enum BlockFormat;
  using D = QuantizeDescriptor;
  const auto expect = [](Producer producer, void (*change)(D&), StatusCode code,
                         const char* words) {
    D d = fusion_of(producer, {bf16, {4, 64}}, fp8_per_row);
    change(d);
    EXPECT_TRUE(refused(make_plan(d).status(), code, words)) << words;
  };
  const Producer norm = Producer::rms_norm;
  expect(Producer::none, [](D& /*d*/) {}, invalid, "unquantized is set");
  expect(Producer::silu_mul, [](D& d) { d.x = {bf16, {4, 63}}; }, invalid, "two equal halves");
  expect(Producer::silu_mul, [](D& d) { d.weight = wanted; }, invalid, "weight is set");
  expect(Producer::silu_mul, [](D& d) { d.epsilon = 1; }, invalid, "epsilon is set");
  expect(Producer::silu_mul, [](D& d) { d.unquantized = d.x; }, invalid, "unquantized has dims");
  expect(norm, [](D& d) { d.epsilon = -1; }, invalid, "epsilon is -1");
  expect(norm, [](D& d) { d.weight = {bf16, {63}}; }, invalid, "weight has dims");
  expect(norm, [](D& d) { d.bias = TensorDescriptor(f16); }, unsupported, "bias has the type");
  expect(norm, [](D& d) { d.zero_centered_weight = true; }, not_set, "weight");
  expect(norm, [](D& d) { d.residual = wanted; }, not_set, "residual_sum");
  expect(
      norm, [](D& d) { d.residual = d.residual_sum = TensorDescriptor(f32); }, invalid,
      "residual has the type");
  expect(norm, [](D& d) { d.block.axis = 0; }, invalid, "the blocked axis is 0");
  expect(norm, [](D& d) { d.format = fp8_128x128; }, invalid, "a block of several rows");
  expect(norm, [](D& d) { d.format = fp8_per_tensor; }, invalid, "unless it is given");
  expect(
      norm, [](D& d) { d.format = nvfp4, d.computed_tensor_scale = wanted; }, invalid,
      "give a tensor_scale");
  expect(norm, [](D& d) { d.column_y = d.column_scale = wanted; }, invalid, "column_y");
  expect(norm, [](D& d) { d.y = {e4m3, {4, 64}, {1, 4}}; }, unsupported, "y has strides");
  expect(norm, [](D& d) { d.format = mxfp4, d.block.size = 5; }, unsupported, "whole bytes");
  expect(norm, [](D& d) { d.x = {bf16, {1, (1 << 20) + 1}}; }, unsupported, "x has rows of");
}

}  // namespace
}  // namespace kernels::tests
