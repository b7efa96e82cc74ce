// A Hugging Face model folder: config.json, safetensors shards with their index, and other files.
#pragma once

#include "tools/driver/safetensors.hpp"

#include <nlohmann/json.hpp>

#include <filesystem>
#include <map>
#include <string>

namespace kernels::driver {

inline constexpr const char* config_file = "config.json";
inline constexpr const char* unsharded_file = "model.safetensors";
inline constexpr const char* index_file = "model.safetensors.index.json";

class ModelFolder {
 public:
  /// Reads the config and the shards' headers, and checks them against the index. Throws BadInput.
  explicit ModelFolder(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  const nlohmann::json& config() const { return config_; }
  /// Null where the model is one file.
  const nlohmann::json& index() const { return index_; }
  /// By their names in the folder.
  const std::map<std::string, Reader>& shards() const { return shards_; }
  /// The tensors of all shards.
  const Header& header() const { return header_; }

  const Entry& entry(const std::string& tensor) const;
  const std::string& shard_of(const std::string& tensor) const { return shard_of_.at(tensor); }
  const Reader& reader_of(const std::string& tensor) const { return shards_.at(shard_of(tensor)); }

 private:
  void add_shard(const std::string& name);
  void add_indexed_shards();

  std::filesystem::path path_;
  nlohmann::json config_;
  nlohmann::json index_;
  std::map<std::string, Reader> shards_;
  Header header_;
  std::map<std::string, std::string> shard_of_;
};

}  // namespace kernels::driver
