#include "tools/driver/staged_folder.hpp"

#include "tools/driver/bad_input.hpp"
#include "tools/driver/stop_signals.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

namespace kernels::driver {
namespace {

namespace fs = std::filesystem;

bool is_mount_point(const fs::path& folder) {
  struct statx own{};
  struct stat parent{};
  return statx(AT_FDCWD, folder.c_str(), 0, 0, &own) == 0 &&
         stat(folder.parent_path().c_str(), &parent) == 0 &&
         ((own.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0 ||
          makedev(own.stx_dev_major, own.stx_dev_minor) != parent.st_dev);
}

/// Refuses at once what the final rename would.
fs::path vacant_folder_at(const std::string& path) {
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path));
  fs::path folder = resolved.has_filename() ? resolved : resolved.parent_path();
  const auto unless = [&](bool holds, const char* cause) {
    require(holds, fmt::format("cannot write {}: {}", path, cause));
  };
  unless(fs::is_directory(folder.parent_path()), "the folder that it would be in does not exist");
  if (!fs::exists(fs::symlink_status(folder))) return folder;
  unless(fs::is_directory(folder) && fs::is_empty(folder),
         "it exists already, and nothing is overwritten");
  unless(folder != fs::current_path() && !is_mount_point(folder),
         "it cannot be replaced in one step, so name a new folder within it");
  return folder;
}

}  // namespace

StagedFolder::StagedFolder(const std::string& path)
    : path_(vacant_folder_at(path)), hidden_path_(hidden_name_in(path_.parent_path())) {}

StagedFile& StagedFolder::add_large(const std::string& name) {
  return large_files_.try_emplace(name, path_ / name, path_.parent_path()).first->second;
}

void StagedFolder::commit(const std::function<void()>& write_small_files) {
  for (auto& [name, file] : large_files_) file.flush();
  const SignalsHeld held;
  // The empty folder that it replaces may be private.
  const bool is_new = fs::is_directory(path_) ? fs::create_directory(hidden_path_, path_)
                                              : fs::create_directory(hidden_path_);
  require(is_new, fmt::format("cannot write {}: it exists already", hidden_path_.string()));
  try {
    write_small_files();
    for (auto& [name, file] : large_files_) file.commit_as(place_for(name));
    // This fails on a folder that has got files meanwhile.
    fs::rename(hidden_path_, path_);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(hidden_path_, ignored);
    throw;
  }
}

void StagedFolder::write(const std::string& name, const std::string& contents) const {
  StagedFile file(place_for(name));
  file.write(0, contents.data(), contents.size());
  file.commit();
}

fs::path StagedFolder::place_for(const std::string& name) const {
  fs::path place = hidden_path_ / name;
  fs::create_directories(place.parent_path());
  return place;
}

}  // namespace kernels::driver
