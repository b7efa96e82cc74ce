#include "tools/driver/folder/model_folder.hpp"

#include "tools/driver/folder/config.hpp"
#include "tools/driver/json.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace kernels::driver {
namespace {

namespace fs = std::filesystem;

/// The index of a model with a million tensors fits.
constexpr std::uint64_t max_json_bytes = 128'000'000;

std::string json_text_of(const fs::path& path) {
  const InputFile file(path);
  require(file.size() <= max_json_bytes, fmt::format("{} has {} bytes, and the limit is {}",
                                                     path.string(), file.size(), max_json_bytes));
  return file.contents();
}

/// A link that leads nowhere counts, so that opening it names the cause.
bool is_listed(const fs::path& path) { return fs::exists(fs::symlink_status(path)); }

std::string why_no_config(const fs::path& folder) {
  if (fs::is_directory(folder / "snapshots"))
    return "it is a cache of Hugging Face's, so give one of the folders in its snapshots";
  if (is_listed(folder / "adapter_config.json"))
    return "it holds an adapter, which must first be merged into its model";
  return fmt::format("it has no {}", config_file);
}

}  // namespace

ModelFolder::ModelFolder(fs::path path) : path_(std::move(path)) {
  require(is_listed(path_ / config_file),
          fmt::format("{} is not a model folder: {}", path_.string(), why_no_config(path_)));
  config_ = parse_config(json_text_of(path_ / config_file), path_ / config_file);
  // Where a folder has both, transformers takes the one file too.
  if (is_listed(path_ / unsharded_file)) {
    add_shard(unsharded_file);
  } else if (is_listed(path_ / index_file)) {
    add_indexed_shards();
  } else {
    throw BadInput(fmt::format(
        "{} has neither {} nor {}: for weights in another format, load the model in transformers "
        "and call save_pretrained",
        path_.string(), unsharded_file, index_file));
  }
}

const Entry& ModelFolder::entry(const std::string& tensor) const {
  const auto found = header_.entries.find(tensor);
  if (found != header_.entries.end()) return found->second;
  throw BadInput(fmt::format("{} has no tensor {}", path_.string(), in_quotes(tensor)));
}

void ModelFolder::add_shard(const std::string& name) {
  const Reader& shard = shards_.try_emplace(name, path_ / name).first->second;
  for (const auto& [tensor, entry] : shard.header().entries) {
    if (!shard_of_.emplace(tensor, name).second) {
      throw BadInput(fmt::format("the tensor {} is in both {} and {}", in_quotes(tensor),
                                 in_quotes(shard_of(tensor)), in_quotes(name)));
    }
    header_.entries[tensor] = entry;
  }
}

void ModelFolder::add_indexed_shards() {
  const std::string index = path_ / index_file;
  index_ = parse_strictly(json_text_of(index), index);
  const nlohmann::json& weight_map = member(index_, "weight_map");
  require(weight_map.is_object() && !weight_map.empty(), index + " has no weight_map");
  for (const auto& item : weight_map.items()) {
    const auto refuse = [&](const char* cause) {
      throw BadInput(fmt::format("{} puts {} in {}, which {}", index, in_quotes(item.key()),
                                 item.value().dump(), cause));
    };
    const std::string given = item.value().is_string() ? item.value() : "";
    const fs::path shard = fs::path(given).lexically_normal();
    if (shard.is_absolute() || std::ranges::count(shard, "..") != 0)
      refuse("is outside the folder");
    if (!given.ends_with(".safetensors") || given.find('\0') != std::string::npos)
      refuse("is not the name of a safetensors file");
    if (!shards_.contains(shard)) {
      if (!fs::exists(path_ / shard)) refuse("is missing");
      add_shard(shard);
    }
    if (!shards_.at(shard).header().entries.contains(item.key())) refuse("has no such tensor");
  }
}

}  // namespace kernels::driver
