#include "tools/driver/summary.hpp"

#include "tools/driver/run.hpp"
#include "tools/driver/safetensors.hpp"

#include <fmt/format.h>

#include <vector>

namespace kernels::driver {

void Summary::add_job(std::uint64_t bytes_read, std::uint64_t bytes_written) {
  ++jobs_;
  bytes_read_ += bytes_read;
  bytes_written_ += bytes_written;
}

void Summary::add_quality(const std::string& title, double decibels) {
  if (!worst_ || std::pair(decibels, title) < *worst_) worst_ = {decibels, title};
}

void Summary::add_copy(const std::string& name, const std::string& reason, std::uint64_t bytes) {
  copied_[name] = reason;
  bytes_copied_ += bytes;
}

void Summary::print(const std::string& verb) const {
  fmt::print("\n{} {}: {} to {}\n", verb, count_of(jobs_, "tensor"), size_in_words(bytes_read_),
             size_in_words(bytes_written_));
  if (worst_) fmt::print("  the worst is {}: {}\n", worst_->second, noise_in_words(worst_->first));
  fmt::print("Copied {} unchanged: {}\n", count_of(copied_.size(), "tensor"),
             size_in_words(bytes_copied_));
  print_by_reason(copied_);
}

void print_by_reason(const std::map<std::string, std::string>& reasons) {
  std::map<std::string, std::vector<std::string>> names_by_reason;
  for (const auto& [name, reason] : reasons) names_by_reason[reason].push_back(name);
  for (const auto& [reason, names] : names_by_reason) {
    const std::size_t more = names.size() - 1;
    fmt::print("  {}: {}{}\n", reason, in_quotes(names.front()),
               more == 0 ? "" : fmt::format(" and {} more", more));
  }
}

std::string count_of(std::size_t count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string size_in_words(std::uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) return fmt::format("{:.2f} GB", size / 1e9);
  if (size >= 1e6) return fmt::format("{:.1f} MB", size / 1e6);
  return size >= 1e3 ? fmt::format("{:.1f} kB", size / 1e3) : fmt::format("{} bytes", bytes);
}

}  // namespace kernels::driver
