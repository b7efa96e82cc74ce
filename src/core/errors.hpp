// Inside the library a refusal is an exception. guarded() turns it into a Status at the boundary.
#pragma once

#include <kernels/status.hpp>
#include <kernels/text.hpp>

#include "src/core/printable.hpp"

#include <optional>
#include <ostream>
#include <sstream>
#include <string>
#include <vector>

namespace kernels::detail {

template <class T>
void print(std::ostream& out, const T& value) {
  out << value;
}

template <class T>
void print(std::ostream& out, const std::optional<T>& value) {
  if (value) {
    print(out, *value);
  } else {
    out << "unset";
  }
}

template <class T>
void print(std::ostream& out, const std::vector<T>& values) {
  out << '[';
  for (const T& value : values) print(out << (&value == values.data() ? "" : ", "), value);
  out << ']';
}

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  (print(out << std::boolalpha, parts), ...);
  return out.str();
}

/// The sentence may quote a caller's text, of any length and with any characters.
template <class... Parts>
[[noreturn]] void refuse(StatusCode code, const Parts&... sentence) {
  throw Error({code, printable(text(sentence...))});
}

template <class... Parts>
void require_set(bool is_set, const Parts&... field) {
  if (!is_set) refuse(StatusCode::attribute_not_set, field..., " is not set");
}

template <class... Parts>
void require(bool holds, const Parts&... sentence) {
  if (!holds) refuse(StatusCode::invalid_value, sentence...);
}

template <class... Parts>
void require_support(bool holds, const Parts&... sentence) {
  if (!holds) refuse(StatusCode::not_supported, sentence...);
}

[[noreturn]] inline void refuse_at(const std::string& place, const Error& error) {
  refuse(error.status().code(), place, ": ", error.what());
}

/// Returns `body()`, and names the place in any refusal.
template <class Body>
auto at_place(const std::string& place, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    refuse_at(place, error);
  }
}

/// `Returned` is Status or a Result.
template <class Returned, class Body>
Returned guarded(const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    return error.status();
  }
}

}  // namespace kernels::detail
