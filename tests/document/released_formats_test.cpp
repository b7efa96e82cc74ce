// Documents and checkpoints as released versions wrote them.
#include "tests/support/document.hpp"

namespace kernels::tests {
namespace {

Document fixture(const std::string& name) {
  return from_json(contents_of(std::string(KERNELS_FIXTURES "/") + name)).value();
}

// The files of a released version never change, and neither do these values.

TEST(Released, ReadsVersion1Reductions) {
  const ReductionDescriptor reduction{
      .mode = ReduceMode::amax,
      .x = labelled(1, {f16, {2, 3, 4}, {12, 1, 3}}).set_name("größe"),
      .y = labelled(-2, TensorDescriptor(f32)),
      .axes = {0, -1},
      .indices = TensorDescriptor(i32),
      .nan = NanPolicy::ignore,
      .compute_type = f64,
      .name = "peak"};
  const SeqReductionDescriptor sequences{
      .mode = ReduceMode::max,
      .x = SeqTensorDescriptor(bf16, {2, 5, 8}, {1, 0, 2}, SeqMemory::packed)
               .set_lengths({5, 2})
               .set_uid(3)
               .set_name("steps"),
      .indices = labelled(9223372036854775807),
      .indices_only = true,
      .nan = NanPolicy::ignore,
      .compute_type = f32,
      .table = labelled(4),
      .name = "pool"};
  EXPECT_EQ(fixture("v1/reduction.json"),
            (Document{.operations = {{reduction, {.alpha = 0.5, .beta = -1}}, sequences},
                      .name = "reductions"}));
}

TEST(Released, ReadsVersion1Batchnorms) {
  const auto x = labelled(1, {bf16, {4, 3, 2}});
  const auto dy = labelled(2, {bf16, {4, 3, 2}});
  const auto p = labelled(3, {f32, {3}});
  const TensorDescriptor w(f32);
  const TensorDescriptor any;
  const Activation relu{.mode = ActivationMode::relu, .lower = 0.1F, .upper = inf, .slope = 0.25F};
  const auto each = BatchnormMode::per_activation;
  const std::vector<Operation> operations = {
      BatchnormInferenceDescriptor{.x = x,
                                   .scale = p,
                                   .bias = p,
                                   .mean = p,
                                   .variance = p,
                                   .residual = dy,
                                   .epsilon = 0.001,
                                   .activation = relu,
                                   .name = "eval"},
      BatchnormInferenceDescriptor{.mode = each,
                                   .x = x,
                                   .mean = w,
                                   .inv_std = w,
                                   .activation = {.mode = ActivationMode::elu, .alpha = 2}},
      {BatchnormTrainingDescriptor{.x = x,
                                   .scale = p,
                                   .bias = p,
                                   .saved_mean = w,
                                   .saved_inv_std = w,
                                   .running_mean = w,
                                   .running_variance = w,
                                   .next_running_mean = w,
                                   .next_running_variance = w,
                                   .residual = dy,
                                   .epsilon = 0,
                                   .activation = {.mode = ActivationMode::swish, .beta = 1.5}},
       {.momentum = 0.01}},
      BatchnormBackwardDescriptor{.x = x,
                                  .dy = dy,
                                  .scale = p,
                                  .bias = p,
                                  .dscale = w,
                                  .dbias = w,
                                  .residual = dy,
                                  .dresidual = any,
                                  .frozen_mean = p,
                                  .frozen_variance = p},
      BatchnormBackwardDescriptor{.x = x, .dy = dy, .frozen_mean = p, .frozen_inv_std = p},
      BatchnormBackwardDescriptor{.x = x,
                                  .dy = dy,
                                  .saved_mean = p,
                                  .saved_inv_std = p,
                                  .y = dy,
                                  .sums = TensorDescriptor(f64),
                                  .activation = relu},
      BatchnormStatisticsDescriptor{.mode = each, .x = x},
      {BatchnormMergeDescriptor{
           .parts = {f64, {2, 3, 3}}, .running_mean = w, .running_variance = w},
       {.momentum = 1}},
      BatchnormGradientSumsDescriptor{
          .x = x, .dy = dy, .saved_mean = p, .saved_inv_std = p, .dbias = w}};
  EXPECT_EQ(fixture("v1/batchnorm.json"), Document{.operations = operations});
}

TEST(Released, ReadsVersion1Quantizations) {
  const auto x = labelled(1, {bf16, {64, 128}});
  const auto codes = labelled(2, {e2m1, {64, 128}});
  const auto scale = labelled(3, TensorDescriptor(e4m3));
  const auto global = labelled(4, TensorDescriptor(f32));
  const TensorDescriptor any;
  const std::vector<Operation> operations = {
      QuantizeDescriptor{.format = BlockFormat::nvfp4,
                         .x = x,
                         .y = codes,
                         .scale = scale,
                         .scale_layout = ScaleLayout::tile128x4,
                         .computed_tensor_scale = global},
      DequantizeDescriptor{.format = BlockFormat::nvfp4,
                           .x = codes,
                           .scale = scale,
                           .scale_layout = ScaleLayout::tile128x4,
                           .tensor_scale = global,
                           .compute_type = f32,
                           .name = "back"},
      QuantizeDescriptor{.format = BlockFormat::nvfp4,
                         .x = x,
                         .tensor_scale = global,
                         .column_y = any,
                         .column_scale = any},
      QuantizeDescriptor{.format = BlockFormat::mxfp6_e3m2,
                         .x = x,
                         .block = {.size = 16, .axis = 0},
                         .transpose = true,
                         .rounding = ScaleRounding::even},
      QuantizeDescriptor{.x = x,
                         .y = TensorDescriptor(f32),
                         .scale = TensorDescriptor(f32),
                         .block = {.extents = {8, 32}},
                         .power_of_two_scale = true,
                         .compute_type = f16}};
  EXPECT_EQ(fixture("v1/quantization.json"),
            (Document{.operations = operations, .virtual_uids = {2, 3}}));
}

TEST(Released, Version1DefaultsKeepTheirMeaning) {
  // Version 1 gave an integer result x's type, and ran nvfp4 without a tensor scale.
  const Document document = fixture("v1/defaults.json");
  Values weights(32, 0.001);
  weights[0] = 6000;
  weights[1] = 900;
  const DocumentRun run(document, {{1, Values(100, 100)}, {4, {0, 1, 0, 1}}, {6, weights}});
  ASSERT_TRUE(run.execute());
  EXPECT_EQ(run.result(2).descriptor.data_type(), i8);
  EXPECT_TRUE(holds(run.result(2), {127}));
  EXPECT_TRUE(holds(run.result(3), {127}));
  EXPECT_TRUE(holds(run.result(5), {0}));
  Values restored = {2688, 896};
  restored.resize(32);
  EXPECT_TRUE(holds(run.result(9), restored));

  const std::string written = to_json(document).value();
  EXPECT_TRUE(written.starts_with(R"({"kernels_format":2,)"));
  EXPECT_EQ(*from_json(written), document);
  EXPECT_EQ(fixture("v2/defaults.json"), document);
}

TEST(Released, Version1ProductsOfIntegersStillSaturate) {
  const auto product_in = [](const std::string& version) {
    const Document document = *from_json(R"({"kernels_format":)" + version + R"(,
        "tensors":[{"uid":1,"data_type":"i8","dims":[70]},{"uid":2,"data_type":"i64"}],
        "operations":[{"kind":"reduction","mode":"mul","axes":[0],"x":1,"y":2}]})");
    const DocumentRun run(document, {{1, Values(70, 2)}});
    EXPECT_TRUE(run.execute());
    return run.result(2).at(0);
  };
  EXPECT_EQ(product_in("1"), 0x1p63);
  EXPECT_EQ(product_in("2"), 0);
}

TEST(Released, Version2RefusesTheDefaultsOfVersion1) {
  const auto status_of = [](const std::string& version, const std::string& operation) {
    return from_json(R"({"kernels_format":)" + version + R"(,"operations":[)" + operation + "]}")
        .status();
  };
  for (
      const auto& [operation, field] : std::map<std::string, std::string>{
          {R"({"kind":"reduction","mode":"add","axes":[0],"x":{"data_type":"i8"},"y":{}})",
           "y.data_type"},
          {R"({"kind":"sequence_reduction","mode":"avg","x":{"data_type":"i32"},"y":{},"table":{}})",
           "y.data_type"},
          {R"({"kind":"quantize","format":"nvfp4","x":{"data_type":"f32"},"y":{},"scale":{}})",
           "tensor_scale"},
          {R"({"kind":"dequantize","format":"nvfp4","x":{"dims":[32]},"y":{},"scale":{}})",
           "tensor_scale"}}) {
    EXPECT_TRUE(status_of("1", operation)) << status_of("1", operation);
    EXPECT_TRUE(refused(status_of("2", operation), StatusCode::attribute_not_set, field));
  }
}

}  // namespace
}  // namespace kernels::tests
