// Scales per row, per tensor and per matrix, and their options, worked out on paper.
#include "tests/support/quantization.hpp"

namespace kernels::tests {
namespace {

std::vector<Tensors> quantized_as(QuantizeDescriptor d, const Tensor& x, Tensors others = {}) {
  d.x = x.descriptor;
  others["x"] = x;
  return both(d, others);
}

TEST(LongBlocks, Int8CodesAreIntegersAndTiesGoToEven) {
  const Tensor x({f32, {3, 4}}, {254, -254, 5, 7, 0, 0, 0, 0, 1, inf, 2, 3});
  for (const Tensors& out : quantized_as({.format = BlockFormat::int8_per_row}, x)) {
    EXPECT_TRUE(holds(out.at("y"), {127, -127, 2, 4, 0, 0, 0, 0, 0, 0, 0, 0}));
    EXPECT_TRUE(holds(out.at("scale"), {2, 1, nan}));
    const DequantizeDescriptor back{.format = BlockFormat::int8_per_row,
                                    .x = out.at("y").descriptor};
    EXPECT_TRUE(holds(run_checked(back, inputs_of_reverse({}, out)).at("y"),
                      {254, -254, 4, 8, 0, 0, 0, 0, nan, nan, nan, nan}));
  }
}

TEST(LongBlocks, TheAxisTurnsRowsToColumnsAndATensorHasOneScale) {
  const Tensor x({bf16, {2, 3}}, {448, 7, 0, -112, 896, 0});
  const auto expect = [&](BlockFormat format, int axis, const Dims& dims, const Values& scales) {
    for (const Tensors& out : quantized_as({.format = format, .block = {.axis = axis}}, x)) {
      EXPECT_EQ(out.at("scale").descriptor.dims(), dims);
      EXPECT_TRUE(holds(out.at("scale"), scales));
    }
  };
  expect(BlockFormat::fp8_per_row, -1, {2, 1}, {1, 2});
  expect(BlockFormat::fp8_per_row, 0, {1, 3}, {1, 2, 1});
  expect(BlockFormat::fp8_per_tensor, -1, {1, 1}, {2});
}

TEST(LongBlocks, ASplitBlockOfZerosOrWithANanIsLikeAnyOther) {
  for (const int axis : {0, 1}) {
    const int64_t length = axis == 0 ? 600 : 20'000;
    Tensor x = filled({f16, axis == 0 ? Dims{length, 64} : Dims{4, length}}, 0);
    const auto set = [&](int64_t block, int64_t i, double value) {
      x.set(axis == 0 ? i * 64 + block : block * length + i, value);
    };
    set(1, length - 1, 224);
    set(2, 0, 448);
    set(2, length / 2, nan);
    set(3, 1, -inf);
    Values scales = {1, 0.5, nan, nan};
    scales.resize(axis == 0 ? 64 : 4, 1);
    const QuantizeDescriptor d{
        .format = BlockFormat::fp8_per_row, .x = x.descriptor, .block = {.axis = axis}};
    EXPECT_TRUE(scheduled_as(d, "scales alone"));
    for (const Tensors& out : both(d, {{"x", x}})) EXPECT_TRUE(holds(out.at("scale"), scales));
  }
}

TEST(LongBlocks, SplitBlocksRaiseScalesThatAreSingleBytes) {
  const int64_t length = tools::emulated ? 20'000 : 4'000'000;
  for (const int64_t rows : {1, 7}) {
    const Problem problem(QuantizeDescriptor{
        .format = BlockFormat::mxfp8, .x = {bf16, {rows, length}}, .block = {.size = length}});
    EXPECT_TRUE(scheduled_as(problem, "scales alone"));
    // Each tile has a greater scale than the one before.
    Tensor x({bf16, {rows, length}});
    for (int64_t i = 0; i < rows * length; ++i)
      x.set(i, std::ldexp(1, static_cast<int>(i % length * 100 / length)));
    for (const int shift : {0, 3})
      EXPECT_EQ(run_checked(problem, {{"x", x}}, {.shifts = {{"scale", shift}}}).at("scale").bytes,
                Bytes(rows, 127 + 99 - 8));
  }
}

TEST(LongBlocks, WithoutElementsAScaleIsOne) {
  const auto expect = [](BlockFormat format, const Dims& dims, const Values& scales) {
    for (const Tensors& out : quantized_as({.format = format}, Tensor({bf16, dims})))
      EXPECT_TRUE(holds(out.at("scale"), scales)) << format;
  };
  expect(BlockFormat::fp8_per_row, {0, 64}, {});
  expect(BlockFormat::int8_per_row, {2, 0}, {1, 1});
  expect(BlockFormat::fp8_per_tensor, {0, 64}, {1});
}

TEST(LongBlocks, ARowUpTo16384TakesOneLaunchAndNoBlockOneComputeUnit) {
  for (const int64_t length : {2880, 4099, 16384}) {
    const Problem problem(
        QuantizeDescriptor{.format = BlockFormat::fp8_per_row, .x = {bf16, {64, length}}});
    EXPECT_TRUE(scheduled_as(problem, "long rows"));
    EXPECT_FALSE(scheduled_as(problem, "then"));
  }
  const TensorDescriptor matrix(bf16, {1024, 1024});
  for (const QuantizeDescriptor& d : std::vector<QuantizeDescriptor>{
           {.format = BlockFormat::fp8_per_tensor, .x = matrix},
           {.format = BlockFormat::fp8_per_tensor, .x = {bf16, {100'000, 3}, {5, 1}}},
           {.format = BlockFormat::int8_per_row, .x = {bf16, {100'000, 3}}, .block = {.axis = 0}},
           {.format = BlockFormat::mxfp4, .x = matrix, .block = {.extents = {1024, 1024}}}}) {
    const std::string schedule = Problem(d).schedule();
    EXPECT_TRUE(schedule.starts_with("fill")) << schedule;
    EXPECT_EQ(schedule.find("grid 1)", schedule.find("then")), std::string::npos) << schedule;
    EXPECT_EQ(Problem(d).workspace_bytes(), 0U);
  }
}

TEST(LongBlocks, AnUpperBoundOnTheAmaxSaturatesTheRest) {
  const Tensor x({f32, {3, 2}}, {1000, -64, 63.5, 1, inf, 1});
  for (const Tensors& out :
       quantized_as({.format = BlockFormat::int8_per_row, .amax_upper_bound = 127}, x)) {
    EXPECT_TRUE(holds(out.at("scale"), {1, 0.5, nan}));
    EXPECT_TRUE(holds(out.at("y"), {127, -64, 127, 2, 0, 0}));
  }
}

TEST(LongBlocks, Under224FnuzHasTheCodesOfE4m3AndTwiceTheScale) {
  const Tensor x({f32, {1, 4}}, {448, -100, 3, 1000});
  const QuantizeDescriptor e4m3_settings{.format = BlockFormat::fp8_per_row,
                                         .amax_upper_bound = 448};
  QuantizeDescriptor fnuz_settings = e4m3_settings;
  fnuz_settings.y.set_data_type(e4m3_fnuz);
  fnuz_settings.max_value = 224;
  for (const Tensors& out : quantized_as(fnuz_settings, x)) {
    EXPECT_EQ(out.at("y").bytes, (Bytes{0x7E, 0xEC, 0x44, 0x7E}));
    EXPECT_EQ(out.at("y").bytes, quantized_as(e4m3_settings, x)[0].at("y").bytes);
    EXPECT_TRUE(holds(out.at("scale"), {2}));
  }
}

TEST(LongBlocks, AGivenScaleIsUsedAndWrittenOut) {
  const Tensor x({f32, {4, 4}}, {2, 1e6, nan, -inf, 2, 2, 2, 2, 2, 2, 2, 2, 0, 0, 0, 0});
  const Tensor each({f32, {4, 1}}, {2, 0, -1, 1e-40});
  const QuantizeDescriptor d{
      .format = BlockFormat::fp8_per_row, .x = x.descriptor, .given_scale = each.descriptor};
  EXPECT_FALSE(scheduled_as(d, "then"));
  for (const Placement& placement :
       {Placement(), Placement{.in_place = {{"scale", "given_scale"}}}}) {
    for (const Tensors& out : both(d, {{"x", x}, {"given_scale", each}}, placement)) {
      EXPECT_TRUE(holds(out.at("scale"), {2, nan, nan, 0x1p-126}));
      Bytes codes = {0x38, 0x7E};
      codes.resize(12, 0x7F);
      codes.resize(16, 0);
      EXPECT_EQ(out.at("y").bytes, codes);
    }
  }
  const Tensor one({f32, {1}}, {4});
  for (const Tensors& out :
       quantized_as({.format = BlockFormat::fp8_per_row, .given_scale = one.descriptor}, x,
                    {{"given_scale", one}}))
    EXPECT_TRUE(holds(out.at("scale"), {4, 4, 4, 4}));
}

TEST(LongBlocks, AGivenScaleOutlivesAnEmptyBatch) {
  const Tensor x({bf16, {0, 64}});
  const Tensor given({f32, {1, 1}}, {0.5});
  const QuantizeDescriptor d{
      .format = BlockFormat::fp8_per_tensor, .x = x.descriptor, .given_scale = given.descriptor};
  for (const Tensors& out :
       both(d, {{"x", x}, {"given_scale", given}}, {.in_place = {{"scale", "given_scale"}}}))
    EXPECT_TRUE(holds(out.at("scale"), {0.5}));
}

TEST(LongBlocks, AGivenScaleWithoutDimsIsOneElement) {
  const QuantizeDescriptor d{
      .format = BlockFormat::fp8_per_row, .x = {bf16, {4, 64}}, .given_scale = wanted};
  EXPECT_EQ(infer(d)->given_scale, TensorDescriptor(f32, {1}));
}

TEST(LongBlocks, EachMatrixOfABatchCanHaveItsOwnTensorScale) {
  const Tensor x({f32, {3, 2, 2}}, {2688, 1, 1, 1, 0, 0, 0, 0, 1, nan, -672, 1});
  const QuantizeDescriptor d{
      .format = BlockFormat::nvfp4, .x = x.descriptor, .computed_tensor_scale = {{f32, {3}}}};
  for (const Tensors& out : both(d, {{"x", x}})) {
    EXPECT_TRUE(holds(out.at("computed_tensor_scale"), {1, 0x1p-120, 0.25}));
    const Tensor back = run_checked(reverse_of(*infer(d)), inputs_of_reverse({}, out)).at("y");
    EXPECT_TRUE(holds(back, {2688, 0, 1.03125, 1.03125, 0, 0, 0, 0, nan, nan, -672, 0}));
  }
}

TEST(LongBlocks, DequantizationReadsNarrowScales) {
  const auto expect = [](BlockFormat format, DataType element, DataType type, const Bytes& scale,
                         double value) {
    Tensor codes({element, {1, 1}});
    codes.bytes = {0x40};
    Tensor scales({type, {1, 1}});
    scales.bytes = scale;
    const DequantizeDescriptor d{
        .format = format, .x = codes.descriptor, .scale = scales.descriptor};
    for (const Tensors& out : both(d, {{"x", codes}, {"scale", scales}}))
      EXPECT_TRUE(holds(out.at("y"), {value})) << d;
  };
  expect(BlockFormat::fp8_128x128, e4m3, bf16, {0x40, 0x40}, 6);
  expect(BlockFormat::fp8_per_row, e4m3, f16, {0x00, 0x42}, 6);
  expect(BlockFormat::fp8_128x128, e4m3_fnuz, e8m0, {129}, 4);
  expect(BlockFormat::int8_per_row, i8, e8m0, {129}, 256);
  expect(BlockFormat::mxint8, i8, e8m0, {129}, 4);
}

TEST(LongBlocks, ABadSettingIsNamed) {
  const auto status_of = [](BlockFormat format, const auto& change) {
    QuantizeDescriptor d{.format = format, .x = {bf16, {4, 8, 64}}};
    change(d);
    return make_plan(d).status();
  };
  using enum BlockFormat;
  using D = QuantizeDescriptor;
  const auto expect = [&](BlockFormat format, void (*change)(D&), StatusCode code,
                          const char* words) {
    EXPECT_TRUE(refused(status_of(format, change), code, words)) << words;
  };
  expect(int8_per_row, [](D& d) { d.y.set_data_type(e4m3); }, invalid, "y has the type");
  expect(fp8_per_row, [](D& d) { d.scale.set_data_type(bf16); }, invalid, "scale has the type");
  expect(fp8_per_tensor, [](D& d) { d.block.size = 8; }, invalid, "block is");
  expect(
      fp8_per_row, [](D& d) { d.scale_layout = ScaleLayout::tile128x4; }, invalid, "scale_layout");
  expect(fp8_per_row, [](D& d) { d.amax_upper_bound = 0; }, invalid, "amax_upper_bound is 0");
  expect(fp8_per_row, [](D& d) { d.amax_upper_bound = nan; }, invalid, "amax_upper_bound is");
  expect(mxfp8, [](D& d) { d.amax_upper_bound = 1; }, invalid, "amax_upper_bound is set");
  expect(fp8_per_row, [](D& d) { d.max_value = 224; }, invalid, "max_value is set");
  expect(
      fp8_per_row, [](D& d) { d.y.set_data_type(e4m3_fnuz), d.max_value = 200; }, invalid,
      "max_value is 200");
  expect(
      fp8_per_row, [](D& d) { d.given_scale = wanted, d.scale.set_stride({1}); }, invalid,
      "scale has 1 strides");
  expect(mxfp8, [](D& d) { d.given_scale = wanted; }, invalid, "given_scale is set");
  expect(fp8_per_row, [](D& d) { d.given_scale = {f32, {4}}; }, invalid, "given_scale has dims");
  expect(
      fp8_per_row, [](D& d) { d.given_scale = {f16, {1}}; }, unsupported,
      "given_scale has the type");
  expect(
      fp8_per_row, [](D& d) { d.given_scale = {f32, {4, 8, 1}, {1, 4, 1}}; }, unsupported,
      "given_scale has strides");
  expect(
      fp8_per_row, [](D& d) { d.given_scale = wanted, d.amax_upper_bound = 1; }, invalid,
      "amax_upper_bound must not");
  expect(nvfp4, [](D& d) { d.tensor_scale = {f32, {8}}; }, invalid, "one for each matrix");
  expect(
      nvfp4, [](D& d) { d.tensor_scale = {f32, {4}}, d.block.axis = 0; }, invalid,
      "spans several matrices");
}

}  // namespace
}  // namespace kernels::tests
