// KERNELS_LOG=1 prints a line for each call.
#pragma once

#include <kernels/document.hpp>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace kernels::miopen {

inline bool is_logging() {
  static const char* const setting = std::getenv("KERNELS_LOG");
  static const bool logging = setting != nullptr && setting == std::string_view("1");
  return logging;
}

/// As a document with the function's name, which the driver can replay.
template <class Descriptor>
void log_call(const char* function, const Plan<Descriptor>& plan, const Scalars& scalars) {
  if (!is_logging()) return;
  const Document document{.operations = {{plan.descriptor(), scalars}}, .name = function};
  std::fputs((to_json(document).value() + '\n').c_str(), stderr);
}

}  // namespace kernels::miopen
