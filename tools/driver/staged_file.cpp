#include "tools/driver/staged_file.hpp"

#include "tools/driver/bad_input.hpp"
#include "tools/driver/stop_signals.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <random>
#include <utility>

namespace kernels::driver {
namespace {

namespace fs = std::filesystem;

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

fs::path hidden_name_in(const fs::path& directory) {
  return directory / fmt::format(".kernels-{:08x}", std::random_device()());
}

StagedFile::StagedFile(const std::string& path)
    : StagedFile(destination_of(path), fs::absolute(destination_of(path)).parent_path()) {}

StagedFile::StagedFile(fs::path path, const fs::path& directory)
    : path_(std::move(path)), hidden_path_(hidden_name_in(directory)) {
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
  remove_on_signal(hidden_path_);
}

StagedFile::~StagedFile() {
  close(file_);
  unlink(hidden_path_.c_str());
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
  // The disk then works beside us, and not only in `flush`.
  sync_file_range(file_, static_cast<off_t>(offset), static_cast<off_t>(bytes),
                  SYNC_FILE_RANGE_WRITE);
}

void StagedFile::flush() {
  if (fsync(file_) != 0) fail();
}

void StagedFile::commit_as(const fs::path& path) {
  flush();
  // A link cannot replace a file, and a rename can.
  if (nameless_ && linkat(AT_FDCWD, link_to(file_).c_str(), AT_FDCWD, hidden_path_.c_str(),
                          AT_SYMLINK_FOLLOW) != 0)
    fail();
  if (rename(hidden_path_.c_str(), path.c_str()) != 0) fail();
}

void StagedFile::fail() const {
  throw BadInput(fmt::format("cannot write {}: {}", path_.string(), std::strerror(errno)));
}

}  // namespace kernels::driver
