#pragma once

#include "tools/driver/staged_file.hpp"

#include <filesystem>
#include <functional>
#include <map>
#include <string>

namespace kernels::driver {

/// A folder that appears whole or not at all, and replaces nothing but an empty folder. Its large
/// files are staged beside it. Only `commit` makes a folder, under a hidden name at first, and
/// holds signals meanwhile. Errors throw BadInput.
class StagedFolder {
 public:
  explicit StagedFolder(const std::string& path);

  /// `name` is a path within the folder.
  StagedFile& add_large(const std::string& name);

  /// Calls `write_small_files`, which alone may call `write`.
  void commit(const std::function<void()>& write_small_files);
  void write(const std::string& name, const std::string& contents) const;

 private:
  /// Within the hidden folder, where its parents then exist.
  std::filesystem::path place_for(const std::string& name) const;

  std::filesystem::path path_;
  std::filesystem::path hidden_path_;
  std::map<std::string, StagedFile> large_files_;
};

}  // namespace kernels::driver
