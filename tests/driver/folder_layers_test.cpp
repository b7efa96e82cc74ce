// What the driver makes of a model folder's tensors. tests/outside loads such folders.
#include "tests/support/model_folder.hpp"

namespace kernels::tests {
namespace {

double squared_error(const StoredTensor& original, const std::string& file) {
  const std::vector<float> restored = floats_in(stored(file, original.name));
  double sum = 0;
  for (std::size_t i = 0; const float value : floats_in(original.bytes))
    sum += std::pow(value - restored.at(i++), 2);
  return sum;
}

TEST_F(Folder, QuantizesTheLinearLayersAlone) {
  const Shard copied = {weight("model.embed_tokens"),
                        weight("lm_head"),
                        weight("model.layers.0.mlp.gate"),
                        weight("model.layers.0.novelty"),
                        weight("model.layers.0.self_attn.o_proj", 32, 48),
                        weight("vision_tower.layers.0.mlp.down_proj"),
                        {"model.layers.0.norm.weight", "F32", "[1]", "1234"},
                        {"model.layers.0.mlp.experts.down_proj", "F32", "[1,1,1]", "1234"}};
  write_model({{weight("model.layers.0.mlp.gate_proj")}, copied});
  ASSERT_TRUE(ends(quantize_to_out + "mxfp4", 0, "Quantized 1 tensor:"));
  for (const char* reason : {"a router", "no multiple of 32", "a tower", "stacked experts",
                             "not known to be a Linear", "outside the blocks"})
    EXPECT_NE(log.find(reason), log.npos) << reason;
  for (const StoredTensor& tensor : copied)
    EXPECT_TRUE(stored("out/1.safetensors", tensor.name) == tensor.bytes) << tensor.name;

  const nlohmann::json index = json_in("out/model.safetensors.index.json");
  EXPECT_EQ(index["weight_map"].size(), copied.size() + 2);
  EXPECT_EQ(index["weight_map"]["model.layers.0.mlp.gate_proj.weight_packed"], "0.safetensors");
  EXPECT_EQ(index["metadata"]["total_size"], 5 * 8192 + 6144 + 8 + 1024 + 64);
}

TEST_F(Folder, FusedLayersShareTheirGlobalScaleAcrossShards) {
  const auto peaking_at = [](const std::string& layer, float amax) {
    StoredTensor tensor = weight("layers.0." + layer);
    tensor.bytes.replace(400, 4, bytes_of<float>({-amax}));
    return Shard{tensor};
  };
  write_model({peaking_at("attn.q_proj", 1), peaking_at("attn.k_proj", 4),
               peaking_at("attn.v_proj", 2), peaking_at("attn.o_proj", 0.5F),
               peaking_at("mlp.gate_proj", 1), peaking_at("mlp.up_proj", 8)});
  ASSERT_TRUE(ends(quantize_to_out + "nvfp4", 0));
  const auto global_scale = [](int shard, const std::string& layer) {
    return floats_in(stored(fmt::format("out/{}.safetensors", shard),
                            "layers.0." + layer + ".weight_global_scale"))
        .at(0);
  };
  EXPECT_EQ(global_scale(0, "attn.q_proj"), 672);
  EXPECT_EQ(global_scale(1, "attn.k_proj"), 672);
  EXPECT_EQ(global_scale(2, "attn.v_proj"), 672);
  EXPECT_EQ(global_scale(3, "attn.o_proj"), 5376);
  EXPECT_EQ(global_scale(4, "mlp.gate_proj"), 336);
  EXPECT_EQ(global_scale(5, "mlp.up_proj"), 336);
}

TEST_F(Folder, TheDefaultScalesKeepWeightsBest) {
  const StoredTensor original = weight("layers.0.fc1", 128, 256);
  write_model({{original}});
  const auto error_of = [&](const std::string& flags) {
    EXPECT_TRUE(ends(quantize_to_out + flags, 0));
    EXPECT_TRUE(ends("dequantize --out-type f32 --input out --output back", 0));
    const double error = squared_error(original, "back/0.safetensors");
    for (const char* folder : {"out", "back"}) fs::remove_all(folder);
    return error;
  };
  EXPECT_LT(error_of("nvfp4"), 0.8 * error_of("nvfp4 --no-mse-scale"));
  EXPECT_LT(error_of("fp8_per_row --check all"), 0.9 * error_of("fp8_per_row --no-mse-scale"));
  EXPECT_LT(error_of("fp8_per_row"), error_of("fp8_per_row --power-of-two"));
  EXPECT_EQ(error_of("mxfp4"), error_of("mxfp4 --rounding even"));
  EXPECT_LT(error_of("mxfp4"), error_of("mxfp4 --rounding rceil"));
}

TEST_F(Folder, AWeightOfSeveralChunksGetsTheBytesOfAWholeOne) {
  const StoredTensor original = weight("layers.0.fc1", 1152, 4096);
  write_model({{original}});
  ASSERT_TRUE(ends(quantize_to_out + "fp8_128x128 --no-mse-scale", 0, "some rows of each weight"));
  ASSERT_TRUE(ends("quantize --format fp8_128x128 --input in/0.safetensors --output whole", 0,
                   "Only kernels-driver"));
  EXPECT_TRUE(stored("out/0.safetensors", original.name) == stored("whole", original.name));
  EXPECT_TRUE(stored("out/0.safetensors", original.name + "_scale") ==
              stored("whole", original.name + ".scale"));
}

TEST_F(Folder, SkippingALayerSkipsThoseFusedWithIt) {
  write_model({{weight("layers.0.q_proj"), weight("layers.0.k_proj"), weight("layers.0.o_proj")}});
  ASSERT_TRUE(ends(quantize_to_out + "mxfp8 --skip layers.0.k_proj", 0,
                   "fused with a layer that is not quantized: \"layers.0.q_proj.weight\""));
  EXPECT_EQ(driver::Reader("out/0.safetensors").header().entries.size(), 4U);
}

TEST_F(Folder, SkippingAModuleSkipsAllWithinIt) {
  write_model({{weight("layers.1.attn.o_proj"), weight("layers.1.fc1"), weight("layers.10.fc1")}});
  ASSERT_TRUE(ends(quantize_to_out + "mxfp8 --skip layers.1 --skip lm_head", 0,
                   "--skip: \"layers.1.attn.o_proj.weight\" and 1 more"));
  EXPECT_NE(log.find("Quantized 1 tensor:"), log.npos);
}

TEST_F(Folder, TheConfigHasTheTypeThatWeightsAreRestoredIn) {
  const auto config_with = [](const std::string& type) {
    return nlohmann::json{{"torch_dtype", type},
                          {"text_config", {{"model_type", "llama"}, {"dtype", type}}}};
  };
  write_model({{weight("layers.0.fc1")}}, config_with("float16").dump());
  ASSERT_TRUE(ends(quantize_to_out + "nvfp4", 0));
  ASSERT_TRUE(ends("dequantize --input out --output usual", 0));
  EXPECT_EQ(json_in("usual/config.json"), config_with("bfloat16"));
  ASSERT_TRUE(ends("dequantize --out-type f32 --input out --output wide", 0));
  EXPECT_EQ(json_in("wide/config.json"), config_with("float32"));
}

TEST_F(Folder, RefusesWhatWouldLoadWrong) {
  write_model({{weight("h.0.attn.c_attn")}}, R"({"model_type": "gpt2"})");
  expect_refused(quantize_to_out + "mxfp8", "Conv1D");
  write_model({{weight("layers.0.mlp.experts.0.up_proj"), weight("layers.0.o_proj")}});
  expect_refused(quantize_to_out + "nvfp4", "give --format fp8_per_row or mxfp4");
  expect_refused(quantize_to_out + "mxfp4 --skip *experts*", "drops such experts");
  write_model({{weight("layers.0.fc1")}}, R"({"text_config": {"model_type": "llama4_text"}})");
  expect_refused(quantize_to_out + "mxfp8", "the layers of a llama4_text model");
  write_model({{weight("layers.0.fc1")}}, R"({"model_type": "t5"})");
  expect_refused(quantize_to_out + "mxfp4", "give an 8-bit --format");
  write_model({{weight("h.0.c_fc_0"), weight("h.1.c_fc_0")}}, R"({"model_type": "exaone"})");
  expect_refused(quantize_to_out + "mxfp8 --skip h.0", "renames the layers");
  write_small_model();
  expect_refused(quantize_to_out + "mxfp8 --skip re:.*proj", "no regular expression");
  expect_refused(quantize_to_out + "fp8_128x128", "no multiple of 128");
  expect_refused(quantize_to_out + "mxfp6_e2m3", "a folder takes fp8_per_row");
  expect_refused(quantize_to_out + "mxfp8 --scale-layout tile128x4", "is not for a folder");
  expect_refused(quantize_to_out + "mxfp8 --skip nothing", "matches no tensor");
  expect_refused("dequantize --input in --output out", "is not quantized");
  ASSERT_TRUE(ends(quantize_to_out + "mxfp8", 0));
  expect_refused("quantize --format mxfp4 --input out --output again", "already quantized");
}

TEST_F(Folder, RefusesAWeightThatIsNotFinite) {
  for (const double special : {nan, -inf}) {
    StoredTensor spoiled = weight("layers.0.fc1");
    spoiled.bytes.replace(400, 4, bytes_of<float>({static_cast<float>(special)}));
    write_model({{spoiled, weight("layers.0.fc2")}});
    for (const char* format : {"fp8_per_row", "mxfp8", "mxfp4", "nvfp4"})
      expect_refused(quantize_to_out + format, "\"layers.0.fc1.weight\" holds NaN or an infinity");
  }
  EXPECT_TRUE(ends(quantize_to_out + "nvfp4 --skip *fc1", 0));
}

TEST_F(Folder, DequantizeTakesShortLastBlocksAndScalesInAnotherShard) {
  // The codes of 1, 2, 3 and 4, in blocks of 2 by 2.
  const StoredTensor codes{"w.weight", "F8_E4M3", "[3,3]", "\x38\x40\x44\x48\x38\x40\x44\x48\x38"};
  const std::string config =
      R"({"quantization_config": {"quant_method": "fp8", "weight_block_size": [2, 2]}})";
  write_model(
      {{codes}, {{"w.weight_scale_inv", "F32", "[2,2]", bytes_of<float>({1, 10, 100, 1000})}}},
      config);
  ASSERT_TRUE(ends("dequantize --out-type f32 --input in --output back", 0));
  EXPECT_EQ(floats_in(stored("back/0.safetensors", "w.weight")),
            (std::vector<float>{1, 2, 30, 4, 1, 20, 300, 400, 1000}));
  EXPECT_EQ(files_in("back"),
            (Names{"0.safetensors", "config.json", "model.safetensors.index.json"}));

  write_model({{codes, {"w.weight_scale_inv", "F32", "[1,2]", "12345678"}}}, config);
  expect_refused("dequantize --input in --output out", "no format that the config declares");
  write_model({{codes}}, config);
  expect_refused("dequantize --input in --output out", "part of no weight");
  write_model({{codes}}, R"({"quantization_config": {"quant_method": "gptq"}})");
  expect_refused("dequantize --input in --output out", "quant_method \"gptq\"");
}

}  // namespace
}  // namespace kernels::tests
