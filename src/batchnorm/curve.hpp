// An activation as the kernels take it.
#pragma once

#include <kernels/batchnorm.hpp>

#include "kernels/batchnorm/launch.hpp"

namespace kernels::detail::batchnorm {

Curve curve_of(const Activation& activation);

// Going backward, a ReLU is flat wherever y, rounded to `type`, equals a bound, since that is where
// a loss such as sqrt(y) or acos(y) has an infinite gradient. These two give the bounds for that.

/// For a kernel that reads y.
Curve over_output(Curve curve, DataType type);
/// For a kernel that recomputes z in f32.
Curve over_unrounded_input(Curve curve, DataType type);

}  // namespace kernels::detail::batchnorm
