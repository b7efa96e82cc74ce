#include "tools/driver/staged_file.hpp"

#include "tools/driver/bad_input.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <random>

namespace kernels::driver {
namespace {

namespace fs = std::filesystem;

std::atomic<const char*> uncommitted_path = nullptr;

void remove_and_stop(int signal) {
  if (const char* path = uncommitted_path) unlink(path);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

std::string link_to(int file) { return fmt::format("/proc/self/fd/{}", file); }

/// A rename would replace a link or a device, rather than write to it.
fs::path destination_of(const std::string& path) {
  std::error_code error;
  const fs::file_type type = fs::status(path, error).type();
  if (type != fs::file_type::regular && type != fs::file_type::not_found) {
    throw BadInput(fmt::format("cannot write {}: {}", path,
                               error ? error.message() : "it is not a regular file"));
  }
  // A link may name a file that is yet to be. A loop of links was an error above.
  fs::path target = path;
  while (fs::is_symlink(target, error)) target = target.parent_path() / fs::read_symlink(target);
  return target;
}

}  // namespace

StagedFile::StagedFile(const std::string& path) : path_(destination_of(path)) {
  const fs::path directory = path_.has_parent_path() ? path_.parent_path() : ".";
  hidden_path_ = directory / fmt::format(".kernels-{:08x}", std::random_device()());
  file_ = open(directory.c_str(), O_WRONLY | O_TMPFILE, 0666);
  // Only /proc can give such a file a name.
  if (std::error_code ignored; file_ < 0 || !fs::exists(link_to(file_), ignored)) {
    close(file_);
    nameless_ = false;
    file_ = open(hidden_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0666);
    if (file_ < 0) fail();
  }
  // The file that it replaces may be private. Some file systems have no permissions to copy.
  if (struct stat old{}; stat(path_.c_str(), &old) == 0)
    static_cast<void>(fchmod(file_, old.st_mode & 0777));

  uncommitted_path = hidden_path_.c_str();
  for (const int signal :
       {SIGABRT, SIGALRM, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU}) {
    // One that is ignored or handled does not end the process.
    struct sigaction present{};
    sigaction(signal, nullptr, &present);
    if (present.sa_handler == SIG_DFL) std::signal(signal, remove_and_stop);
  }
  // A limit on the size of files is then an error like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
}

StagedFile::~StagedFile() {
  close(file_);
  if (const char* path = uncommitted_path.exchange(nullptr)) unlink(path);
}

void StagedFile::reserve(std::uint64_t bytes) {
  if (fallocate(file_, 0, 0, static_cast<off_t>(bytes)) == 0) return;
  if (errno != ENOSPC && errno != EDQUOT && errno != EFBIG) return;
  throw BadInput(fmt::format("cannot write the {} bytes of {}: {}", bytes, path_.string(),
                             std::strerror(errno)));
}

void StagedFile::write(std::uint64_t offset, const void* data, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = pwrite(file_, static_cast<const char*>(data) + done, bytes - done,
                                 static_cast<off_t>(offset + done));
    if (count <= 0) fail();
    done += static_cast<std::size_t>(count);
  }
}

void StagedFile::commit() {
  if (fsync(file_) != 0) fail();
  // A link cannot replace a file, and a rename can.
  if (nameless_ && linkat(AT_FDCWD, link_to(file_).c_str(), AT_FDCWD, hidden_path_.c_str(),
                          AT_SYMLINK_FOLLOW) != 0)
    fail();
  if (rename(hidden_path_.c_str(), path_.c_str()) != 0) fail();
  uncommitted_path = nullptr;
}

void StagedFile::fail() const {
  throw BadInput(fmt::format("cannot write {}: {}", path_.string(), std::strerror(errno)));
}

}  // namespace kernels::driver
