#include "tools/driver/folder/config.hpp"

#include "tools/driver/json.hpp"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

namespace kernels::driver {
namespace {

constexpr auto non_finite_words = std::to_array<std::string_view>({"-Infinity", "Infinity", "NaN"});

constexpr std::array dtype_keys = {"dtype", "torch_dtype"};
constexpr auto dtype_names = std::to_array<std::pair<DataType, const char*>>(
    {{DataType::f16, "float16"}, {DataType::bf16, "bfloat16"}, {DataType::f32, "float32"}});

/// The JSON string that stands for such a word while the config is parsed.
std::string stand_in(std::string_view word) {
  return R"("\u0000python:)" + std::string(word) + '"';
}

}  // namespace

nlohmann::json parse_config(const std::string& text, const std::string& what) {
  std::string json;
  bool in_string = false;
  for (std::string_view rest = text; !rest.empty();) {
    const auto* word = std::ranges::find_if(
        non_finite_words, [&](std::string_view each) { return rest.starts_with(each); });
    const bool is_word = !in_string && word != non_finite_words.end();
    const std::string_view next = rest.substr(0, is_word ? word->size() : rest[0] == '\\' ? 2 : 1);
    if (next == "\"") in_string = !in_string;
    json += is_word ? stand_in(next) : std::string(next);
    rest.remove_prefix(next.size());
  }
  return parse_strictly(json, what);
}

std::string dump_config(const nlohmann::json& config) {
  // ASCII, as Python may read the file in the locale's encoding.
  const std::string json = config.dump(2, ' ', true);
  std::string text;
  for (std::string_view rest = json; !rest.empty();) {
    const auto* word = std::ranges::find_if(non_finite_words, [&](std::string_view each) {
      return rest[0] == '"' && rest.starts_with(stand_in(each));
    });
    const bool is_word = word != non_finite_words.end();
    const std::string_view next = is_word ? *word : rest.substr(0, rest[0] == '\\' ? 2 : 1);
    text += next;
    rest.remove_prefix(is_word ? stand_in(next).size() : next.size());
  }
  return text + '\n';
}

std::vector<const nlohmann::json*> config_and_parts(const nlohmann::json& config) {
  std::vector configs = {&config};
  for (const auto& [key, value] : config.items()) {
    if (value.contains("model_type")) configs.push_back(&value);
  }
  return configs;
}

DataType dtype_in(const nlohmann::json& config) {
  for (const nlohmann::json* part : config_and_parts(config)) {
    for (const char* key : dtype_keys) {
      for (const auto& [type, name] : dtype_names) {
        if (member(*part, key) == name) return type;
      }
    }
  }
  return DataType::unset;
}

void set_dtype(nlohmann::json& config, DataType type) {
  const char* name =
      std::ranges::find(dtype_names, type, [](auto item) { return item.first; })->second;
  const auto replace_in = [&](nlohmann::json& part) {
    for (const char* key : dtype_keys) {
      if (part.contains(key)) part[key] = name;
    }
  };
  replace_in(config);
  for (nlohmann::json& part : config) {
    if (part.contains("model_type")) replace_in(part);
  }
  if (!config.contains("torch_dtype")) config["dtype"] = name;
}

const nlohmann::json& member(const nlohmann::json& object, const std::string& key) {
  static const nlohmann::json null;
  return object.contains(key) ? object[key] : null;
}

}  // namespace kernels::driver
