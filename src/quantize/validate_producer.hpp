// A quantization's producer in each of the three steps of descriptor.hpp.
#pragma once

#include "src/quantize/blocks.hpp"

namespace kernels::detail {

// `output` is y with its scale.
void check_producer(const QuantizeDescriptor& d, const BlockScaled& output);
void complete_producer(QuantizeDescriptor& d);
void check_producer_support(const QuantizeDescriptor& d, const BlockScaled& output);

}  // namespace kernels::detail
