#include "tools/driver/commands.hpp"
#include "tools/driver/folder/folder_conversion.hpp"
#include "tools/driver/replay.hpp"
#include "tools/driver/spelling.hpp"
#include "tools/harness/timing.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <filesystem>
#include <system_error>

namespace kernels::driver {
namespace {

enum Exit : std::uint8_t { success, wrong_result, bad_input, device_error };

bool run(const Options& options) {
  if (options.command == Command::replay) return replay(options);
  if (options.input.empty()) {
    const Problem problem = random_problem(options);
    if (options.print_json) {
      print_json(problem.operation());
      return true;
    }
    introduce_device();
    return run_on_random_data(problem, given_inputs(options));
  }
  if (std::error_code unreadable; std::filesystem::is_directory(options.input, unreadable)) {
    require_folder_flags(options);
    const ModelFolder input(options.input);
    run_on_folder(options, input,
                  options.command == Command::quantize ? quantize(options, input)
                                                       : dequantize(options, input));
    return true;
  }
  const Reader input(options.input);
  const Conversion conversion = prepare(options, input);
  if (options.print_json) {
    for (const Job& job : conversion.jobs) print_json(job.problem.operation());
    return true;
  }
  introduce_device();
  return run_on_file(input, conversion, options.output);
}

bool obey(const std::vector<std::string>& arguments) {
  const std::optional<Options> options = parse_options(arguments);
  return !options || run(*options);
}

struct Stop {
  const char* title;
  /// With a place for the batch size.
  const char* command;
  int gpu_batch;
  int emulated_batch;
};

constexpr auto stops = std::to_array<Stop>({
    {"ResNet-50: global average pooling",
     "reduce --mode avg --axes 2,3 --dims {}x2048x7x7 --type f16", 256, 8},
    {"Qwen2: greedy decoding", "reduce --mode max --axes 1 --indices --dims {}x151936 --type bf16",
     256, 8},
    {"Llama: a bias gradient", "reduce --mode add --axes 0 --dims {}x4096 --type bf16", 16384, 256},
    {"ResNet-50: inference",
     "batchnorm --phase inference --activation relu --dims {}x256x56x56 --type f16 --layout "
     "channels_last",
     64, 1},
    {"ResNet-50: training",
     "batchnorm --phase training --activation relu --dims {}x256x56x56 --type f16 --layout "
     "channels_last",
     64, 1},
    {"MobileNetV2: backward through ReLU6",
     "batchnorm --phase backward --activation relu --upper 6 --dims {}x144x56x56 --type bf16", 64,
     2},
    {"DeepSeek-V3: activations to MXFP8", "quantize --format mxfp8 --dims {}x7168 --type bf16",
     8192, 128},
    {"gpt-oss: expert weights to MXFP4", "quantize --format mxfp4 --dims {}x2880 --type bf16",
     23040, 360},
    {"Llama: weights to NVFP4, with the scales in tiles for cuBLAS",
     "quantize --format nvfp4 --scale-layout tile128x4 --dims {}x4096 --type bf16", 14336, 128},
});

bool tour() {
  introduce_device();
  bool all_right = true;
  for (const Stop& stop : stops) {
    const std::string command = fmt::format(fmt::runtime(stop.command),
                                            tools::emulated ? stop.emulated_batch : stop.gpu_batch);
    fmt::print("\n{}\n  $ kernels-driver {}\n", stop.title, command);
    const std::optional<Options> options = parse_options(words_of(command));
    all_right = options && run_on_random_data(random_problem(*options), given_inputs(*options)) &&
                all_right;
  }
  return all_right;
}

Exit fail(Exit code, const char* cause) {
  std::fflush(stdout);
  std::fprintf(stderr, "kernels-driver: %s\n", detail::printable(cause).c_str());
  return code;
}

/// A file that is opened gets the lowest free descriptor. Were that the standard output's, the
/// report would be written into the file.
void fill_closed_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) != stream)
      throw BadInput("a standard stream is closed, and /dev/null cannot take its place");
  }
}

Exit drive(int count, char** arguments) {
  try {
    fill_closed_standard_streams();
    const bool right = count <= 1 ? tour() : obey({arguments + 1, arguments + count});
    flush_report();
    return right ? success : wrong_result;
  } catch (const BadInput& error) {
    return fail(bad_input, error.what());
  } catch (const Error& error) {
    return fail(error.status().code() == StatusCode::device_error ? device_error : bad_input,
                error.what());
  } catch (const std::bad_alloc&) {
    return fail(bad_input, "the problem does not fit in this machine's memory");
  } catch (const std::system_error& error) {
    return fail(bad_input, std::ferror(stdout) != 0 ? unprinted : error.what());
  } catch (const std::exception& error) {
    return fail(wrong_result, error.what());
  }
}

}  // namespace
}  // namespace kernels::driver

int main(int argc, char** argv) { return kernels::driver::drive(argc, argv); }
