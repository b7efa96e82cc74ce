#include "tools/driver/folder/side_files.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace kernels::driver {
namespace {

namespace fs = std::filesystem;

/// The largest tokenizers have about 35 MB.
constexpr std::uint64_t max_side_file_bytes = 100'000'000;

/// sentence-transformers keeps parts of the model in folders such as 2_Dense.
bool is_in_module(const fs::path& name) { return fnmatch("[0-9]_*/*", name.c_str(), 0) == 0; }

/// A loader could take these for the model, in place of the converted weights.
bool holds_other_weights(const fs::path& name) {
  constexpr auto suffixes = std::to_array<std::string_view>(
      {".bin", ".ckpt", ".gguf", ".h5", ".index.json", ".mlmodel", ".msgpack", ".onnx",
       ".onnx_data", ".ot", ".pt", ".pth", ".safetensors", ".tflite"});
  return std::ranges::any_of(
      suffixes, [&](std::string_view suffix) { return name.string().ends_with(suffix); });
}

/// A link in a downloaded folder could put a private file into an output that is then published.
/// So a link must lead into a cache's blobs, or to where the config or a shard really lies.
bool is_with_the_model(const fs::path& target, const ModelFolder& model) {
  const auto lies_beside = [&](const std::string& name) {
    return fs::canonical(model.path() / name).parent_path() == target.parent_path();
  };
  return std::ranges::count(target, "blobs") != 0 || lies_beside(config_file) ||
         std::ranges::any_of(model.shards(),
                             [&](const auto& shard) { return lies_beside(shard.first); });
}

/// Null for a folder that is searched.
const char* why_folder_left_out(const fs::path& folder, const fs::path& name) {
  const bool is_model = fs::exists(folder / config_file) && !is_in_module(name / config_file);
  return is_model ? "another model" : nullptr;
}

/// Null for a file that is copied.
const char* why_file_left_out(const ModelFolder& model, const fs::directory_entry& file,
                              const fs::path& name) {
  if (holds_other_weights(name) && !is_in_module(name)) return "other weights";
  require(file.exists(),
          fmt::format("{} is a link that leads nowhere: finish the download, or remove it",
                      file.path().string()));
  if (!file.is_regular_file()) return "not a file";
  const InputFile readable(file.path());
  if (readable.size() > max_side_file_bytes) return "over 100 MB";
  if (file.is_symlink() && !is_with_the_model(fs::canonical(file), model))
    return "a link that leads away from the model";
  return nullptr;
}

}  // namespace

SideFiles side_files_of(const ModelFolder& model) {
  SideFiles files;
  for (fs::recursive_directory_iterator at(model.path()), end; at != end; ++at) {
    const fs::path name = at->path().lexically_relative(model.path());
    if (name == config_file || name == index_file || model.shards().contains(name)) continue;
    const bool is_folder = !at->is_symlink() && at->is_directory();
    const char* reason = name.filename().string().starts_with('.') ? "hidden"
                         : is_folder ? why_folder_left_out(at->path(), name)
                                     : why_file_left_out(model, *at, name);
    if (reason != nullptr) {
      files.left_out[name] = reason;
      at.disable_recursion_pending();
    } else if (!is_folder) {
      files.copied.insert(name);
    }
  }
  return files;
}

}  // namespace kernels::driver
