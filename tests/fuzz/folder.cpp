// Model folders, through quantize and dequantize. An input is a JSON object from the files' names
// to their contents, or else it is the text of config.json.
#include "tests/fuzz/properties.hpp"
#include "tests/fuzz/safetensors_file.hpp"
#include "tools/driver/folder/config.hpp"
#include "tools/driver/folder/folder_conversion.hpp"

#include <filesystem>
#include <fstream>

namespace kernels::fuzz {
namespace {

using namespace driver;
using nlohmann::json;
namespace fs = std::filesystem;

void write_folder(const json& files) {
  fs::remove_all("in");
  fs::create_directory("in");
  for (const std::string name : {config_file, index_file, unsharded_file, "2.safetensors"}) {
    if (!files.contains(name)) continue;
    const std::string text = files[name].dump();
    std::ofstream("in/" + name, std::ios::binary)
        << (name.ends_with(".json") ? text : safetensors_file(text));
  }
}

void convert(const ModelFolder& input, const Options& options) {
  fs::remove_all(options.output);
  const bool quantizes = options.command == Command::quantize;
  run_on_folder(options, input, quantizes ? quantize(options, input) : dequantize(options, input));
  try {
    static_cast<void>(ModelFolder(options.output));
  } catch (const BadInput& error) {
    throw std::logic_error(error.what());
  }
}

void fuzz(const std::string& input) {
  unless_refused([&] {
    const std::string text = dump_config(parse_config(input, "input"));
    if (dump_config(parse_config(text, "output")) != text) std::abort();
    write_folder(json::parse(input, nullptr, false));
    const ModelFolder folder("in");
    for (const BlockFormat format : {BlockFormat::fp8_per_row, BlockFormat::nvfp4}) {
      const Options options{
          .command = Command::quantize, .output = "out", .quantization = {.format = format}};
      unless_refused([&] { convert(folder, options); });
    }
    convert(folder, {.command = Command::dequantize, .output = "out"});
  });
}

}  // namespace
}  // namespace kernels::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  kernels::fuzz::fuzz({data, data + size});
  return 0;
}
