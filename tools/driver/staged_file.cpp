#include "tools/driver/staged_file.hpp"

#include "tools/driver/options.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

namespace kernels::driver {
namespace {

namespace fs = std::filesystem;

std::atomic<const char*> uncommitted_path = nullptr;

void remove_and_stop(int signal) {
  if (const char* path = uncommitted_path) unlink(path);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

/// The permissions of the file to be replaced, or those that a new file gets.
mode_t permissions_for(const fs::path& path) {
  struct stat existing{};
  if (stat(path.c_str(), &existing) == 0) return existing.st_mode & 0777;
  const mode_t mask = umask(0);
  umask(mask);
  return 0666 & ~mask;
}

}  // namespace

StagedFile::StagedFile(const std::string& path) : path_(path) {
  // A rename would replace a link or a device, rather than write to it.
  std::error_code ignored;
  if (fs::exists(path_, ignored)) {
    if (!fs::is_regular_file(path_))
      throw BadInput(fmt::format("cannot write {}: it is not a regular file", path));
    path_ = fs::canonical(path_);
  }
  staging_path_ = (path_.parent_path() / ".kernels-XXXXXX").string();
  file_ = mkstemp(staging_path_.data());
  require(file_ >= 0);
  uncommitted_path = staging_path_.c_str();
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ}) {
    if (std::signal(signal, remove_and_stop) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

StagedFile::~StagedFile() {
  close(file_);
  if (const char* path = uncommitted_path.exchange(nullptr)) unlink(path);
}

void StagedFile::write(std::uint64_t offset, const void* data, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = pwrite(file_, static_cast<const char*>(data) + done, bytes - done,
                                 static_cast<off_t>(offset + done));
    require(count > 0);
    done += static_cast<std::size_t>(count);
  }
}

void StagedFile::commit() {
  // Some file systems have no permissions, which is no reason to fail.
  static_cast<void>(fchmod(file_, permissions_for(path_)));
  require(fsync(file_) == 0);
  require(rename(staging_path_.c_str(), path_.c_str()) == 0);
  uncommitted_path = nullptr;
}

void StagedFile::require(bool succeeded) const {
  if (!succeeded)
    throw BadInput(fmt::format("cannot write {}: {}", path_.string(), std::strerror(errno)));
}

}  // namespace kernels::driver
