// Values that the tests of descriptors and arguments share.
#pragma once

#include "tests/support/support.hpp"

namespace kernels::tests {

inline constexpr ReduceMode add = ReduceMode::add;
inline constexpr ReduceMode max = ReduceMode::max;
inline const TensorDescriptor image(f32, {2, 8, 16, 64});

}  // namespace kernels::tests
