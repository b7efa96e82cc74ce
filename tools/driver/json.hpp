#pragma once

#include "src/document/strict_json.hpp"
#include "tools/driver/bad_input.hpp"

#include <string>

namespace kernels::driver {

/// Parses a JSON object from a file. Throws BadInput.
inline nlohmann::json parse_strictly(const std::string& text, const std::string& what) {
  try {
    return detail::StrictJson::parse(text, what);
  } catch (const Error& error) {
    throw BadInput(error.what());
  }
}

}  // namespace kernels::driver
