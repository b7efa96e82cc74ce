// Lists and names as people type them.
#pragma once

#include <string>
#include <vector>

namespace kernels::driver {

/// What white space separates.
std::vector<std::string> words_of(const std::string& line);

/// Whole numbers, as in 128x256, 128,256 or [128, 256]. Throws BadInput.
template <class Int>
std::vector<Int> parse_list(const std::string& flag, const std::string& text);

/// The library's name for what other libraries call `half`, `mean` or `NHWC`.
std::string own_name_for(const std::string& name);

}  // namespace kernels::driver
