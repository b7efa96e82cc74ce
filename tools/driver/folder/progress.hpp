#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace kernels::driver {

/// Such as "[########------------]  42%  6.70 GB of 16.00 GB, 0:12 left".
std::string progress_line(std::uint64_t done, std::uint64_t total, double seconds);

/// On the standard error. A terminal gets one line that is redrawn, and a log one for each tenth.
class ProgressBar {
 public:
  explicit ProgressBar(std::uint64_t total_bytes);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  /// Clears the terminal's line.
  ~ProgressBar();

  void show(std::uint64_t done_bytes);
  /// For work that follows the last byte.
  void show(const char* words) const;

 private:
  void print(const std::string& line) const;

  std::uint64_t total_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool is_terminal_;
  std::uint64_t tenths_shown_ = 0;
};

}  // namespace kernels::driver
