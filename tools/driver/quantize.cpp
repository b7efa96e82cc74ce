// Quantized checkpoints. docs/driver.md gives the format, which every later release must read.
#include "src/core/tensors.hpp"
#include "tools/driver/commands.hpp"
#include "tools/driver/json.hpp"
#include "tools/driver/selection.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace kernels::driver {
namespace {

using nlohmann::json;

constexpr const char* record_key = "kernels.quantization";
constexpr int format_version = 1;

/// Null for a tensor of a type and a rank that can be quantized.
const char* why_never_quantized(const Entry& entry) {
  if (!detail::is_float(entry.type())) return "not F16, BF16 or F32";
  if (entry.shape.size() < 2) return "fewer than 2 dims";
  return entry.shape.size() > max_rank ? "more than 8 dims" : nullptr;
}

/// A quantization without its x.
struct Settings {
  QuantizeDescriptor descriptor;
  bool scales_each_matrix = false;
};

Settings settings_of(const Options& options) {
  QuantizeDescriptor d = options.quantization;
  d.y.set_data_type(options.out_type);
  if (d.producer != Producer::none && d.format == BlockFormat::nvfp4 && !d.tensor_scale)
    throw BadInput("with --producer, nvfp4 needs a number for --tensor-scale");
  if (d.producer == Producer::layer_norm) d.bias.emplace();
  if (d.producer == Producer::rms_norm || d.bias) d.weight.emplace();
  return {d, options.scales_each_matrix};
}

/// Codes and scales lie as a file holds them, whatever x's layout.
QuantizeDescriptor descriptor_for(const Settings& settings, const TensorDescriptor& x) {
  QuantizeDescriptor d = settings.descriptor;
  if (d.format == BlockFormat::nvfp4 && !d.tensor_scale) d.computed_tensor_scale.emplace();
  if (settings.scales_each_matrix && x.rank() > 2)
    d.computed_tensor_scale = {DataType::f32, Dims(x.dims().begin(), x.dims().end() - 2)};
  d.x = TensorDescriptor(x.data_type(), x.dims());
  d = infer(d).value();
  d.x = x;
  return d;
}

/// The orders of the dims of the codes, under the name `codes`, and of the scales.
std::map<std::string, std::vector<int>> orders_of(const QuantizeDescriptor& d, const char* codes) {
  const auto order_of = [&](const TensorDescriptor& tensor, bool transposed) {
    std::vector<int> order(tensor.dims().size());
    std::iota(order.begin(), order.end(), 0);
    const int after_axis = (d.block.axis.value_or(-1) + tensor.rank() + 1) % tensor.rank();
    if (transposed) std::ranges::rotate(order, order.begin() + after_axis);
    return order;
  };
  return {{codes, order_of(d.y, d.transpose)},
          {"scale", order_of(d.scale, d.transpose && d.scale_layout == ScaleLayout::linear)}};
}

/// Restores `y`, in the type that the options ask for, from what `settings` make of it.
Problem restoring(const Options& options, const Settings& settings, TensorDescriptor y) {
  if (options.out_type != DataType::unset) y.set_data_type(options.out_type);
  DequantizeDescriptor d = tools::reverse_of(descriptor_for(settings, y));
  if (options.scale_type != DataType::unset) d.scale.set_data_type(options.scale_type);
  return d;
}

json record_of(const Options& options) {
  // Any tensor gives the same settings, and one of the highest rank has every axis.
  const QuantizeDescriptor d =
      descriptor_for(settings_of(options), {DataType::f32, Dims(max_rank, 1)});
  json record = {{"version", format_version},
                 {"format", to_string(d.format)},
                 {"element", to_string(d.y.data_type())},
                 {"axis", d.block.axis.value_or(-1)},
                 {"block", d.block.size ? json(*d.block.size) : json()},
                 {"transpose", d.transpose},
                 {"rounding", to_string(d.rounding)},
                 {"power_of_two_scale", d.power_of_two_scale},
                 {"scale_layout", to_string(d.scale_layout)}};
  if (d.mse_scale) record["mse_scale"] = true;
  if (options.scales_each_matrix) record["tensor_scale"] = "per_matrix";
  return record;
}

template <class Enum>
Enum enum_in(const json& record, const char* key) {
  const Result<Enum> value = parse<Enum>(record.at(key).get<std::string>());
  if (!value)
    throw BadInput(fmt::format("the {} in the metadata {} is {}, which is unknown", key, record_key,
                               record.at(key).dump()));
  return *value;
}

/// `get` alone would turn a fraction or a huge number into some other number.
template <class Int>
Int integer_in(const json& value) {
  if (!value.is_number_integer() || value != json(value.get<Int>())) {
    throw BadInput(
        fmt::format("the metadata {} has {} in place of a whole number", record_key, value.dump()));
  }
  return value.get<Int>();
}

Settings settings_in(const json& record) {
  if (record.at("version") != format_version) {
    throw BadInput(fmt::format("the metadata {} has version {}, and this release reads version {}",
                               record_key, record.at("version").dump(), format_version));
  }
  QuantizeDescriptor d{.format = enum_in<BlockFormat>(record, "format"),
                       .y = TensorDescriptor(enum_in<DataType>(record, "element")),
                       .block = {.axis = integer_in<int>(record.at("axis"))},
                       .transpose = record.at("transpose"),
                       .rounding = enum_in<ScaleRounding>(record, "rounding"),
                       .scale_layout = enum_in<ScaleLayout>(record, "scale_layout")};
  if (!record.at("block").is_null()) d.block.size = integer_in<std::int64_t>(record.at("block"));
  return {d, record.value("tensor_scale", "") == "per_matrix"};
}

std::vector<Job> jobs_to_restore(const Options& options, const json& record) {
  const Settings settings = settings_in(record);
  std::vector<Job> jobs;
  for (const auto& item : record.at("tensors").get_ref<const json::object_t&>()) {
    const std::string& name = item.first;
    Entry original{.dtype = item.second.at("dtype"), .shape = {}};
    for (const json& extent : item.second.at("shape"))
      original.shape.push_back(integer_in<std::int64_t>(extent));
    if (why_never_quantized(original) != nullptr)
      throw BadInput(
          fmt::format("the metadata {} gives {} a type or a rank that is never quantized",
                      record_key, in_quotes(name)));

    const TensorDescriptor y = on_device(original, options.layout);
    Job job{.title = in_quotes(name),
            .problem = planned_for(name, [&] { return restoring(options, settings, y); }),
            .inputs = {{"x", name}, {"scale", name + ".scale"}},
            .outputs = {{"y", name}},
            .orders = orders_of(descriptor_for(settings, y), "x")};
    if (settings.descriptor.format == BlockFormat::nvfp4)
      job.inputs["tensor_scale"] = name + ".tensor_scale";
    jobs.push_back(std::move(job));
  }
  return jobs;
}

Job job_to_quantize(const Options& options, const std::string& name, const Entry& entry) {
  const Problem problem =
      planned_for(name, [&] { return quantize(options, on_device(entry, options.layout)); });
  const QuantizeDescriptor& d = problem.as<QuantizeDescriptor>()->descriptor();
  Job job{.title = in_quotes(name),
          .problem = problem,
          .inputs = {{"x", name}},
          .outputs = {{"y", name}, {"scale", name + ".scale"}},
          .given = given_inputs(options),
          .orders = orders_of(d, "y")};
  if (d.tensor_scale) job.outputs["tensor_scale"] = name + ".tensor_scale";
  if (d.computed_tensor_scale) job.outputs["computed_tensor_scale"] = name + ".tensor_scale";
  return job;
}

}  // namespace

