// From a plain model folder to one in the compressed-tensors convention.
#include "tools/driver/commands.hpp"
#include "tools/driver/folder/config.hpp"
#include "tools/driver/folder/folder_conversion.hpp"
#include "tools/driver/folder/layers.hpp"
#include "tools/driver/selection.hpp"

#include <fmt/core.h>

namespace kernels::driver {
namespace {

void require_plain(const ModelFolder& input) {
  for (const nlohmann::json* config : config_and_parts(input.config())) {
    for (const char* key : {"quantization_config", "compression_config"}) {
      require(
          member(*config, key).is_null(),
          fmt::format("{} is already quantized, as its config has a {}: dequantize it first, or "
                      "better, start from the model's original weights",
                      input.path().string(), key));
    }
  }
  for (const auto& [name, shard] : input.shards()) require_unquantized(shard);
  require_no_foreign_quantization(input.path(), input.header());
}

/// --skip takes the names of modules too, and that of a head which has no tensor of its own.
std::set<std::string> skipped_in(const Options& options, const ModelFolder& input) {
  for (const std::string& pattern : options.skipped) {
    require(!pattern.starts_with("re:"),
            "--skip takes no regular expression: give a name, or a pattern such as '*.down_proj'");
  }
  std::set<std::string> names = {"lm_head"};
  for (const auto& [tensor, entry] : input.header().entries) {
    for (std::string name = tensor; !name.empty(); name = parent_of(name)) names.insert(name);
  }
  return skipped_names(options, names);
}

/// Where the flags do not say, the rules that keep weights best.
QuantizeDescriptor settings_for_weights(const Options& options, const Scheme& scheme) {
  QuantizeDescriptor d = options.quantization;
  if (d.format == BlockFormat::mxfp4 && !options.flags.contains("--rounding"))
    d.rounding = ScaleRounding::even;
  if (d.format == BlockFormat::nvfp4) d.tensor_scale.emplace();
  // It also makes f32 scales values of the weight's type, which transformers rounds them to.
  if (!options.flags.contains("--mse-scale"))
    d.mse_scale = !scheme.is_mx() && !d.power_of_two_scale;
  return d;
}

MatrixJob job_for(const std::string& layer, const Entry& weight, const Scheme& scheme,
                  const QuantizeDescriptor& settings) {
  const auto descriptor_for = [settings, weight](std::int64_t rows) {
    QuantizeDescriptor d = settings;
    d.x = {weight.type(), {rows, weight.shape[1]}};
    return d;
  };
  MatrixJob job{
      .rows = weight.shape[0],
      .block_rows = scheme.block_rows,
      .problem_for = [descriptor_for](std::int64_t rows) { return Problem(descriptor_for(rows)); },
      .inputs = {{"x", layer + ".weight"}},
      .outputs = {{"y", layer + '.' + scheme.codes_name}, {"scale", layer + ".weight_scale"}}};

  const QuantizeDescriptor whole = infer(descriptor_for(job.rows)).value();
  const auto declare = [&](const std::string& name, const TensorDescriptor& tensor,
                           const char* dtype) {
    job.written[name] = entry_for(tensor);
    job.written[name].dtype = dtype;
  };
  declare(job.outputs.at("y"), whole.y, scheme.codes_dtype);
  declare(job.outputs.at("scale"), whole.scale, scheme.scale_dtype);
  if (whole.tensor_scale) {
    job.global_scale = layer + ".weight_global_scale";
    declare(job.global_scale, *whole.tensor_scale, "F32");
  }
  return job;
}

}  // namespace

FolderConversion quantize(const Options& options, const ModelFolder& input) {
  const Scheme& scheme = scheme_for(options.quantization.format);
  require_plain(input);
  const LayerChoice choice = choose_layers(input, scheme, skipped_in(options, input));

  FolderConversion conversion{
      .verb = "Quantized", .copied = choice.copied, .config = input.config()};
  conversion.config["quantization_config"] =
      quantization_config(scheme, ignore_list(input, choice));
  // compressed-tensors restores these weights as bfloat16, whatever type the rest is loaded in.
  if (!scheme.has_f32_scales()) set_dtype(conversion.config, DataType::bf16);
  const QuantizeDescriptor settings = settings_for_weights(options, scheme);
  for (const std::vector<std::string>& layers : choice.groups) {
    JobGroup& group = conversion.groups.emplace_back();
    for (const std::string& layer : layers)
      group.push_back(job_for(layer, input.entry(layer + ".weight"), scheme, settings));
  }
  return conversion;
}

}  // namespace kernels::driver
