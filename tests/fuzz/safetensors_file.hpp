#pragma once

#include <string>

namespace kernels::fuzz {

/// An input that is JSON is a header, which gets its length, and data of the size that it claims.
/// Entries without offsets are laid out as their types and shapes need.
std::string safetensors_file(const std::string& input);

}  // namespace kernels::fuzz
