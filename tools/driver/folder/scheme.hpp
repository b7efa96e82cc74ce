// The compressed-tensors convention, which transformers, vLLM and SGLang load.
#pragma once

#include <kernels/quantization.hpp>

#include <nlohmann/json.hpp>

#include <cstdint>
#include <string>
#include <vector>

namespace kernels::driver {

/// How one of our formats is stored and declared.
struct Scheme {
  BlockFormat format;
  /// The config's name for the way that the codes are stored.
  const char* compression;
  /// The last part of the codes' name, and their safetensors type.
  const char* codes_name;
  const char* codes_dtype;
  const char* scale_dtype;
  /// What a layer's outputs and inputs must be multiples of.
  std::int64_t block_rows;
  std::int64_t block_columns;
  /// Whether transformers decodes experts in it, which it stacks as it loads them.
  bool suits_experts;

  bool is_mx() const { return format == BlockFormat::mxfp8 || format == BlockFormat::mxfp4; }
  bool has_f32_scales() const { return !is_mx() && format != BlockFormat::nvfp4; }
  bool is_packed() const { return format == BlockFormat::mxfp4 || format == BlockFormat::nvfp4; }
};

/// Throws BadInput for a format that the convention lacks.
const Scheme& scheme_for(BlockFormat format);

/// The value of config.json's `quantization_config`.
nlohmann::json quantization_config(const Scheme& scheme, const std::vector<std::string>& ignore);

}  // namespace kernels::driver
