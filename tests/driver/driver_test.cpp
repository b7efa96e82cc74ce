// The driver's flags, and what its commands make of random data and of files.
#include "tests/support/driver.hpp"

namespace kernels::tests {
namespace {

TEST_F(Driver, ToursAndRunsRandomData) {
  EXPECT_TRUE(ends("", 0, "MXFP4"));
  EXPECT_TRUE(ends("--help", 0, "dequantize"));
  EXPECT_TRUE(ends("--version", 0, "0." + std::to_string(KERNELS_VERSION_MINOR) + '.'));
  EXPECT_TRUE(
      ends("reduce --mode amax --axes -1,0 --indices --nan ignore --alpha 2 --beta -1 --out-type "
           "f32 --dims 4,5,6 --type F16",
           0, "times a copy"));
  EXPECT_TRUE(
      ends("batchnorm --phase backward --activation relu --slope 0.1 --dims 4x8x5x5 --layout "
           "channels_last",
           0, "matches"));
  EXPECT_TRUE(
      ends("batchnorm --phase training --mode per_activation --activation swish --beta 2 "
           "--residual --dims 4x8x5",
           0, "matches"));
  EXPECT_TRUE(ends(
      "quantize --format mxfp8 --rounding even --dims 3x5x70 --type bf16 --layout channels_last", 0,
      " dB"));
  EXPECT_TRUE(ends("dequantize --format mxfp4 --dims 3x71 --out-type bf16", 0, "matches"));
  EXPECT_TRUE(ends("dequantize --format nvfp4 --dims 3x71", 0, "matches"));
  EXPECT_TRUE(ends("quantize --format fp8_128x128 --element e5m2_fnuz --power-of-two --dims 130x71",
                   0, " dB"));
}

TEST_F(Driver, TakesFlagsAsPeopleTypeThem) {
  const auto means = [&](const std::string& plain, std::initializer_list<const char*> typed) {
    ASSERT_TRUE(ends("--print-json " + plain, 0, "kernels_format"));
    const std::string expected = log;
    for (const std::string command : typed)
      EXPECT_TRUE(ends("--print-json " + command, 0, expected));
  };
  means("reduce --mode avg --axes 1 --dims 128x256 --type f16",
        {"reduce --mode mean --axes 1 --dims 128,256 --type half",
         "reduce --mode=AVG --axes (1,) --dims (128,~256) --dtype torch.float16",
         "reduce --mode avg --axes [1] --dims [~128~,~256~] --type F16",
         "reduce --mode avg --axes 1 --dims 128~×~256 --type FP16"});
  means(
      "batchnorm --phase training --mode per_activation --activation swish --dims 4x3x5 --type "
      "bf16 --layout channels_last",
      {"batchnorm --phase Training --mode per-activation --activation SiLU --dims 4X3X5 --type "
       "bfloat16 --layout NHWC"});
  means("quantize --format mxfp6_e2m3 --dims 64 --type f32",
        {"quantize --format MXFP6-E2M3 --dims 64 --type float"});
}

TEST_F(Driver, RefusesBadFlags) {
  for (const std::string dims : {"[4,4", "(4,4]", "4~4", "4,,4", "[]", "4.5", "4k"})
    EXPECT_TRUE(ends("reduce --mode add --dims " + dims, 2, "must be whole numbers"));
  EXPECT_TRUE(ends("reduce --mode add --dims 99999999999999999999", 2, "too large a number"));
  EXPECT_TRUE(ends("reduce --mode median --dims 4", 2, "median"));
  EXPECT_TRUE(ends("reduce --mode add --dims 4x", 2, "--dims"));
  EXPECT_TRUE(ends("reduce --mode add", 2, "--dims"));
  EXPECT_TRUE(ends("reduce --mode add --axes 2 --dims 4x4", 2, "axes"));
  EXPECT_TRUE(ends("reduce --mode add --dims 1000000x1000000", 2, "4000.0 GB"));
  EXPECT_TRUE(ends("reduce --mode add --dims 1000000x1000000x1000", 2, "too large"));
  EXPECT_TRUE(ends("batchnorm --phase training --momentum 2 --dims 4x4", 2, "momentum"));
  EXPECT_TRUE(ends("quantize --format mxfp8 --dims 4 --frobnicate", 2, "--frobnicate"));
  EXPECT_TRUE(ends("quantize --format mxfp4 --dims 4 --tensor-scale 2", 2, "tensor_scale"));
  for (const std::string scale : {"0", "-1", "nan", "inf", "1e40", "2x"})
    EXPECT_TRUE(
        ends("quantize --format nvfp4 --dims 4 --tensor-scale=" + scale, 2, "--tensor-scale"));
}

TEST_F(Driver, QuantizesACheckpointAndRestoresIt) {
  write("model", model);
  ASSERT_TRUE(ends("quantize --format mxfp4 --input model --output small", 0, "[1/1] \"w\""));
  EXPECT_EQ(stored("small", "w"), bytes_of<std::uint8_t>({0xA7, 0x01, 0x62, 0x04}));
  EXPECT_EQ(stored("small", "w.scale"), bytes_of<std::uint8_t>({127, 128}));
  EXPECT_TRUE(ends("quantize --format mxfp4 --input small", 2, "is quantized"));

  ASSERT_TRUE(ends("dequantize --input small --output small", 0));
  const driver::Header header = driver::Reader("small").header();
  EXPECT_EQ(header.entries.size(), 3U);
  EXPECT_EQ(header.metadata, driver::Reader("model").header().metadata);
  for (const auto& [name, entry] : header.entries)
    EXPECT_EQ(stored("small", name), stored("model", name));
}

TEST_F(Driver, EveryFormatAndLayoutComesBack) {
  // Each of these is exact in every format, however the blocks fall.
  std::vector<float> values(std::size_t{131} * 3 * 15);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = i % 7 < 3 ? 6.0F : -6.0F;
  write("in", file_with({{"w", "F32", "[131,3,15]", bytes_of(values)}}));
  for (const std::string format :
       {"mxfp8_e5m2", "mxfp6_e2m3", "mxint8", "nvfp4 --tensor-scale 0.25",
        "fp8_128x128 --power-of-two", "int8_per_row --scale 0.5"}) {
    for (const char* layout :
         {"", " --axis 1 --transpose", " --axis 0 --block 4 --layout channels_last",
          " --axis -3 --transpose --scale-layout tile32x8"}) {
      if (format.starts_with("int8") && std::string(layout).ends_with("tile32x8")) continue;
      ASSERT_TRUE(
          ends("quantize --input in --output small --format " + format + layout, 0, "exact"));
      ASSERT_TRUE(ends("dequantize --input small --output out", 0));
      EXPECT_EQ(stored("out", "w"), bytes_of(values)) << format << layout;
      EXPECT_EQ(driver::Reader("out").header().entries.size(), 1U);
    }
  }
}

TEST_F(Driver, ScalesPerTensorAndPerMatrixComeBack) {
  std::vector<float> values(std::size_t{2} * 4 * 32, 2688);
  std::fill(values.begin() + 128, values.end(), -21.0F);
  write("in", file_with({{"w", "F32", "[2,4,32]", bytes_of(values)}}));
  const auto expect = [&](const std::string& format, const char* name,
                          const std::vector<float>& scales) {
    ASSERT_TRUE(ends("quantize --input in --output small --format " + format, 0, "exact"));
    EXPECT_EQ(stored("small", name), bytes_of(scales));
    ASSERT_TRUE(ends("dequantize --input small --output out", 0));
    EXPECT_EQ(stored("out", "w"), bytes_of(values)) << format;
  };
  expect("nvfp4 --tensor-scale per_matrix", "w.tensor_scale", {1, 0x1p-7});
  expect("fp8_per_tensor", "w.scale", {6});
  expect("fp8_per_tensor --element e4m3_fnuz --max-value 224", "w.scale", {12});
}

TEST_F(Driver, RunsAProducerOnRandomData) {
  for (const std::string flags :
       {"rms_norm --residual --zero-centered-weight --format fp8_per_row --amax-upper-bound 3",
        "layer_norm --epsilon 0.1 --unquantized --format mxfp4",
        "silu_mul --format int8_per_tensor --scale 2"}) {
    EXPECT_TRUE(
        ends("quantize --dims 5x96 --type bf16 --producer " + flags, 0, "the bytes are exact"));
  }
  EXPECT_TRUE(ends("quantize --dims 5x96 --format mxfp8 --producer none", 0));
  EXPECT_TRUE(ends("quantize --dims 5x96 --format nvfp4 --producer silu_mul", 2, "--tensor-scale"));
  EXPECT_TRUE(ends("dequantize --dims 5x96 --format fp8_per_row --scale-type bf16", 0));
  EXPECT_TRUE(ends("quantize --dims 5x96 --format mxfp8 --residual", 2, "--producer"));
  EXPECT_TRUE(ends("quantize --input in --format mxfp8 --producer rms_norm", 2, "--dims"));
  EXPECT_TRUE(ends("quantize --dims 5x96 --format fp8_per_row --scale 0", 2, "--scale is '0'"));
}

TEST_F(Driver, StoresCodesAsTheyLieButWithoutGaps) {
  write("model", model);
  ASSERT_TRUE(
      ends("quantize --format mxfp6_e2m3 --axis 0 --transpose --input model --output out", 0));
  EXPECT_EQ(driver::Reader("out").entry("w").shape, (Dims{3, 2}));
  EXPECT_EQ(stored("out", "w"), bytes_of<std::uint8_t>({0x1C, 0x04, 0x24, 0x06, 0x04, 0x06}));
  EXPECT_EQ(driver::Reader("out").entry("w.scale").shape, (Dims{3, 1}));

  ASSERT_TRUE(ends("quantize --format nvfp4 --tensor-scale auto --input model --output out", 0));
  EXPECT_EQ(stored("out", "w.tensor_scale"), bytes_of<float>({8.0F / 2688}));
}

TEST_F(Driver, ReducesAFile) {
  write("model", model);
  ASSERT_TRUE(ends("reduce --mode max --axes 1 --indices --input model --output out", 0));
  EXPECT_EQ(driver::Reader("out").entry("w").shape, (Dims{2, 1}));
  EXPECT_EQ(stored("out", "w"), bytes_of<float>({6, 8}));
  EXPECT_EQ(stored("out", "w.indices"), bytes_of<int64_t>({0, 1}));
  EXPECT_EQ(stored("out", "b"), stored("model", "b"));
  EXPECT_TRUE(
      ends("reduce --mode max --axes 1 --indices --input out --output again", 2, "\"w.indices\""));
}

TEST_F(Driver, IntegerResultsWidenUnlessTheirTypeIsGiven) {
  write("in", file_with({{"bytes", "I8", "[100]", std::string(100, 100)},
                         {"signed", "I8", "[2]", "\x80\x01"},
                         {"large", "I32", "[4]", bytes_of(std::vector(4, 1 << 30))},
                         {"bits", "I32", "[4]", bytes_of<int>({0, 1, 0, 1})}}));
  const auto result = [&](const std::string& flags, const std::string& name) {
    EXPECT_TRUE(ends("reduce --input in --output out --mode " + flags, 0));
    return stored("out", name);
  };
  EXPECT_EQ(result("add", "bytes"), bytes_of<int64_t>({10'000}));
  EXPECT_EQ(result("add", "large"), bytes_of<int64_t>({4'294'967'296}));
  EXPECT_EQ(result("amax", "signed"), bytes_of<int64_t>({128}));
  EXPECT_EQ(result("avg", "bits"), bytes_of<double>({0.5}));
  EXPECT_EQ(result("norm2", "bytes"), bytes_of<double>({1000}));
  EXPECT_EQ(result("min", "signed"), "\x80");
  EXPECT_EQ(result("max --alpha 2.5", "bytes"), bytes_of<double>({250}));
  EXPECT_EQ(result("add --out-type i8", "bytes"), "\x7F");
}

TEST_F(Driver, ReducesValuesNearTheLimitOfF32InF64) {
  write("in", file_with({{"x", "F32", "[4]", bytes_of(std::vector(4, 3e38F))}}));
  EXPECT_TRUE(ends("reduce --mode avg --input in", 1, "give --compute-type f64"));
  ASSERT_TRUE(ends("reduce --mode avg --compute-type f64 --input in --output out", 0));
  EXPECT_EQ(stored("out", "x"), bytes_of<float>({3e38F}));
}

TEST_F(Driver, NormalizesWithAStateDictAndLosesNoTensor) {
  const auto pair = [](float first, float second) { return bytes_of<float>({first, second}); };
  for (const std::string layer : {"", "bn1."}) {
    const std::vector<StoredTensor> given = {
        {"x", "F32", "[1,2,2]", bytes_of<float>({1, 3, 8, 4})},
        {layer + "weight", "F32", "[2]", pair(2, 3)},
        {layer + "bias", "F32", "[2]", pair(10, 20)},
        {layer + "running_mean", "F32", "[2]", pair(1, 4)},
        {layer + "running_var", "F32", "[2]", pair(4, 16)},
        {layer + "num_batches_tracked", "I64", "[]", bytes_of<int64_t>({7})}};
    write("in", file_with(given));
    ASSERT_TRUE(
        ends("batchnorm --phase training --epsilon 0 --momentum 0.5 --input in --output out", 0));
    EXPECT_EQ(stored("out", "y"), bytes_of<float>({8, 12, 23, 17}));
    EXPECT_EQ(stored("out", layer + "running_mean"), pair(1.5, 5));
    EXPECT_EQ(stored("out", layer + "running_var"), pair(3, 12));

    ASSERT_TRUE(ends("batchnorm --phase inference --epsilon 0 --input in --output in", 0));
    EXPECT_EQ(stored("in", "y"), bytes_of<float>({10, 12, 23, 20}));
    for (const StoredTensor& tensor : given) EXPECT_EQ(stored("in", tensor.name), tensor.bytes);
    EXPECT_TRUE(ends("batchnorm --phase inference --input in --output in", 2, "named \"y\""));
  }
}

TEST_F(Driver, NormalizesWhatItsOwnTrainingWrote) {
  const auto one = [](const std::string& name, float value, const std::string& shape = "[1]") {
    return StoredTensor{name, "F32", shape, bytes_of<float>({value})};
  };
  const StoredTensor x{"x", "F32", "[3,1]", bytes_of<float>({1, 2, 3})};
  for (const std::vector<StoredTensor>& tensors : std::vector<std::vector<StoredTensor>>{
           {x, one("bn.weight", 2), one("bn.bias", 10), one("conv.weight", 5, "[1,1]"),
            one("conv.bias", 7)},
           {x, one("scale", 2), one("bias", 10), one("mean", 2), one("variance", 1)}}) {
    write("in", file_with(tensors));
    ASSERT_TRUE(ends("batchnorm --phase training --momentum 1 --input in --output trained", 0));
    ASSERT_TRUE(ends("batchnorm --phase inference --epsilon 0 --input trained --output out", 0));
    EXPECT_EQ(stored("out", "y"), bytes_of<float>({8, 10, 12})) << tensors[1].name;
  }
}

TEST_F(Driver, RefusesAStateDictThatCouldBeReadInTwoWays) {
  const StoredTensor x{"x", "F32", "[2,1]", bytes_of<float>({1, 3})};
  const std::string one = bytes_of<float>({1});
  write("in", file_with({x, {"weight", "F32", "[1]", one}, {"gamma", "F32", "[1]", one}}));
  EXPECT_TRUE(ends("batchnorm --phase training --input in", 2, "could both be the scale"));
  write("in", file_with({x, {"a.weight", "F32", "[1]", one}, {"b.weight", "F32", "[1]", one}}));
  EXPECT_TRUE(ends("batchnorm --phase training --input in", 2, "batchnorm takes one"));
}

TEST_F(Driver, NormalizesAFileInEitherLayout) {
  write("in", file_of(R"({"x":{"dtype":"F32","shape":[1,2,2],"data_offsets":[0,16]},
                          "scale":{"dtype":"F32","shape":[2],"data_offsets":[16,24]}})",
                      bytes_of<float>({1, 3, 8, 4, 1, 2})));
  for (const std::string layout : {"packed", "channels_last"}) {
    ASSERT_TRUE(ends(
        "batchnorm --phase training --epsilon 0 --momentum 0.5 --input in --output out --layout " +
            layout,
        0));
    EXPECT_EQ(stored("out", "y"), bytes_of<float>({-1, 1, 2, -2}));
    EXPECT_EQ(stored("out", "running_mean"), bytes_of<float>({1, 3}));
  }
  EXPECT_TRUE(ends("batchnorm --phase inference --input in", 2, "no tensor \"mean\""));
  EXPECT_TRUE(ends("batchnorm --phase backward --input in", 2, "no tensor \"dy\""));
}

}  // namespace
}  // namespace kernels::tests
