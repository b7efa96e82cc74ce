// The model folder that a conversion writes.
#pragma once

#include "tools/driver/folder/folder_conversion.hpp"
#include "tools/driver/folder/side_files.hpp"
#include "tools/driver/staged_folder.hpp"

#include <cstdint>
#include <map>
#include <string>

namespace kernels::driver {

/// It has the input's shards, and each tensor stays in its own. Errors throw BadInput.
class FolderWriter {
 public:
  /// Reserves the shards. Nothing appears at `path` before `commit`.
  FolderWriter(const std::string& path, const ModelFolder& input,
               const FolderConversion& conversion);

  /// The shard that takes the place of the one with this input tensor. Threads can share it.
  Writer& shard_for(const std::string& input_tensor) {
    return shards_.at(input_.shard_of(input_tensor));
  }

  void commit(const nlohmann::json& config, const SideFiles& side_files);
  /// Of the shards.
  std::uint64_t size() const;

 private:
  nlohmann::json index() const;

  const ModelFolder& input_;
  StagedFolder folder_;
  std::map<std::string, Writer> shards_;
};

}  // namespace kernels::driver
