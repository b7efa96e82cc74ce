// Safetensors files, through each of the driver's commands.
#include "tests/fuzz/properties.hpp"
#include "tools/driver/commands.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <vector>

namespace kernels::fuzz {
namespace {

using namespace driver;
using nlohmann::json;

/// Throws for any other number, which `get` would cast.
std::uint64_t count_of(const json& value) { return value.get_ref<const std::uint64_t&>(); }

/// An input that is JSON is a header, which gets its length, and data of the size that it claims.
/// Entries without offsets are laid out as their types and shapes need.
std::string file_of(const std::string& input) {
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

void convert(Reader& input, const Options& options) {
  const Conversion conversion = prepare(options, input);
  // An empty tensor can have a large result.
  for (const Job& job : conversion.jobs) {
    if (!is_small(job.problem.operation())) return;
  }
  if (!run_on_file(input, conversion, "fuzzed.safetensors")) std::abort();
  try {
    static_cast<void>(Reader("fuzzed.safetensors"));
  } catch (const BadInput& error) {
    throw std::logic_error(error.what());
  }
}

void fuzz(const std::string& input) {
  static const std::vector<Options> commands = {
      {.command = Command::reduce, .reduction = {.mode = ReduceMode::max, .axes = {-1}}},
      {.command = Command::batchnorm, .layout = Layout::channels_last, .phase = Phase::training},
      {.command = Command::quantize,
       .quantization = {.format = BlockFormat::mxfp6_e2m3, .transpose = true}},
      {.command = Command::dequantize}};
  unless_refused([&] {
    Reader reader(file_with(file_of(input)));
    for (const Options& options : commands) unless_refused([&] { convert(reader, options); });
  });
}

}  // namespace
}  // namespace kernels::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  kernels::fuzz::fuzz({data, data + size});
  return 0;
}
