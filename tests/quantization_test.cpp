// Quantizations whose bytes are known, and exhaustive and random ones against the reference.
#include "tests/support.hpp"

#include <cstring>

namespace kernels::tests {
namespace {

using Format = BlockFormat;
constexpr auto formats = {Format::mxfp8_e4m3, Format::mxfp8_e5m2, Format::mxfp4};
constexpr auto roundings = {ScaleRounding::rceil, ScaleRounding::floor, ScaleRounding::ceil,
                            ScaleRounding::even};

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

TEST(Quantization, ZerosStayZeros) {
  for (const Format format : formats) {
    for (const Tensors& out : quantized(format, filled({f32, {128}}, 0))) {
      EXPECT_EQ(out.at("scale").bytes, Bytes(4, 0));
      for (const Tensors& back : dequantized(format, out.at("y"), out.at("scale")))
        EXPECT_TRUE(holds(back.at("y"), Values(128, 0)));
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

TEST(Quantization, ABlockThatIsNotFiniteSparesItsNeighbours) {
  for (const Format format : formats) {
    for (const Tensors& out : quantized(format, blocks({{1}, {1, nan}, {1, inf}, {2}}))) {
      EXPECT_EQ(out.at("scale").bytes[1], 255);
      EXPECT_EQ(out.at("scale").bytes[2], 255);
      const Values expected = blocks({{1}, Values(32, nan), Values(32, nan), {2}}).values();
      for (const Tensors& back : dequantized(format, out.at("y"), out.at("scale")))
        EXPECT_TRUE(holds(back.at("y"), expected));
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

TEST(Quantization, EverySixteenBitInput) {
  for (const DataType type : {f16, bf16}) {
    // In order, a block holds neighbours. With a stride, it holds every magnitude.
    for (const Dims& strides : {Dims{32, 1}, Dims{1, 2048}}) {
      Tensor x(TensorDescriptor(type, {2048, 32}, strides));
      for (std::size_t bits = 0; bits < 65536; ++bits) std::memcpy(&x.bytes[2 * bits], &bits, 2);
      if (strides[0] == 1) {
        for (int64_t i = 0; i < 65536; ++i) x.set(i, std::isfinite(x.at(i)) ? x.at(i) : 0);
      }
      for (const Format format : formats) {
        for (const ScaleRounding rounding : roundings) {
          QuantizeDescriptor d = *infer(
              QuantizeDescriptor{.format = format, .x = {type, {2048, 32}}, .rounding = rounding});
          d.x = x.descriptor;
          run_checked(d, {{"x", x}});
        }
      }
    }
  }
}

TEST(Quantization, EveryCodeUnderEveryScale) {
  for (const Format format : formats) {
    const QuantizeDescriptor d =
        *infer(QuantizeDescriptor{.format = format, .x = {f32, {256, 512}}});
    Tensor codes(d.y);
    Tensor scales(d.scale);
    for (std::size_t i = 0; i < codes.bytes.size(); ++i)
      codes.bytes[i] = static_cast<std::uint8_t>(i);
    for (std::size_t i = 0; i < scales.bytes.size(); ++i)
      scales.bytes[i] = static_cast<std::uint8_t>(i / 16);
    for (const DataType type : {f16, bf16, f32}) dequantized(format, codes, scales, type);
  }
}

TEST(QuantizationProperty, AnyShapeThereAndBack) {
  for_seeds(200, [](Random& random) {
    const auto rank = static_cast<int>(random.between(1, 4));
    Dims dims = random_dims(random, rank, 20'000);
    if (random.one_in(40)) dims[random.between(0, rank - 1)] = 0;
    const DataType type = random.pick({f16, bf16, f32});
    QuantizeDescriptor d = *infer(QuantizeDescriptor{
        .format = random.pick(formats), .x = {type, dims}, .rounding = random.pick(roundings)});
    d.x.set_stride(random_strides(random, dims));
    d.scale.set_stride(random_strides(random, d.scale.dims()));
    if (rank > 1 && random.one_in(3)) {
      Dims padded = dims;
      padded.back() += random.between(1, 9);
      d.y.set_stride(TensorDescriptor(d.y.data_type(), padded).strides());
    }

    const Problem there(d);
    Tensors inputs = tools::random_inputs(there, random.bits());
    if (random.one_in(3)) sprinkle(random, inputs.at("x"), {nan, inf, -0.0, 1e-40, 3e38, 448, 6});
    const Tensors out = run_checked(there, inputs, random_placement(random, there));
    const Problem back(
        DequantizeDescriptor{.format = d.format, .x = d.y, .scale = d.scale, .y = d.x});
    run_checked(back, {{"x", out.at("y")}, {"scale", out.at("scale")}},
                random_placement(random, back));
  });
}

}  // namespace
}  // namespace kernels::tests
