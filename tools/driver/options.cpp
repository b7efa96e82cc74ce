#include "tools/driver/options.hpp"

#include "tools/driver/spelling.hpp"

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace kernels::driver {
namespace {

template <class Int>
CLI::Option* add_list(CLI::App& app, const std::string& flag, std::vector<Int>& list,
                      const std::string& help) {
  const auto take = [flag, &list](const std::string& text) { list = parse_list<Int>(flag, text); };
  return app.add_option_function<std::string>(flag, take, help)->type_name("LIST");
}

template <class Enum>
CLI::Option* add_enum(CLI::App& app, const std::string& flag, Enum& value,
                      const std::string& help) {
  const auto take = [flag, &value](const std::string& name) {
    const Result<Enum> as_typed = parse<Enum>(name);
    const Result<Enum> parsed = as_typed ? as_typed : parse<Enum>(own_name_for(name));
    if (!parsed) throw BadInput(flag + ": " + parsed.status().message());
    value = *parsed;
  };
  return app.add_option_function<std::string>(flag, take, help)->type_name("NAME");
}

CLI::App& add_command(CLI::App& app, Options& options, Command command, const std::string& name,
                      const std::string& help) {
  CLI::App& sub = *app.add_subcommand(name, help);
  sub.callback([&options, command] { options.command = command; });
  CLI::Option* dims =
      add_list(sub, "--dims", options.dims, "Random data of these dims, such as 128x256x56x56");
  add_enum(sub, "--type,--dtype", options.type,
           "The random data's type: f16, bf16, f32 (default), ...")
      ->needs(dims);
  add_enum(sub, "--layout", options.layout, "On the device: packed (default) or channels_last");
  CLI::Option* input =
      sub.add_option("--input", options.input,
                     "A safetensors file, or to quantize or dequantize, a model folder")
          ->excludes(dims);
  sub.add_option("--output", options.output, "The safetensors file or the new folder to write")
      ->needs(input);
  return sub;
}

void add_skip(CLI::App& sub, Options& options) {
  sub.add_option("--skip", options.skipped,
                 "Copy tensors unchanged: a whole name, or a pattern such as '*embed*'. Repeatable")
      ->type_name("PATTERN")
      ->allow_extra_args(false)
      ->needs("--input");
}

void add_check(CLI::App& sub, Options& options) {
  sub.add_option_function<std::string>(
         "--check", [&options](const std::string& how) { options.checks_all = how == "all"; },
         "What of a folder is held to the CPU reference: some rows of each weight by default")
      ->transform(CLI::IsMember({"sample", "all"}, CLI::ignore_case))
      ->needs("--input");
}

void add_reduce(CLI::App& app, Options& options) {
  CLI::App& sub =
      add_command(app, options, Command::reduce, "reduce", "y = alpha * reduce(x) + beta * y");
  ReductionDescriptor& d = options.reduction;
  add_enum(sub, "--mode", d.mode,
           "add, avg, mul, mul_no_zeros, min, max, amax (the greatest magnitude), norm1, norm2, "
           "sum_squares, logsumexp or variance")
      ->required();
  add_list(sub, "--axes", d.axes, "The axes to reduce, such as 0,2 or -1; all by default");
  sub.add_flag_callback(
      "--indices", [&d] { d.indices = TensorDescriptor(DataType::i64); },
      "Also the positions, for min, max and amax");
  sub.add_option("--correction", d.correction, "What variance takes from the count; 1 by default");
  sub.add_flag_callback(
      "--mean", [&d] { d.mean = TensorDescriptor(); }, "Also the mean, for variance");
  add_enum(sub, "--nan", d.nan, "propagate (default) or ignore");
  sub.add_option("--alpha", options.blend.alpha, "1 by default");
  sub.add_option("--beta", options.blend.beta, "0 by default; y starts as random data");
  add_enum(sub, "--out-type", options.out_type,
           "y's type. By default x's, except that integers widen to i64, or to f64 where the "
           "result has a fraction");
  add_enum(sub, "--compute-type", d.compute_type,
           "f64 for values near the limits of f32, which is the default for f16, bf16 and f32");
  add_skip(sub, options);
}

void add_batchnorm(CLI::App& app, Options& options) {
  CLI::App& sub = add_command(app, options, Command::batchnorm, "batchnorm",
                              "Batch normalization and an activation");
  const std::vector<std::string> phases = {"inference", "training", "backward"};
  const auto take_phase = [phases, &options](const std::string& name) {
    options.phase =
        static_cast<Phase>(std::find(phases.begin(), phases.end(), name) - phases.begin());
  };
  sub.add_option_function<std::string>("--phase", take_phase)
      ->transform(CLI::IsMember(phases, CLI::ignore_case))
      ->required();
  sub.add_option("--epsilon", options.epsilon, "1e-5 by default");
  sub.add_option("--momentum", options.momentum, "0.1 by default");
  add_enum(sub, "--mode", options.batchnorm_mode, "spatial (default) or per_activation");
  sub.add_flag("--residual", options.residual, "Adds random data before the activation")
      ->excludes("--input");
  add_enum(sub, "--activation", options.activation.mode,
           "identity (default), relu, elu, softplus, swish, sigmoid, tanh, abs, gelu, gelu_tanh or "
           "hard_swish");
  sub.add_option("--lower", options.activation.lower, "relu's lower kink; 0 by default");
  sub.add_option("--upper", options.activation.upper, "relu's upper clip; none by default");
  sub.add_option("--slope", options.activation.slope, "relu's slope below --lower; 0 by default");
  sub.add_option("--alpha", options.activation.alpha, "elu's; 1 by default");
  sub.add_option("--beta", options.activation.beta, "softplus's and swish's; 1 by default");
}

constexpr const char* format_names =
    "mxfp8, mxfp8_e5m2, mxfp6_e2m3, mxfp6_e3m2, mxfp4, mxint8, nvfp4, fp8_1x128, fp8_128x128, "
    "fp8_per_row, fp8_per_tensor, int8_per_row or int8_per_tensor";

/// `words` are the flag's other values.
float scale_in(const std::string& text, const char* flag, int least_exponent,
               const char* words = "") {
  const char* end = text.data() + text.size();
  float scale = 0;
  const auto [next, error] = std::from_chars(text.data(), end, scale);
  if (error != std::errc() || next != end || !std::isfinite(scale) ||
      scale < std::ldexp(1.0F, least_exponent)) {
    throw BadInput(fmt::format("{} is '{}', but must be {}a finite number from 2^{} on", flag, text,
                               words, least_exponent));
  }
  return scale;
}

void take_tensor_scale(Options& options, const std::string& text) {
  options.scales_each_matrix = own_name_for(text) == "per_matrix";
  if (options.scales_each_matrix || own_name_for(text) == "auto") {
    options.quantization.computed_tensor_scale.emplace();
  } else {
    options.tensor_scale = scale_in(text, "--tensor-scale", -120, "auto, per_matrix or ");
    options.quantization.tensor_scale.emplace();
  }
}

/// A checkpoint has weights, which nothing produces. So these are for random data.
void add_producer(CLI::App& sub, QuantizeDescriptor& d) {
  CLI::Option* producer = add_enum(sub, "--producer", d.producer,
                                   "Computed from each row first: rms_norm, layer_norm or silu_mul")
                              ->needs("--dims");
  sub.add_option("--epsilon", d.epsilon, "A norm's; 1e-5 by default")->needs(producer);
  sub.add_flag("--zero-centered-weight", d.zero_centered_weight, "A norm multiplies by weight + 1")
      ->needs(producer);
  sub.add_flag_callback(
         "--residual", [&d] { d.residual = d.residual_sum = TensorDescriptor(); },
         "Adds random data before a norm, and writes the sum")
      ->needs(producer);
  sub.add_flag_callback(
         "--unquantized", [&d] { d.unquantized.emplace(); }, "Also writes the producer's result")
      ->needs(producer);
}

void add_quantize(CLI::App& app, Options& options) {
  CLI::App& sub = add_command(app, options, Command::quantize, "quantize",
                              "To small elements with a scale per block");
  QuantizeDescriptor& d = options.quantization;
  add_enum(sub, "--format", d.format, format_names)->required();
  add_enum(
      sub, "--rounding", d.rounding,
      "Of MX scales: rceil, floor, ceil or even. By default rceil, or for a folder in mxfp4 even");
  sub.add_flag("--mse-scale,!--no-mse-scale", d.mse_scale,
               "For nvfp4 and fp8: scales of least squared error. On by default for a folder");
  sub.add_flag("--power-of-two", d.power_of_two_scale, "Raise each f32 scale to a power of two");
  sub.add_option("--axis", d.block.axis, "The axis along the blocks; -1 by default");
  sub.add_option("--block", d.block.size, "Elements per block; the format's by default");
  sub.add_flag("--transpose", d.transpose, "Lay the outputs out with --axis fastest");
  add_enum(sub, "--scale-layout", d.scale_layout,
           "linear (default), tile128x4, tile32x8 or tile32x8_pad256");
  add_enum(sub, "--element", options.out_type,
           "For the fp8 formats: e4m3 (default), e5m2, e4m3_fnuz or e5m2_fnuz");
  sub.add_option_function<std::string>(
      "--tensor-scale", [&options](const std::string& text) { take_tensor_scale(options, text); },
      "For nvfp4: auto (default) to compute it, per_matrix for one in each, or a number");
  const auto take_scale = [&options](const std::string& text) {
    options.given_scale = scale_in(text, "--scale", -126);
    options.quantization.given_scale = TensorDescriptor(DataType::f32, {1});
  };
  sub.add_option_function<std::string>("--scale", take_scale,
                                       "For f32 scales: this number for every block");
  sub.add_option("--amax-upper-bound", d.amax_upper_bound,
                 "For f32 scales: greater magnitudes saturate");
  sub.add_option("--max-value", d.max_value, "For e4m3_fnuz: 240 (default) or 224");
  add_producer(sub, d);
  add_skip(sub, options);
  add_check(sub, options);
}

void add_dequantize(CLI::App& app, Options& options) {
  CLI::App& sub = add_command(app, options, Command::dequantize, "dequantize",
                              "Back from what quantize wrote, or from a quantized model folder");
  add_enum(sub, "--out-type", options.out_type, "f16, bf16 or f32; the original type by default");
  options.quantization.format = BlockFormat::mxfp8;
  add_enum(sub, "--format", options.quantization.format,
           "Of random data, as in quantize; mxfp8 by default")
      ->needs("--dims");
  add_enum(sub, "--scale-type", options.scale_type,
           "Of random data, in place of f32: f16, bf16 or e8m0")
      ->needs("--dims");
  add_check(sub, options);
}

void add_replay(CLI::App& app, Options& options) {
  CLI::App& sub = *app.add_subcommand("replay", "Every problem in a document or a log");
  sub.callback([&options] { options.command = Command::replay; });
  sub.add_option("file", options.input, "JSON, or a log of KERNELS_LOG=1 or of MIOpen's commands")
      ->required();
  app.add_subcommand("MIOpenDriver", "A reduce or bnorm command line, as MIOpen logs it");
}

/// Moves a MIOpenDriver command, whose flags are not ours, from the arguments to the options.
bool take_miopen_command(std::vector<std::string>& arguments, Options& options) {
  const auto program = std::ranges::find_if(
      arguments, [](const std::string& word) { return !word.starts_with('-'); });
  if (program == arguments.end() || !program->ends_with("MIOpenDriver")) return false;
  options.command = Command::replay;
  options.miopen_command.assign(program + 1, arguments.end());
  arguments.erase(program, arguments.end());
  return true;
}

}  // namespace

std::optional<Options> parse_options(std::vector<std::string> arguments) {
  Options options;
  CLI::App app(
      "Runs an operation, checks it against the CPU reference and times it. With no arguments, "
      "tours all three.",
      "kernels-driver");
  app.footer("Exits 1 on a wrong result, 2 on bad input and 3 on a device error.");
  app.require_subcommand(0, 1);
  app.fallthrough();
  app.set_version_flag("--version", fmt::format("{}.{}.{}", KERNELS_VERSION_MAJOR,
                                                KERNELS_VERSION_MINOR, KERNELS_VERSION_PATCH));
  app.add_flag("--print-json", options.print_json,
               "Print each problem as KERNELS_LOG=1 would, and run nothing");
  add_reduce(app, options);
  add_batchnorm(app, options);
  add_quantize(app, options);
  add_dequantize(app, options);
  add_replay(app, options);
  const bool is_miopen = take_miopen_command(arguments, options);

  try {
    std::reverse(arguments.begin(), arguments.end());
    app.parse(arguments);
  } catch (const CLI::Success& help) {
    app.exit(help);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw BadInput(std::string(error.what()) + " (see --help)");
  }
  if (is_miopen) return options;
  if (options.command == Command::replay) {
    if (options.input.empty()) throw BadInput("the file's name is empty");
    return options;
  }
  if (app.get_subcommands().empty()) throw BadInput("name an operation (see --help)");
  if (options.dims.empty() && options.input.empty())
    throw BadInput("give --dims for random data, or --input with a file or a folder");
  for (const CLI::Option* flag : app.get_subcommands().front()->parse_order())
    options.flags.insert(flag->get_name());
  if (options.flags.contains("--output") && options.output.empty())
    throw BadInput("--output is empty");
  if (options.print_json && !options.output.empty())
    throw BadInput("--print-json runs nothing, so there is nothing for --output");
  return options;
}

void require_folder_flags(const Options& options) {
  require(options.command == Command::quantize || options.command == Command::dequantize,
          options.input + " is a folder, which only quantize and dequantize take");
  require(!options.output.empty(), "--input is a folder, so give --output with a new one");
  const std::set<std::string> usable = {"--input",        "--output",   "--format",
                                        "--skip",         "--rounding", "--mse-scale",
                                        "--power-of-two", "--check",    "--out-type"};
  for (const std::string& flag : options.flags)
    require(usable.contains(flag), flag + " is not for a folder, whose loaders fix the layout");
}

}  // namespace kernels::driver
