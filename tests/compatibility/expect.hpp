#pragma once

#include <stdexcept>
#include <string>

#define EXPECT(...) expect(static_cast<bool>(__VA_ARGS__), __FILE__, __LINE__)

inline void expect(bool holds, const std::string& file, int line) {
  if (!holds) throw std::logic_error(file + ':' + std::to_string(line) + " no longer holds");
}

/// In types.cpp.
void use_every_type();
