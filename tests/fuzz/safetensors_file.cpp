#include "tests/fuzz/safetensors_file.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdint>

namespace kernels::fuzz {
namespace {

using nlohmann::json;

/// Throws for any other number, which `get` would cast.
std::uint64_t count_of(const json& value) { return value.get_ref<const std::uint64_t&>(); }

}  // namespace

std::string safetensors_file(const std::string& input) {
  json header = json::parse(input, nullptr, false);
  if (!header.is_object()) return input;
  constexpr std::uint64_t most = 1 << 14;
  std::uint64_t end = 0;
  for (json& entry : header) {
    try {
      if (!entry.contains("data_offsets")) {
        const std::string type = entry.at("dtype");
        std::uint64_t bytes = type.ends_with("16") ? 2 : type.ends_with("32") ? 4 : 1;
        for (const json& extent : entry.at("shape")) bytes *= count_of(extent);
        entry["data_offsets"] = {end, end + bytes};
      }
      end = std::max(end, count_of(entry["data_offsets"].at(1)));
    } catch (const json::exception&) {
      continue;  // The reader has to say what is wrong with it.
    }
  }
  const std::string text = header.dump();
  const std::uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text +
         std::string(std::min(end, most), '=');
}

}  // namespace kernels::fuzz
