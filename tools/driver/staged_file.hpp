#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>

namespace kernels::driver {

/// A file that appears whole or not at all. It is written beside its path and then renamed, and
/// removed on an error or a signal. One can exist at a time. Errors throw BadInput.
class StagedFile {
 public:
  explicit StagedFile(const std::string& path);
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();

  void write(std::uint64_t offset, const void* data, std::size_t bytes);
  void commit();

 private:
  void require(bool succeeded) const;

  std::filesystem::path path_;
  std::string staging_path_;
  int file_ = -1;
};

}  // namespace kernels::driver
