#pragma once

#include <kernels/batchnorm.hpp>

#include <limits>

namespace kernels::detail {

/// An activation with its defaults filled in.
struct ActivationParams {
  ActivationMode mode = ActivationMode::identity;
  /// A ReLU with no slope and no upper clip. The identity is one whose `lower` no z reaches.
  bool rectifier = true;
  float lower = -std::numeric_limits<float>::infinity();
  float upper = std::numeric_limits<float>::infinity();
  float slope = 0;
  /// The activation's alpha or beta.
  float factor = 1;
};

}  // namespace kernels::detail
