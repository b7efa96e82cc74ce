// Text from a file or a caller, made safe and short enough for a terminal.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace kernels::detail {

/// Writes the control characters of UTF-8 as JSON would, such as \u001b. JSON stays valid.
inline std::string escape_controls(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string escaped;
  for (const char next : text) {
    const auto byte = static_cast<unsigned char>(next);
    // U+0080 to U+009F are the bytes C2 80 to C2 9F.
    const bool is_c1 = byte >= 0x80 && byte <= 0x9F && escaped.ends_with('\xC2');
    if (is_c1) escaped.pop_back();
    if (is_c1 || byte < 0x20 || byte == 0x7F) {
      escaped += {'\\', 'u', '0', '0', digits[byte / 16], digits[byte % 16]};
    } else {
      escaped += next;
    }
  }
  return escaped;
}

/// Escaped, and without its middle where it is longer than about `most` bytes.
inline std::string printable(std::string_view text, std::size_t most = 1000) {
  std::string escaped = escape_controls(text);
  if (escaped.size() <= most) return escaped;
  const auto character_at = [&](std::size_t at) {
    while (at > 0 && (escaped[at] & 0xC0) == 0x80) --at;
    return at;
  };
  const std::size_t from = character_at(most / 2);
  return escaped.replace(from, character_at(escaped.size() - most / 3) - from, " ... ");
}

}  // namespace kernels::detail