Tensors given_inputs(const Options& options) {
  const TensorDescriptor one(DataType::f32, {1});
  Tensors inputs;
  if (options.quantization.tensor_scale)
    inputs["tensor_scale"] = Tensor(one, {options.tensor_scale});
  if (options.quantization.given_scale) inputs["given_scale"] = Tensor(one, {options.given_scale});
  return inputs;
}

void require_unquantized(const Reader& input) {
  if (input.header().metadata.contains(record_key))
    throw BadInput(input.path() + " is quantized; dequantize it first");
}

Problem quantize(const Options& options, const TensorDescriptor& x) {
  return descriptor_for(settings_of(options), x);
}

Conversion quantize(const Options& options, const Reader& input) {
  require_unquantized(input);
  const Header& header = input.header();
  require_no_foreign_quantization(options.input, header);
  const std::set<std::string> skipped = skipped_names(options, header);
  if (std::ranges::all_of(header.entries,
                          [](const auto& item) { return why_never_quantized(item.second); })) {
    throw BadInput(options.input + " has no F16, BF16 or F32 tensor of rank 2 to 8");
  }

  Conversion conversion{.verb = "Quantized",
                        .metadata = header.metadata,
                        .caveat =
                            "Only kernels-driver reads this file. For transformers or vLLM, give "
                            "the model's folder as --input"};
  std::vector<Job> candidates;
  for (const auto& [name, entry] : header.entries) {
    if (const char* reason = skipped.contains(name) ? "--skip" : why_never_quantized(entry)) {
      conversion.copied[name] = reason;
    } else if (Job job = job_to_quantize(options, name, entry); stored_bytes(job) >= entry.bytes) {
      conversion.copied[name] = "would not get smaller";
    } else {
      require_memory_for(job);
      candidates.push_back(std::move(job));
    }
  }

  // Only now is any data read, so that every refusal above is quick.
  json record = record_of(options);
  record["tensors"] = json::object();
  for (Job& job : candidates) {
    const std::string name = job.inputs.at("x");
    if (holds_special_values(input, name)) {
      // The values that share a scale with one would come back as NaN, or as 0.
      conversion.copied[name] = "holds NaN, an infinity or its type's limit";
      continue;
    }
    const Entry& entry = input.entry(name);
    record["tensors"][name] = {{"dtype", entry.dtype}, {"shape", entry.shape}};
    conversion.jobs.push_back(std::move(job));
  }
  conversion.metadata[record_key] = record.dump();
  return conversion;
}

Problem dequantize(const Options& options, const TensorDescriptor& y) {
  return restoring(options, {options.quantization}, y);
}

Conversion dequantize(const Options& options, const Reader& input) {
  Conversion conversion{.verb = "Restored", .metadata = input.header().metadata};
  const auto record = conversion.metadata.extract(record_key);
  if (!record)
    throw BadInput(fmt::format("{} was not written by quantize: its metadata has no {}",
                               options.input, record_key));
  try {
    conversion.jobs = jobs_to_restore(
        options, parse_strictly(record.mapped(), fmt::format("the metadata {}", record_key)));
  } catch (const json::exception& error) {
    throw BadInput(fmt::format("the metadata {} is damaged: {}", record_key, error.what()));
  }
  for (const auto& [name, entry] : input.header().entries)
    conversion.copied[name] = "not quantized";
  for (const Job& job : conversion.jobs) {
    for (const auto& [operand, name] : job.inputs) conversion.copied.erase(name);
  }
  return conversion;
}

}  // namespace kernels::driver
