#pragma once

#include "tests/support/support.hpp"

namespace kernels::tests {

/// A small operation of any kind, with most of its fields left to their defaults.
Operation plain_operation(Random& random);

/// A valid operation of any kind, with any field changed or unset. Many cannot be planned.
Operation random_operation(Random& random);

}  // namespace kernels::tests
