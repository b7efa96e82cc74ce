#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>

namespace kernels::driver {

/// A regular file, which any number of threads can read at once. Errors throw BadInput.
class InputFile {
 public:
  explicit InputFile(const std::string& path);

  const std::string& path() const { return path_; }
  std::uint64_t size() const { return size_; }

  void read(std::uint64_t offset, void* to, std::uint64_t bytes) const;
  std::string contents() const;

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  std::string path_;
  std::uint64_t size_;
  std::unique_ptr<std::FILE, Close> file_;
};

}  // namespace kernels::driver
