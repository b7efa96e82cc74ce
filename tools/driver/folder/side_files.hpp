// A model folder's other files: the tokenizer, the chat template, the licence and so on.
#pragma once

#include "tools/driver/folder/model_folder.hpp"

#include <map>
#include <set>
#include <string>

namespace kernels::driver {

/// By their paths within the folder.
struct SideFiles {
  std::set<std::string> copied;
  /// Files and whole folders, each with the reason.
  std::map<std::string, std::string> left_out;
};

/// Throws BadInput for a file that is to be copied, and cannot be read.
SideFiles side_files_of(const ModelFolder& model);

}  // namespace kernels::driver
