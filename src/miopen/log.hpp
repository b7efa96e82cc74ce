// KERNELS_LOG=1 prints a line for each call.
#pragma once

#include <kernels/document.hpp>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string_view>

namespace kernels::miopen {

inline bool is_logging() {
  static const char* const setting = std::getenv("KERNELS_LOG");
  static const bool logging = setting != nullptr && setting == std::string_view("1");
  return logging;
}

/// As a document with the function's name, which the driver can replay. It never throws, as a
/// call that has run must not be taken for a refused one, and run again by MIOpen.
template <class Descriptor>
void log_call(const char* function, const Plan<Descriptor>& plan, const Scalars& scalars) {
  if (!is_logging()) return;
  try {
    const Document document{.operations = {{plan.descriptor(), scalars}}, .name = function};
    std::fputs((to_json(document).value() + '\n').c_str(), stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kernels: a call of %s is not logged: %s\n", function, error.what());
  }
}

}  // namespace kernels::miopen
