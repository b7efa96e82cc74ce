#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>

namespace kernels::driver {

/// A file that appears whole or not at all. It has no name until it is committed, so nothing stays
/// behind however the process ends. Where the file system cannot do that, it has a hidden name, and
/// is removed on an error or a signal. Errors throw BadInput.
class StagedFile {
 public:
  explicit StagedFile(const std::string& path);
  /// For a path whose folder is yet to be. Until then the file is in `directory`.
  StagedFile(std::filesystem::path path, const std::filesystem::path& directory);
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();

  /// Meets a full disk before the work is done, where the file system can tell.
  void reserve(std::uint64_t bytes);
  /// Any number of threads can write at once.
  void write(std::uint64_t offset, const void* data, std::size_t bytes);
  /// Waits for the disk.
  void flush();
  void commit() { commit_as(path_); }
  void commit_as(const std::filesystem::path& path);

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::string hidden_path_;
  bool nameless_ = true;
  int file_ = -1;
};

/// A new one on each call.
std::filesystem::path hidden_name_in(const std::filesystem::path& directory);

}  // namespace kernels::driver
