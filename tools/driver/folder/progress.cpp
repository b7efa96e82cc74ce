#include "tools/driver/folder/progress.hpp"

#include "tools/driver/summary.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

namespace kernels::driver {

std::string progress_line(std::uint64_t done, std::uint64_t total, double seconds) {
  constexpr std::size_t width = 20;
  const double part = total == 0 ? 1 : static_cast<double>(done) / static_cast<double>(total);
  std::string line = fmt::format("[{:-<{}}] {:3.0f}%  {} of {}",
                                 std::string(static_cast<std::size_t>(part * width), '#'), width,
                                 std::floor(100 * part), size_in_words(done), size_in_words(total));
  if (done == 0) return line;
  const long long left = std::llround(seconds / part - seconds);
  return fmt::format("{}, {}:{:02} left", line, left / 60, left % 60);
}

ProgressBar::ProgressBar(std::uint64_t total_bytes)
    : total_(total_bytes), is_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() {
  if (is_terminal_) std::fputs("\r\033[K", stderr);
}

void ProgressBar::show(std::uint64_t done_bytes) {
  const std::uint64_t tenths = 10 * done_bytes / std::max<std::uint64_t>(total_, 1);
  if (!is_terminal_ && tenths == tenths_shown_) return;
  tenths_shown_ = tenths;
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  print(progress_line(done_bytes, total_, elapsed.count()));
}

void ProgressBar::show(const char* words) const {
  if (is_terminal_) print(words);
}

void ProgressBar::print(const std::string& line) const {
  // The conversion goes on where this cannot be written.
  std::fprintf(stderr, is_terminal_ ? "\r%s\033[K" : "%s\n", line.c_str());
}

}  // namespace kernels::driver
