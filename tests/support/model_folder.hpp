// Small model folders, for the driver's tests.
#pragma once

#include "tests/support/driver.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <set>

namespace kernels::tests {

/// A layer's weight in F32, of normal values.
inline StoredTensor weight(const std::string& layer, std::size_t rows = 32,
                           std::size_t columns = 64) {
  const std::vector<float> values =
      normal_values(rows * columns, 0.02, std::hash<std::string>()(layer));
  return {layer + ".weight", "F32", fmt::format("[{},{}]", rows, columns), bytes_of(values)};
}

class Folder : public Driver {
 protected:
  using Shard = std::vector<StoredTensor>;
  using Names = std::set<std::string>;

  static inline const std::string quantize_to_out = "quantize --input in --output out --format ";

  /// Replaces the folder "in". Its shards are "0.safetensors" and so on.
  static void write_model(const std::vector<Shard>& shards,
                          const std::string& config = R"({"model_type": "llama"})") {
    fs::remove_all("in");
    fs::create_directory("in");
    nlohmann::json index;
    for (std::size_t n = 0; n < shards.size(); ++n) {
      const std::string name = std::to_string(n) + ".safetensors";
      write("in/" + name, file_with(shards[n]));
      for (const StoredTensor& tensor : shards[n]) index["weight_map"][tensor.name] = name;
    }
    write("in/model.safetensors.index.json", index.dump());
    write("in/config.json", config);
  }

  static void write_small_model() { write_model({{weight("layers.0.mlp.down_proj")}}); }

  static nlohmann::json json_in(const std::string& file) {
    return nlohmann::json::parse(contents_of(file));
  }

  /// All that lies in it, at any depth.
  static Names files_in(const fs::path& folder) {
    Names names;
    for (const auto& file : fs::recursive_directory_iterator(folder))
      names.insert(file.path().lexically_relative(folder));
    return names;
  }

  /// The command exits with 2, names the cause, and leaves the directory as it was.
  void expect_refused(const std::string& command, const std::string& cause) {
    const Names before = files_in(".");
    EXPECT_TRUE(ends(command, 2, cause)) << cause;
    EXPECT_EQ(files_in("."), before) << cause;
  }
};

}  // namespace kernels::tests
