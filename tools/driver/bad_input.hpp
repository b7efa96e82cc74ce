#pragma once

#include <stdexcept>

namespace kernels::driver {

/// A flag or a file that the driver cannot use. The message names the cause.
class BadInput : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace kernels::driver
