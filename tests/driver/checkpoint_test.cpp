// Which of a checkpoint's tensors the driver quantizes, and what it says of them.
#include "tests/support/driver.hpp"

namespace kernels::tests {
namespace {

StoredTensor matrix(const std::string& name) {
  return {name, "F32", "[64,64]", bytes_of(normal_values(4096, 1, 4096))};
}

double decibels_between(const std::vector<float>& signal, const std::string& restored_bytes) {
  EXPECT_EQ(restored_bytes.size(), signal.size() * sizeof(float));
  const std::vector<float> restored = floats_in(restored_bytes);
  double energy = 0;
  double noise = 0;
  for (std::size_t i = 0; i < signal.size(); ++i) {
    energy += std::pow(signal[i], 2);
    noise += std::pow(signal[i] - restored.at(i), 2);
  }
  return 10 * std::log10(energy / noise);
}

TEST_F(Driver, Nvfp4KeepsWeightsOfAnySize) {
  for (const double deviation : {0.001, 0.02, 3000.0}) {
    const std::vector<float> weights = normal_values(65'536, deviation, 65'536);
    write("in", file_with({{"w", "F32", "[256,256]", bytes_of(weights)}}));
    ASSERT_TRUE(ends("quantize --format nvfp4 --input in --output small", 0));
    ASSERT_TRUE(ends("dequantize --input small --output out", 0));
    EXPECT_NEAR(decibels_between(weights, stored("out", "w")), 20.4, 0.2) << deviation;
  }
}

TEST_F(Driver, RefusesWhatAnotherToolHasQuantized) {
  const auto codes = [](const std::string& name, const std::string& type) {
    return StoredTensor{name, type, "[4,4]", std::string(type == "I32" ? 64 : 16, '8')};
  };
  for (const std::vector<StoredTensor>& tensors : std::vector<std::vector<StoredTensor>>{
           {codes("w.weight", "F8_E4M3"), matrix("w.weight_scale_inv")},
           {matrix("w.weight_scale_inv")},
           {codes("w.weight", "I8"), matrix("embedding")},
           {codes("w.weight_packed", "U8"), matrix("embedding")},
           {codes("w.qweight", "I32"), matrix("w.scales")},
           {codes("w.W_q", "U8"), matrix("w.scale"), matrix("w.zero")},
           {codes("w_blocks", "U8"), codes("w_scales", "U8"), matrix("embedding")}}) {
    write("in", file_with(tensors));
    EXPECT_TRUE(ends("quantize --format mxfp4 --input in --output out", 2, "already quantized"))
        << tensors[0].name;
    EXPECT_FALSE(fs::remove("out"));
  }
  write("in",
        file_with({codes("causal_mask", "U8"), matrix("logit_scale"), matrix("attn.qweight")}));
  EXPECT_TRUE(ends("quantize --format mxfp4 --input in", 0, "Quantized 2 tensors"));
}

TEST_F(Driver, CopiesAMask) {
  for (const double special : {-inf, nan, double{std::numeric_limits<float>::lowest()}}) {
    std::vector<float> mask(std::size_t{600} * 512);
    mask.back() = static_cast<float>(special);
    write("in", file_with({matrix("w"), {"mask", "F32", "[600,512]", bytes_of(mask)}}));
    ASSERT_TRUE(ends("quantize --format mxfp8 --input in --output small", 0,
                     "copied \"mask\": holds NaN, an infinity or"));
    ASSERT_TRUE(ends("dequantize --input small --output out", 0));
    EXPECT_TRUE(stored("out", "mask") == bytes_of(mask));
  }
}

TEST_F(Driver, MakesNoTensorLarger) {
  write("in", file_with({matrix("w"),
                         {"conv", "F32", "[128,64,1,1]", bytes_of(normal_values(8192, 1, 8192))}}));
  ASSERT_TRUE(ends("quantize --format mxfp4 --scale-layout tile128x4 --input in --output out", 0,
                   "copied \"conv\": would not get smaller"));
  EXPECT_TRUE(stored("out", "conv") == stored("in", "conv"));
  EXPECT_LT(fs::file_size("out"), fs::file_size("in"));
}

TEST_F(Driver, SkipsTensorsByNameOrPattern) {
  write("in", file_with({matrix("embed.weight"), matrix("layers.0.weight"),
                         matrix("layers.1.weight"), matrix("head[0]"), matrix("head0")}));
  for (const std::string command : {"quantize --format mxfp8", "reduce --mode add"}) {
    ASSERT_TRUE(ends(
        command + " --skip *embed* --skip head[0] --skip layers.1.weight --input in --output out",
        0));
    for (const auto& [name, skipped] : std::map<std::string, bool>{{"embed.weight", true},
                                                                   {"layers.0.weight", false},
                                                                   {"layers.1.weight", true},
                                                                   {"head[0]", true},
                                                                   {"head0", false}}) {
      EXPECT_EQ(stored("out", name) == stored("in", name), skipped) << command << ": " << name;
    }
    EXPECT_TRUE(ends(command + " --skip embed --input in", 2, "matches no tensor"));
  }
}

TEST_F(Driver, GivesEachTensorOneLineAndEndsWithASummary) {
  write("in", file_with({{"exact", "F32", "[64,64]", bytes_of(std::vector(4096, 1.0F))},
                         matrix("noisy"),
                         matrix("kept"),
                         {"a.bias", "F32", "[1]", "1234"},
                         {"b.bias", "F32", "[1]", "1234"}}));
  ASSERT_TRUE(ends("quantize --format mxfp8 --skip kept --input in --output out", 0));
  for (const char* words : {"[1/2] \"exact\": f32 [64, 64], the values are exact\n[2/2] \"noisy\"",
                            "Quantized 2 tensors: 32.8 kB to 8.4 kB\n",
                            "  the worst is \"noisy\": signal-to-noise ratio 31.",
                            "Copied 3 tensors unchanged: 16.4 kB\n", "  --skip: \"kept\"\n",
                            "  fewer than 2 dims: \"a.bias\" and 1 more\n", "Wrote out: "}) {
    EXPECT_NE(log.find(words), log.npos) << words << " is not in:\n" << log;
  }
}

}  // namespace
}  // namespace kernels::tests
