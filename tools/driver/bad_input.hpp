#pragma once

#include <stdexcept>
#include <string>

namespace kernels::driver {

/// A flag or a file that the driver cannot use. The message names the cause.
class BadInput : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline void require(bool holds, const std::string& cause) {
  if (!holds) throw BadInput(cause);
}

}  // namespace kernels::driver
