// Text as a log to replay, and as a command line: MIOpenDriver's, or the driver's own.
#include "tools/driver/commands.hpp"
#include "tests/fuzz/properties.hpp"
#include "tools/driver/replay.hpp"
#include "tools/driver/spelling.hpp"

namespace kernels::fuzz {
namespace {

using namespace driver;

void plan_command(const std::string& line) {
  const std::optional<Options> options = parse_options(words_of(line));
  if (!options || !options->input.empty()) return;
  exercise({.operations = {options->command == Command::replay
                               ? miopen_operation(options->miopen_command)
                               : random_problem(*options).operation()}});
}

}  // namespace
}  // namespace kernels::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace kernels::fuzz;
  const std::string text(data, data + size);
  unless_refused([&] { plan_command(text); });
  unless_refused([&] { replay({.print_json = true, .input = file_with(text)}); });
  return 0;
}
