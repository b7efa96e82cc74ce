// A command line, parsed.
#pragma once

#include <kernels/kernels.hpp>

#include "tools/driver/bad_input.hpp"

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace kernels::driver {

enum class Command : std::uint8_t { reduce, batchnorm, quantize, dequantize, replay };
enum class Phase : std::uint8_t { inference, training, backward };

struct Options {
  Command command = Command::reduce;
  /// Prints each problem instead of running it.
  bool print_json = false;
  /// Whether all of a folder's weights are checked against the reference, rather than a sample.
  bool checks_all = false;

  /// The flags that were given after the operation, such as "--rounding".
  std::set<std::string> flags{};

  /// Either dims and a type for random data, or files, or model folders.
  Dims dims{};
  DataType type = DataType::f32;
  Layout layout = Layout::packed;
  std::string input{};
  std::string output{};
  DataType out_type = DataType::unset;
  /// Names or glob patterns of a file's tensors that are to be copied unchanged.
  std::vector<std::string> skipped{};

  /// Each operation's settings, without its tensors.
  ReductionDescriptor reduction{};
  ReductionArguments blend{};

  Phase phase = Phase::inference;
  BatchnormMode batchnorm_mode = BatchnormMode::spatial;
  /// For random data. A file has a residual or not.
  bool residual = false;
  double epsilon = 1e-5;
  double momentum = 0.1;
  Activation activation{};

  QuantizeDescriptor quantization{};
  /// Where `quantization` has a `tensor_scale` or a `given_scale`, its value.
  float tensor_scale = 1;
  float given_scale = 1;
  /// Whether a computed tensor scale is one for each matrix.
  bool scales_each_matrix = false;
  /// Of the scales that are dequantized.
  DataType scale_type = DataType::unset;

  /// For replay, instead of `input`: the words after "MIOpenDriver".
  std::vector<std::string> miopen_command{};
};

/// Nothing, if the arguments asked for help, which is printed. Throws BadInput.
std::optional<Options> parse_options(std::vector<std::string> arguments);

/// Refuses the flags that a folder's conversion has no use for.
void require_folder_flags(const Options& options);

}  // namespace kernels::driver
