// What happens to unfinished output when a signal ends the process.
#pragma once

#include <string>

namespace kernels::driver {

/// From now on, such a signal first removes this file, if it exists then.
void remove_on_signal(const std::string& path);

/// While one exists, such a signal waits. One can exist at a time.
class SignalsHeld {
 public:
  SignalsHeld();
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;
  ~SignalsHeld();
};

}  // namespace kernels::driver
