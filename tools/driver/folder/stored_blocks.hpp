// What a quantized model's config says of its weights' scales, whoever wrote it.
#pragma once

#include <nlohmann/json.hpp>

#include <cstdint>
#include <vector>

namespace kernels::driver {

/// The elements of a weight that share a scale. 0 stands for all along that side.
struct StoredBlock {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
};

/// Those that a `quantization_config` declares, of compressed-tensors or of transformers' `fp8`
/// and `mxfp8`. Throws BadInput for one whose weights are not just codes times scales.
std::vector<StoredBlock> stored_blocks_in(const nlohmann::json& quantization_config);

}  // namespace kernels::driver
