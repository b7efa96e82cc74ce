// Finds the problems in a file: a document, a hipDNN graph, or a log with other lines between them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace kernels::driver {

struct Record {
  enum class Kind : std::uint8_t {
    document,
    miopen_command,
    /// One that MIOpen itself has logged, with the faults that its logs have.
    logged_miopen_command,
  };

  Kind kind;
  /// The JSON, or what follows "MIOpenDriver".
  std::string text;
  std::string place{};
  std::size_t repeats = 1;
};

/// The distinct records, in their order. Throws BadInput.
std::vector<Record> records_in(const std::string& path);

}  // namespace kernels::driver
