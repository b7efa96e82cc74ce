#include "tools/driver/folder/side_files.hpp"

#include <algorithm>
#include <array>
#include <string_view>

namespace kernels::driver {
namespace {

namespace fs = std::filesystem;

/// The largest tokenizers have about 35 MB.
constexpr std::uint64_t max_side_file_bytes = 100'000'000;

/// A loader could take these for the model, in place of the converted weights.
bool holds_other_weights(const fs::path& name) {
  constexpr auto suffixes = std::to_array<std::string_view>(
      {".bin", ".ckpt", ".gguf", ".h5", ".index.json", ".mlmodel", ".msgpack", ".onnx",
       ".onnx_data", ".ot", ".pt", ".pth", ".tflite"});
  // A subfolder may hold a small module of its own, as sentence-transformers' 2_Dense does.
  if (name.extension() == ".safetensors") return !name.has_parent_path();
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

/// Null for a file that is copied.
const char* why_left_out(const ModelFolder& model, const fs::directory_entry& file,
                         const fs::path& name) {
  if (holds_other_weights(name)) return "other weights";
  if (file.exists() && !file.is_regular_file()) return "not a file";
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
    if (at->is_directory() && !at->is_symlink()) {
      if (name.filename().string().starts_with('.')) at.disable_recursion_pending();
    } else if (name == config_file || name == index_file || model.shards().contains(name)) {
      continue;
    } else if (const char* reason = why_left_out(model, *at, name)) {
      files.left_out[name] = reason;
    } else {
      files.copied.insert(name);
    }
  }
  return files;
}

}  // namespace kernels::driver
