// Block scales by least squared error.
#include "tests/support/quantization.hpp"

namespace kernels::tests {
namespace {

/// The scale's code for one block that starts with these values.
void expect_scale(std::vector<double> values, std::uint8_t code) {
  values.resize(16);
  const Tensor x({f32, {16}}, values);
  const QuantizeDescriptor d{
      .format = BlockFormat::nvfp4, .x = x.descriptor, .tensor_scale = wanted, .mse_scale = true};
  for (const Tensors& out : both(d, {{"x", x}, {"tensor_scale", filled({f32, {1}}, 1)}}))
    EXPECT_EQ(out.at("scale").bytes, Bytes{code}) << values[0];
}

constexpr std::uint8_t code_of_one = 0x38;

TEST(MseScale, AGreaterScaleCanBeExact) {
  // The amax gives 4 / 6, which rounds to 11 / 16.
  expect_scale({4, -3, 1, 0.5}, code_of_one);
}

TEST(MseScale, ALesserScaleCanClipTheAmax) {
  // The amax gives 9 / 8. Under 1 and under 3 / 2 alike, only the first value is off, by 1 / 2.
  std::vector<double> values(16, 6);
  values[0] = 6.5;
  expect_scale(values, code_of_one);
}

TEST(MseScale, TheUsualScaleWinsATie) {
  expect_scale({6}, code_of_one);
  expect_scale({0}, 0x08);
}

TEST(MseScale, TheCandidatesEndWithE4m3sNormalRange) {
  // The subnormal scale 7 / 512 would be as exact as 14 / 512 is, and win as the lesser.
  expect_scale({6 * 7.0 / 512}, 0x0E);
  expect_scale({1e30}, 0x7E);
  expect_scale({1, inf}, 0x7F);
}

void expect_fp8_scale(DataType type, const std::vector<double>& values, double scale) {
  const Tensor x({type, {std::ssize(values)}}, values);
  const QuantizeDescriptor d{
      .format = BlockFormat::fp8_per_row, .x = x.descriptor, .mse_scale = true};
  for (const Tensors& out : both(d, {{"x", x}}))
    EXPECT_EQ(out.at("scale").bytes, filled({f32, {1}}, scale).bytes) << values[0];
}

TEST(MseScale, Fp8TakesTheScaleThatMakesARowExact) {
  // Only as 416 and 384 are these both values of E4M3.
  expect_fp8_scale(f32, {-13, 12}, 1.0 / 32);
  expect_fp8_scale(bf16, {15, 14, 13}, 1.0 / 16);
  // All candidates tie.
  expect_fp8_scale(f32, {7}, 1.0 / 64);
  expect_fp8_scale(f32, {0, 0}, 1);
  expect_fp8_scale(f16, {1, -inf}, nan);
}

TEST(MseScale, Fp8ScalesAreNormalValuesOfTheInputsType) {
  expect_fp8_scale(f16, {0x1p-20}, 0x1p-14);
  expect_fp8_scale(bf16, {0x1p-130}, 0x1p-126);
  const QuantizeDescriptor d{
      .format = BlockFormat::fp8_per_row, .x = {bf16, {16, 700}}, .mse_scale = true};
  const Tensor scales = run_checked(d, tools::random_inputs(Problem(d))).at("scale");
  EXPECT_EQ(scales.converted({bf16, {16, 1}}).values(), scales.values());
}

TEST(MseScale, NoBlockGetsWorseAndMostGetBetter) {
  for (const DataType type : {f16, bf16, f32}) {
    QuantizeDescriptor d{
        .format = BlockFormat::nvfp4, .x = {type, {64, 512}}, .computed_tensor_scale = wanted};
    const Tensors inputs = tools::random_inputs(Problem(d));
    const auto block_errors = [&] {
      DequantizeDescriptor back = reverse_of(infer(d).value());
      back.y.set_data_type(f32);
      const Tensor y = run_checked(back, inputs_of_reverse(inputs, run_checked(d, inputs))).at("y");
      std::vector<double> errors(64 * 512 / 16);
      for (int64_t i = 0; i < y.descriptor.element_count(); ++i)
        errors[i / 16] += std::pow(y.at(i) - inputs.at("x").at(i), 2);
      return errors;
    };
    const std::vector<double> usual = block_errors();
    d.mse_scale = true;
    const std::vector<double> least = block_errors();
    std::size_t better = 0;
    for (std::size_t block = 0; block < usual.size(); ++block) {
      // The search compares in f32.
      EXPECT_LE(least[block], usual[block] * (1 + 1e-4)) << block;
      better += least[block] < usual[block] ? 1 : 0;
    }
    EXPECT_GT(better, usual.size() / 2);
  }
}

TEST(MseScale, OtherScalesBlocksAndProducersAreRefused) {
  const auto code_for = [](QuantizeDescriptor d) {
    d.x = {bf16, {2048, 1024}};
    d.mse_scale = true;
    const Status status = make_plan(d).status();
    EXPECT_NE(status.message().find("mse_scale"), std::string::npos) << status.message();
    return status.code();
  };
  using enum BlockFormat;
  EXPECT_EQ(code_for({.format = mxfp4}), StatusCode::invalid_value);
  EXPECT_EQ(code_for({.format = fp8_per_row, .power_of_two_scale = true}),
            StatusCode::invalid_value);
  EXPECT_EQ(code_for({.format = int8_per_row}), StatusCode::not_supported);
  EXPECT_EQ(code_for({.format = fp8_per_tensor}), StatusCode::not_supported);
  for (const BlockShape& block : {BlockShape{.size = 32}, BlockShape{.extents = {16, 16}}}) {
    EXPECT_EQ(code_for({.format = nvfp4, .block = block, .tensor_scale = wanted}),
              StatusCode::not_supported);
  }
  EXPECT_EQ(code_for({.format = nvfp4, .tensor_scale = wanted, .producer = Producer::rms_norm}),
            StatusCode::not_supported);
}

}  // namespace
}  // namespace kernels::tests
