#include "tools/driver/folder/stored_blocks.hpp"

#include "tools/driver/bad_input.hpp"
#include "tools/driver/folder/config.hpp"

#include <fmt/core.h>

#include <limits>
#include <string>

namespace kernels::driver {
namespace {

using nlohmann::json;

void require_decodable(bool holds, const char* key, const json& value) {
  require(holds,
          fmt::format("the quantization_config has the {} {}, which dequantize does not read", key,
                      value.dump()));
}

std::int64_t extent_in(const char* key, const json& value) {
  require_decodable(
      value.is_number_unsigned() && value > 0 && value <= std::numeric_limits<int>::max(), key,
      value);
  return value;
}

StoredBlock block_in(const json& object, const char* key) {
  const json& extents = member(object, key);
  require_decodable(extents.is_array() && extents.size() == 2, key, extents);
  return {extent_in(key, extents[0]), extent_in(key, extents[1])};
}

StoredBlock block_of_weights(const json& weights) {
  const json& bits = member(weights, "num_bits");
  const bool is_float = member(weights, "type") == "float";
  require_decodable(bits == 8 || (bits == 4 && is_float), "weights", weights);
  require_decodable(member(weights, "symmetric") != false, "weights", weights);
  const json& strategy = member(weights, "strategy");
  if (strategy == "tensor") return {};
  if (strategy == "channel") return {.rows = 1};
  if (strategy == "block") return block_in(weights, "block_structure");
  require_decodable(strategy == "group" || strategy == "tensor_group", "strategy", strategy);
  return {1, extent_in("group_size", member(weights, "group_size"))};
}

std::vector<StoredBlock> compressed_tensors_blocks(const json& config) {
  // Rotated weights are right only with the rotations, which a plain model does not apply.
  const json& transforms = member(config, "transform_config");
  require_decodable(transforms.empty(), "transform_config", transforms);
  const json& sparsity = member(member(config, "sparsity_config"), "format");
  require_decodable(sparsity.is_null() || sparsity == "dense", "sparsity format", sparsity);

  std::vector<StoredBlock> blocks;
  for (const json& group : member(config, "config_groups")) {
    const json& own_format = member(group, "format");
    const json& format = own_format.is_null() ? member(config, "format") : own_format;
    require_decodable(format != "pack-quantized", "format", format);
    if (const json& weights = member(group, "weights"); !weights.is_null())
      blocks.push_back(block_of_weights(weights));
  }
  return blocks;
}

}  // namespace

std::vector<StoredBlock> stored_blocks_in(const json& quantization_config) {
  const json& config = quantization_config;
  const json& method = member(config, "quant_method");
  if (method == "compressed-tensors") return compressed_tensors_blocks(config);
  require_decodable(method == "fp8" || method == "mxfp8", "quant_method", method);
  if (!member(config, "weight_block_size").is_null())
    return {block_in(config, "weight_block_size")};
  return {method == "fp8" ? StoredBlock{} : StoredBlock{1, 32}};
}

}  // namespace kernels::driver
