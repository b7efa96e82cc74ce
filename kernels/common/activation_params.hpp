#pragma once

#include <kernels/batchnorm.hpp>

namespace kernels::detail {

/// An activation with its defaults filled in.
struct ActivationParams {
  ActivationMode mode = ActivationMode::identity;
  /// A ReLU with no slope and no upper clip. The identity is one whose `lower` no z reaches.
  bool rectifier = false;
  float lower = 0;
  float upper = 0;
  float slope = 0;
  /// The activation's alpha or beta.
  float factor = 1;
};

}  // namespace kernels::detail
