// An activation as the kernels take it.
#pragma once

#include <kernels/batchnorm.hpp>

#include "kernels/batchnorm/launch.hpp"

namespace kernels::detail::batchnorm {

ActivationParams activation_params_of(const Activation& activation);

// Going backward, a ReLU is flat wherever y, rounded to `type`, equals a bound, since that is where
// a loss such as sqrt(y) or acos(y) has an infinite gradient. These two give the bounds for that.

/// For a kernel that reads y.
ActivationParams over_output(ActivationParams params, DataType type);
/// For a kernel that recomputes z in f32.
ActivationParams over_unrounded_input(ActivationParams params, DataType type);

}  // namespace kernels::detail::batchnorm
