#include "tools/driver/folder/scheme.hpp"

#include <kernels/text.hpp>

#include "tools/driver/bad_input.hpp"

#include <fmt/core.h>

#include <array>

namespace kernels::driver {
namespace {

using nlohmann::json;

// format, compression, codes_name, codes_dtype, scale_dtype, block_rows, block_columns,
// suits_experts
constexpr auto schemes = std::to_array<Scheme>({
    {BlockFormat::fp8_per_row, "float-quantized", "weight", "F8_E4M3", "F32", 1, 1, true},
    {BlockFormat::fp8_128x128, "float-quantized", "weight", "F8_E4M3", "F32", 128, 128, false},
    {BlockFormat::mxfp8, "mxfp8-quantized", "weight", "F8_E4M3", "U8", 1, 32, false},
    {BlockFormat::mxfp4, "mxfp4-pack-quantized", "weight_packed", "U8", "U8", 1, 32, true},
    {BlockFormat::nvfp4, "nvfp4-pack-quantized", "weight_packed", "U8", "F8_E4M3", 1, 16, false},
});

/// What the config says of the weights, or of the activations, which are quantized as they come.
json arguments_of(const Scheme& scheme, bool of_activations) {
  json arguments = {{"type", "float"},
                    {"num_bits", scheme.is_packed() ? 4 : 8},
                    {"symmetric", true},
                    {"dynamic", of_activations}};
  if (scheme.block_columns == 1) {
    arguments["strategy"] = of_activations ? "token" : "channel";
  } else if (scheme.block_rows > 1 && !of_activations) {
    arguments["strategy"] = "block";
    arguments["block_structure"] = {scheme.block_rows, scheme.block_columns};
  } else {
    arguments["strategy"] = scheme.format == BlockFormat::nvfp4 ? "tensor_group" : "group";
    arguments["group_size"] = scheme.block_columns;
  }
  if (scheme.format == BlockFormat::nvfp4) arguments["scale_dtype"] = "torch.float8_e4m3fn";
  if (scheme.is_mx()) arguments["scale_dtype"] = "torch.uint8";
  return arguments;
}

}  // namespace

const Scheme& scheme_for(BlockFormat format) {
  for (const Scheme& scheme : schemes) {
    if (scheme.format == format) return scheme;
  }
  throw BadInput(fmt::format(
      "--format is {}, but a folder takes fp8_per_row, fp8_128x128, mxfp8, mxfp4 or nvfp4",
      to_string(format)));
}

json quantization_config(const Scheme& scheme, const std::vector<std::string>& ignore) {
  // Activations in 4 bits lose much, and in NVFP4 they need calibration.
  const json group = {
      {"targets", {"Linear"}},
      {"format", scheme.compression},
      {"weights", arguments_of(scheme, false)},
      {"input_activations", scheme.is_packed() ? json() : arguments_of(scheme, true)}};
  return {{"quant_method", "compressed-tensors"},
          {"format", scheme.compression},
          {"quantization_status", "compressed"},
          {"config_groups", {{"group_0", group}}},
          {"ignore", ignore}};
}

}  // namespace kernels::driver
