// The arguments and the grid of each kernel. One that cannot take a problem, at the stage that
// `scaling` names, gives nothing.
#pragma once

#include "kernels/quantize/launch.hpp"
#include "src/quantize/blocks.hpp"
#include "src/quantize/tuning.hpp"

#include <optional>
#include <vector>

namespace kernels::detail::quantize {

std::optional<RowArgs> row_pass(Direction direction, DataType type, QuantizedTensor quantized,
                                const Tuning& tuning);
std::optional<TileArgs> tile_pass(Direction direction, DataType type,
                                  const std::vector<QuantizedTensor>& tensors,
                                  const Tuning& tuning);

/// Its stage is `accumulate` if it splits the scale blocks, and otherwise `compute`.
ScaleArgs scale_pass(DataType type, const QuantizedTensor& quantized, const Tuning& tuning);
Fp8MseScaleArgs fp8_mse_scale_pass(DataType type, const QuantizedTensor& quantized,
                                   const Tuning& tuning);
Nvfp4MseScaleArgs nvfp4_mse_scale_pass(DataType type, const QuantizedTensor& quantized);
ElementArgs element_pass(DataType type, const QuantizedTensor& quantized);

TensorScaleArgs tensor_scale_pass(const BlockScaled& problem, const Tuning& tuning);
/// `value` must be 0 unless the scales are f32.
FillArgs fill_pass(const TensorDescriptor& scales, float value);

}  // namespace kernels::detail::quantize
