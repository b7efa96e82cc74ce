// The few lines that end the report on a file or a folder.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

namespace kernels::driver {

class Summary {
 public:
  void add_job(std::uint64_t bytes_read, std::uint64_t bytes_written);
  /// `decibels` is a quantized tensor's signal-to-noise ratio.
  void add_quality(const std::string& title, double decibels);
  void add_copy(const std::string& name, const std::string& reason, std::uint64_t bytes);

  /// `verb` says what the jobs did: "Quantized".
  void print(const std::string& verb) const;

 private:
  std::size_t jobs_ = 0;
  std::uint64_t bytes_read_ = 0;
  std::uint64_t bytes_written_ = 0;
  std::optional<std::pair<double, std::string>> worst_;
  std::map<std::string, std::string> copied_;
  std::uint64_t bytes_copied_ = 0;
};

/// A line for each reason that the names have, with the first of its names.
void print_by_reason(const std::map<std::string, std::string>& reasons);

/// Such as "2 tensors".
std::string count_of(std::size_t count, const char* noun);
/// Such as "90.9 MB".
std::string size_in_words(std::uint64_t bytes);

}  // namespace kernels::driver
