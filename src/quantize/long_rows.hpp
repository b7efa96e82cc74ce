// The arguments and the grid of the long-row kernel, alone or with a producer.
#pragma once

#include "kernels/quantize/launch.hpp"
#include "src/quantize/tuning.hpp"

#include <optional>
#include <vector>

namespace kernels::detail::quantize {

/// Nothing if it cannot take the problem at the stage that `scaling` names.
std::optional<LongRowArgs> long_row_pass(DataType type, QuantizedTensor quantized,
                                         const Tuning& tuning);

/// The passes of a complete and supported descriptor that has a producer: one, unless a row or a
/// scale block takes several tiles. Their stages are set.
std::vector<LongRowArgs> producer_passes(const QuantizeDescriptor& descriptor,
                                         const QuantizedTensor& quantized, const Tuning& tuning);

}  // namespace kernels::detail::quantize
