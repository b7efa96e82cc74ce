// docs/documents.md gives the format, which every later release must read.
#pragma once

#include <cstddef>

namespace kernels::detail {

/// It is written first, so that a document can be found among a log's other lines.
inline constexpr const char* format_key = "kernels_format";
inline constexpr int format_version = 2;
inline constexpr std::size_t max_document_bytes = std::size_t{16} << 20;

}  // namespace kernels::detail
