// Safetensors files, through each of the driver's commands.
#include "tests/fuzz/properties.hpp"
#include "tests/fuzz/safetensors_file.hpp"
#include "tools/driver/commands.hpp"

#include <vector>

namespace kernels::fuzz {
namespace {

using namespace driver;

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
    Reader reader(file_with(safetensors_file(input)));
    for (const Options& options : commands) unless_refused([&] { convert(reader, options); });
  });
}

}  // namespace
}  // namespace kernels::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  kernels::fuzz::fuzz({data, data + size});
  return 0;
}
