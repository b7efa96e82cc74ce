// What a quantization computes from each row before it quantizes.
#pragma once

#include <kernels/quantization.hpp>

namespace kernels::reference {

/// For a complete descriptor with a producer. Writes the residual sum, if there is one, and the
/// result to `data`, which has y's dims and x's type.
void produce(const QuantizeDescriptor& d, const QuantizeArguments& arguments,
             const TensorDescriptor& result, void* data);

}  // namespace kernels::reference
