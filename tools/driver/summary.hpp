// The few lines that end the report on a file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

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
  std::map<std::string, std::vector<std::string>> copied_by_reason_;
  std::uint64_t bytes_copied_ = 0;
};

/// Such as "90.9 MB".
std::string size_in_words(std::uint64_t bytes);

}  // namespace kernels::driver
