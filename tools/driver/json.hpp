#pragma once

#include "tools/driver/options.hpp"

#include <nlohmann/json.hpp>

#include <set>
#include <string>
#include <vector>

namespace kernels::driver {

/// Parses JSON from a file. Throws BadInput where the parser would keep only the last of two equal
/// keys, and at a depth that could overflow the stack later.
inline nlohmann::json parse_strictly(const std::string& text, const std::string& what) {
  using Event = nlohmann::json::parse_event_t;
  constexpr int max_depth = 16;
  std::vector<std::set<std::string>> keys;
  const auto watch = [&](int depth, Event event, const nlohmann::json& parsed) {
    if (depth > max_depth) throw BadInput(what + " is nested too deeply");
    if (event == Event::object_start) keys.emplace_back();
    if (event == Event::object_end) keys.pop_back();
    if (event == Event::key && !keys.back().insert(parsed).second)
      throw BadInput(what + " names " + parsed.dump() + " twice");
    return true;
  };
  nlohmann::json document = nlohmann::json::parse(text, watch, /*allow_exceptions=*/false);
  if (!document.is_object()) throw BadInput(what + " is not a JSON object");
  return document;
}

}  // namespace kernels::driver
