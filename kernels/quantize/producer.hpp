#pragma once

#include <kernels/quantization.hpp>

namespace kernels::detail {

constexpr bool is_norm(Producer producer) {
  return producer == Producer::rms_norm || producer == Producer::layer_norm;
}

}  // namespace kernels::detail
