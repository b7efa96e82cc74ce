#include "src/core/knobs.hpp"

#include "src/core/errors.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

namespace kernels::detail {
namespace {

void set_knob(const char* variable, std::span<const Knob> knobs, std::string_view setting) {
  const std::string_view name = setting.substr(0, setting.find('='));
  const auto knob = std::ranges::find(knobs, name, &Knob::name);
  if (knob == knobs.end()) {
    std::vector<std::string_view> names(knobs.size());
    std::ranges::transform(knobs, names.begin(), &Knob::name);
    refuse(StatusCode::invalid_value, variable, " has \"", printable(setting, 100),
           "\", but must have NAME=NUMBER for names among ", names);
  }
  const std::string_view digits = setting.substr(std::min(name.size() + 1, setting.size()));
  int value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  require(error == std::errc() && end == digits.end() && value >= knob->min && value <= knob->max,
          variable, " has \"", printable(setting, 100), "\", but ", name,
          " must be a whole number from ", knob->min, " to ", knob->max);
  *knob->value = value;
}

}  // namespace

void set_knobs(const char* variable, std::span<const Knob> knobs) {
  const char* value = std::getenv(variable);
  if (value == nullptr) return;
  std::string words = value;
  std::ranges::replace(words, ',', ' ');
  std::istringstream settings(words);
  for (std::string setting; settings >> setting;) set_knob(variable, knobs, setting);
}

}  // namespace kernels::detail
