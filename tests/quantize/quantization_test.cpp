// Quantizations whose bytes are worked out on paper.
#include "tests/support/quantization.hpp"

#include <algorithm>
#include <limits>

namespace kernels::tests {
namespace {

using Format = BlockFormat;

/// One block for each list, filled up with zeros.
Tensor blocks(const std::vector<Values>& starts) {
  Values values;
  for (Values block : starts) {
    block.resize(32);
    values.insert(values.end(), block.begin(), block.end());
  }
  return {{f32, {std::ssize(values)}}, values};
}

std::vector<Tensors> quantized(Format format, const Tensor& x,
                               ScaleRounding rounding = ScaleRounding::rceil) {
  return both(QuantizeDescriptor{.format = format, .x = x.descriptor, .rounding = rounding},
              {{"x", x}});
}

std::vector<Tensors> dequantized(Format format, const Tensor& codes, const Tensor& scale,
                                 DataType type = f32) {
  const DequantizeDescriptor d{.format = format,
                               .x = codes.descriptor,
                               .scale = scale.descriptor,
                               .y = TensorDescriptor(type)};
  return both(d, {{"x", codes}, {"scale", scale}});
}

Tensor raw(DataType type, int64_t count, const Bytes& bytes) {
  Tensor tensor(TensorDescriptor(type, {count}));
  tensor.bytes = bytes;
  return tensor;
}

Bytes first(const Tensor& tensor, int count) {
  return {tensor.bytes.begin(), tensor.bytes.begin() + count};
}

/// The kernels' outputs, through the kernels again.
Tensor restored(const QuantizeDescriptor& d, const Tensors& inputs, const Tensors& outputs) {
  return run_checked(reverse_of(*infer(d)), inputs_of_reverse(inputs, outputs)).at("y");
}

TEST(Quantization, ZerosStayZeros) {
  const Tensor x = filled({f32, {128}}, 0);
  std::vector<QuantizeDescriptor> all = {
      {.format = Format::nvfp4, .x = x.descriptor, .computed_tensor_scale = TensorDescriptor()}};
  for (const QuantizeDescriptor& kind : kinds()) all.emplace_back(kind).x = x.descriptor;
  for (const QuantizeDescriptor& d : all) {
    for (const Tensors& out : both(d, {{"x", x}})) {
      const Tensor& scale = out.at("scale");
      if (scale.descriptor.data_type() == f32) {
        EXPECT_TRUE(holds(scale, {1}));
      } else {
        EXPECT_EQ(scale.bytes, scale.descriptor.data_type() == e4m3 ? Bytes(8, 0x08) : Bytes(4, 0));
      }
      EXPECT_EQ(out.at("y").bytes, Bytes(out.at("y").bytes.size(), 0));
      EXPECT_TRUE(holds(restored(d, {}, out), Values(128, 0)));
    }
  }
}

TEST(Quantization, TheFourScaleRoundings) {
  const auto expect = [](ScaleRounding rounding, const Bytes& scales) {
    for (const Tensors& out : quantized(Format::mxfp4, blocks({{5}, {6.5}, {7}}), rounding))
      EXPECT_EQ(out.at("scale").bytes, scales) << rounding;
  };
  expect(ScaleRounding::floor, {127, 127, 127});
  expect(ScaleRounding::even, {127, 127, 128});
  expect(ScaleRounding::rceil, {127, 128, 128});
  expect(ScaleRounding::ceil, {128, 128, 128});
}

TEST(Quantization, Fp4TiesGoToEvenAndTheFirstElementIsTheLowNibble) {
  for (const Tensors& out :
       quantized(Format::mxfp4, blocks({{6, 0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5}}))) {
    EXPECT_EQ(first(out.at("y"), 4), (Bytes{0x07, 0x22, 0x44, 0x66}));
  }
  for (const Tensors& out : quantized(Format::mxfp4, blocks({{0.5, 6}})))
    EXPECT_EQ(out.at("y").bytes[0], 0x71);
  for (const Tensors& out : quantized(Format::mxfp4, Tensor({f32, {2, 3}}, {6, -1, -6, 1, 2, 4}))) {
    EXPECT_EQ(out.at("y").bytes, (Bytes{0xA7, 0x0F, 0x42, 0x06}));
  }
}

TEST(Quantization, Fp8CodesRoundAndSaturate) {
  for (const Tensors& out :
       quantized(Format::mxfp8_e4m3, blocks({{500, -1, 17, 19, 0x1p-9, 0x1p-10}}),
                 ScaleRounding::floor)) {
    EXPECT_EQ(first(out.at("y"), 6), (Bytes{0x7E, 0xB8, 0x58, 0x5A, 0x01, 0x00}));
  }
  for (const Tensors& out :
       quantized(Format::mxfp8_e5m2, blocks({{65000, -1, 9, 11, 0x1p-16}}), ScaleRounding::floor)) {
    EXPECT_EQ(first(out.at("y"), 5), (Bytes{0x7B, 0xBC, 0x48, 0x4A, 0x01}));
  }
}

TEST(Quantization, Fp6IsALittleEndianBitStream) {
  for (const Tensors& out : quantized(Format::mxfp6_e2m3, blocks({{7.5, 0.125, -1, 2}})))
    EXPECT_EQ(first(out.at("y"), 3), (Bytes{0x5F, 0x80, 0x42}));
  // A row ends on a whole byte, and the gap up to the next is not touched.
  for (const Tensors& out : quantized(Format::mxfp6_e2m3, filled({f32, {2, 2}}, -7.5)))
    EXPECT_EQ(out.at("y").bytes, (Bytes{0xFF, 0x0F, tools::poison, 0xFF, 0x0F}));
}

TEST(Quantization, Int8CountsSixtyFourthsAndIsSymmetric) {
  for (const Tensors& out :
       quantized(Format::mxint8, blocks({{-3.999, 2, 3.0 / 64, 5.0 / 64, -0.01}}),
                 ScaleRounding::floor)) {
    EXPECT_EQ(out.at("scale").bytes, Bytes{128});
    EXPECT_EQ(first(out.at("y"), 5), (Bytes{0x81, 64, 2, 2, 0}));
  }
  for (const Tensors& out : dequantized(Format::mxint8, raw(i8, 1, {0x80}), raw(e8m0, 1, {127})))
    EXPECT_TRUE(holds(out.at("y"), {-2}));
}

TEST(Quantization, AnE4m3ScaleAloneIsClamped) {
  const Tensor x({f32, {1}}, {6000});
  const QuantizeDescriptor d{.x = x.descriptor,
                             .y = TensorDescriptor(e2m1),
                             .scale = TensorDescriptor(e4m3),
                             .block = {.size = 16}};
  for (const Tensors& out : both(d, {{"x", x}})) {
    EXPECT_EQ(out.at("scale").bytes, Bytes{0x7E});
    EXPECT_TRUE(holds(restored(d, {}, out), {2688}));
  }
}

TEST(Quantization, Nvfp4ComputesItsTensorScaleFromTheFiniteValues) {
  const Tensor x = blocks({{inf}, {-5376, 2688}, {nan}});
  const QuantizeDescriptor d{
      .format = Format::nvfp4, .x = x.descriptor, .computed_tensor_scale = TensorDescriptor()};
  for (const Tensors& out : both(d, {{"x", x}})) {
    EXPECT_TRUE(holds(out.at("computed_tensor_scale"), {2}));
    EXPECT_EQ(out.at("scale").bytes, (Bytes{0x7F, 0x08, 0x7E, 0x08, 0x7F, 0x08}));
    EXPECT_EQ(out.at("y").bytes[16], 0x5F);
  }
  for (const Tensor& small : {filled({f32, {3}}, 1e-40), filled({f32, {0}}, 0)}) {
    QuantizeDescriptor least = d;
    least.x = small.descriptor;
    for (const Tensors& out : both(least, {{"x", small}}))
      EXPECT_TRUE(holds(out.at("computed_tensor_scale"), {0x1p-120}));
  }
}

TEST(Quantization, AGivenTensorScaleIsRaisedInBothDirections) {
  const Tensor x({f32, {2}}, {0x6p-120, 0x1p-120});
  const QuantizeDescriptor d{
      .format = Format::nvfp4, .x = x.descriptor, .tensor_scale = TensorDescriptor()};
  for (const double given : {0x1p-120, 1e-44}) {
    const Tensors inputs = {{"x", x}, {"tensor_scale", filled({f32, {1}}, given)}};
    for (const Tensors& out : both(d, inputs)) {
      EXPECT_EQ(out.at("scale").bytes, Bytes{0x38}) << given;
      EXPECT_TRUE(holds(restored(d, inputs, out), x.values())) << given;
    }
  }
}

TEST(Quantization, ATensorScaleThatIsNotPositiveGivesNan) {
  Values values(32, 0);
  values[0] = 1;
  const Tensor x({f32, {32}}, values);
  const QuantizeDescriptor d{
      .format = Format::nvfp4, .x = x.descriptor, .tensor_scale = TensorDescriptor()};
  for (const double given : {0.0, -1.0, nan}) {
    // A caller's amax / 2688 is 0 for a tensor of zeros, so with 0 a block of zeros comes back.
    Values expected(16, nan);
    expected.resize(32, given == 0 ? 0 : nan);
    const Tensors inputs = {{"x", x}, {"tensor_scale", filled({f32, {1}}, given)}};
    for (const Tensors& out : both(d, inputs))
      EXPECT_TRUE(holds(restored(d, inputs, out), expected)) << given;

    const Tensors sound = run_checked(d, {{"x", x}, {"tensor_scale", filled({f32, {1}}, 1)}});
    EXPECT_TRUE(holds(restored(d, inputs, sound), expected)) << given;
  }
}

TEST(Quantization, FnuzHasNoNegativeZero) {
  const Tensor x({f32, {2}}, {240, -1e-7});
  const auto expect = [&](DataType element, const Bytes& codes) {
    const QuantizeDescriptor d{
        .format = Format::fp8_1x128, .x = x.descriptor, .y = TensorDescriptor(element)};
    for (const Tensors& out : both(d, {{"x", x}})) EXPECT_EQ(out.at("y").bytes, codes);
  };
  expect(e4m3_fnuz, {0x7F, 0x00});
  expect(e4m3, {0x7E, 0x80});
}

TEST(Quantization, AShortLastBlockEndsWithItsRow) {
  Values values(192, 1);
  values.resize(384, 448);
  for (const int64_t row_stride : {192, 256}) {
    const Tensor x({f32, {2, 192}, {row_stride, 1}}, values);
    for (const Tensors& out : quantized(Format::fp8_1x128, x)) {
      EXPECT_TRUE(holds(out.at("scale"), {1.0F / 448, 1.0F / 448, 1, 1}));
      EXPECT_EQ(out.at("y").bytes, Bytes(384, 0x7E));
    }
  }
}

TEST(Quantization, F32ScalesCanBePowersOfTwo) {
  const Tensor x({f32, {4, 1}}, {448, 449, 1e-40, 0});
  const QuantizeDescriptor d{
      .format = Format::fp8_1x128, .x = x.descriptor, .power_of_two_scale = true};
  for (const Tensors& out : both(d, {{"x", x}}))
    EXPECT_TRUE(holds(out.at("scale"), {1, 2, 0x1p-126, 1}));
}

TEST(Quantization, TiledScalesHaveTheirPlacesAndZerosBetween) {
  const Tensor x = filled({f32, {3, 96}}, 1);
  const auto expect = [&](ScaleLayout layout, std::size_t size, const std::vector<int>& places) {
    Bytes scales(size, 0);
    for (const int place : places) scales[place] = 127 - 8;
    const QuantizeDescriptor d{.format = Format::mxfp8, .x = x.descriptor, .scale_layout = layout};
    for (const Tensors& out : both(d, {{"x", x}}))
      EXPECT_EQ(out.at("scale").bytes, scales) << layout;
  };
  expect(ScaleLayout::tile128x4, 512, {0, 1, 2, 16, 17, 18, 32, 33, 34});
  expect(ScaleLayout::tile32x8, 256, {0, 64, 128, 4, 68, 132, 8, 72, 136});
  expect(ScaleLayout::tile32x8_pad256, 2048, {0, 64, 128, 4, 68, 132, 8, 72, 136});
}

TEST(Quantization, AScaleInALaterTile) {
  // Row 181 has the only block that is not zero: its 14th, of 20.
  Tensor x = filled({f32, {200, 640}}, 0);
  x.set(181 * 640 + 13 * 32, 256);
  const auto expect = [&](ScaleLayout layout, int place) {
    const QuantizeDescriptor d{.format = Format::mxfp8, .x = x.descriptor, .scale_layout = layout};
    for (const Tensors& out : both(d, {{"x", x}})) {
      const Bytes& scales = out.at("scale").bytes;
      EXPECT_EQ(std::ranges::find(scales, 127) - scales.begin(), place) << layout;
    }
  };
  expect(ScaleLayout::tile128x4, (5 + 3) * 512 + 21 * 16 + 4 + 1);
  expect(ScaleLayout::tile32x8, (15 + 1) * 256 + 64 + 5 * 4 + 2 + 1);
}

TEST(Quantization, RowAndColumnBlocksComeFromOneLaunch) {
  QuantizeDescriptor d{.format = Format::mxfp8,
                       .x = {bf16, {200, 160}},
                       .transpose = true,
                       .scale_layout = ScaleLayout::tile128x4};
  QuantizeDescriptor columns = d;
  columns.block.axis = 0;
  const Tensors inputs = tools::random_inputs(d);
  const Tensors by_rows = run_checked(d, inputs);
  const Tensors by_columns = run_checked(columns, inputs);

  d.column_y = d.column_scale = TensorDescriptor();
  EXPECT_EQ(Problem(d).schedule(), "square tiles (outputs: 2; grid 4)");
  const Tensors out = run_checked(d, inputs);
  for (const std::string name : {"y", "scale"}) {
    EXPECT_EQ(out.at(name).bytes, by_rows.at(name).bytes);
    EXPECT_EQ(out.at("column_" + name).bytes, by_columns.at(name).bytes);
  }
}

TEST(Quantization, ABlockThatIsNotFiniteSparesItsNeighbours) {
  const Tensor x = blocks({{1.5}, {1, nan}, {1, inf}, {3}});
  const Values expected = blocks({{1.5}, Values(32, nan), Values(32, nan), {3}}).values();
  for (QuantizeDescriptor d : kinds()) {
    d.x = x.descriptor;
    d.block.size = 32;
    for (const Tensors& out : both(d, {{"x", x}})) {
      if (out.at("scale").descriptor.data_type() == e8m0) {
        EXPECT_EQ(out.at("scale").bytes[1], 255);
        EXPECT_EQ(out.at("scale").bytes[2], 255);
      }
      EXPECT_TRUE(holds(restored(d, {}, out), expected, 1e-6)) << to_string(d);
    }
  }
}

TEST(Quantization, DecodesTheEndsOfTheScale) {
  const auto expect = [](std::uint8_t code, std::uint8_t scale, DataType type, double value) {
    for (const Tensors& out :
         dequantized(Format::mxfp8, raw(e4m3, 1, {code}), raw(e8m0, 1, {scale}), type))
      EXPECT_TRUE(holds(out.at("y"), {value}));
  };
  expect(0x38, 0, f32, 0x1p-127);
  expect(0x38, 255, f32, nan);
  expect(0x7F, 127, f32, nan);
  expect(0x7E, 254, f32, std::numeric_limits<float>::max());
  expect(0xFE, 140, f16, -65504);
}

}  // namespace
}  // namespace kernels::tests
