#include "tools/driver/input_file.hpp"

#include "tools/driver/bad_input.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

namespace kernels::driver {

InputFile::InputFile(const std::string& path) : path_(path) {
  std::error_code error;
  size_ = std::filesystem::file_size(path, error);
  require(!error, fmt::format("cannot read {}: {}", path, error.message()));
  file_.reset(std::fopen(path.c_str(), "rb"));
  if (!file_) throw BadInput(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
}

void InputFile::read(std::uint64_t offset, void* to, std::uint64_t bytes) const {
  for (std::uint64_t done = 0; done < bytes;) {
    const ssize_t count = pread(fileno(file_.get()), static_cast<char*>(to) + done, bytes - done,
                                static_cast<off_t>(offset + done));
    if (count <= 0)
      throw BadInput(fmt::format("cannot read {} bytes at byte {} of {}", bytes, offset, path_));
    done += static_cast<std::uint64_t>(count);
  }
}

std::string InputFile::contents() const {
  std::string text(size_, ' ');
  read(0, text.data(), size_);
  return text;
}

}  // namespace kernels::driver
