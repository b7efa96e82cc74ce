// From a quantized model folder back to a plain one.
#include "src/core/tensors.hpp"
#include "tools/driver/conversion.hpp"
#include "tools/driver/folder/config.hpp"
#include "tools/driver/folder/folder_conversion.hpp"
#include "tools/driver/folder/stored_blocks.hpp"
#include "tools/driver/selection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <optional>

namespace kernels::driver {
namespace {

using std::int64_t;

/// The tensors of one quantized weight.
struct StoredWeight {
  /// As it is restored.
  std::string name;
  std::string codes;
  std::string scale;

  bool is_packed() const { return codes != name; }
};

/// Nothing for a tensor that holds no codes, or has no scales.
std::optional<StoredWeight> stored_weight(const std::string& codes, const ModelFolder& input) {
  constexpr std::string_view packed = "_packed";
  const std::string name =
      codes.substr(0, codes.size() - (codes.ends_with(packed) ? packed.size() : 0));
  for (const std::string& scale : {name + "_scale", name + "_scale_inv"}) {
    if (input.header().entries.contains(scale)) return StoredWeight{name, codes, scale};
  }
  return std::nullopt;
}

/// What only a quantized model reads: the scales of activations and of the KV cache, and the zero
/// points of symmetric schemes.
bool is_quantization_parameter(const std::string& name) {
  constexpr auto leaves = std::to_array<std::string_view>(
      {".input_scale", ".input_global_scale", ".input_zero_point", ".activation_scale",
       ".output_scale", ".output_zero_point", ".q_scale", ".k_scale", ".v_scale", ".kv_scale",
       ".weight_shape", ".weight_zero_point"});
  return std::ranges::any_of(leaves, [&](std::string_view leaf) { return name.ends_with(leaf); });
}

DataType element_type(const StoredWeight& weight, const Entry& codes) {
  if (weight.is_packed()) return codes.dtype == "U8" ? DataType::e2m1 : DataType::unset;
  if (codes.dtype == "F8_E4M3") return DataType::e4m3;
  if (codes.dtype == "F8_E5M2") return DataType::e5m2;
  return codes.dtype == "I8" ? DataType::i8 : DataType::unset;
}

DataType scale_type(const Entry& scale) {
  if (scale.dtype == "U8" || scale.dtype == "F8_E8M0") return DataType::e8m0;
  return scale.dtype == "F8_E4M3" ? DataType::e4m3 : scale.type();
}

DataType restored_type(const Options& options, const ModelFolder& input) {
  if (options.out_type != DataType::unset) return options.out_type;
  const DataType declared = dtype_in(input.config());
  return declared == DataType::unset ? DataType::bf16 : declared;
}

bool is_one_element(const Dims& shape) { return std::ranges::count(shape, 1) == std::ssize(shape); }

/// Stacked matrices count as one, whose rows are theirs in turn.
int64_t rows_in(const Dims& shape) {
  return std::accumulate(shape.begin(), shape.end() - 1, int64_t{1}, std::multiplies<>());
}

/// Whether the scales are as many as these blocks need. A block must not span two stacked matrices.
bool fits(const StoredBlock& block, const Dims& shape, Dims scale_shape) {
  if (block.rows == 0) return is_one_element(scale_shape);
  if (block.columns == 0 && scale_shape.size() + 1 == shape.size()) scale_shape.push_back(1);
  Dims needed = shape;
  int64_t& rows = needed[needed.size() - 2];
  if (shape.size() > 2 && rows % block.rows != 0) return false;
  rows = (rows + block.rows - 1) / block.rows;
  needed.back() = block.columns == 0 ? 1 : (shape.back() + block.columns - 1) / block.columns;
  return needed == scale_shape;
}

Tensor tensor_scale_of(const std::string& global_scale, const ModelFolder& input) {
  const Entry& entry = input.entry(global_scale);
  const bool is_number = detail::is_float(entry.type()) && is_one_element(entry.shape);
  Tensor stored(TensorDescriptor(is_number ? entry.type() : DataType::f32, {1}));
  if (is_number) stored.bytes = input.reader_of(global_scale).read(global_scale);
  const float tensor_scale = 1 / static_cast<float>(stored.at(0));
  require(tensor_scale > 0 && std::isfinite(tensor_scale),
          fmt::format("the tensor {} is not one positive number", in_quotes(global_scale)));
  return {{DataType::f32, {1}}, {tensor_scale}};
}

MatrixJob job_for(const StoredWeight& weight, const ModelFolder& input,
                  const std::vector<StoredBlock>& blocks, DataType type) {
  const Entry& codes = input.entry(weight.codes);
  const Entry& scale = input.entry(weight.scale);
  Dims shape = codes.shape;
  const bool holds_codes = element_type(weight, codes) != DataType::unset &&
                           scale_type(scale) != DataType::unset && shape.size() >= 2 &&
                           shape.size() <= max_rank && codes.bytes > 0;
  if (holds_codes && weight.is_packed()) shape.back() *= 2;
  const auto block = std::ranges::find_if(blocks, [&](const StoredBlock& each) {
    return holds_codes && fits(each, shape, scale.shape);
  });
  if (block == blocks.end()) {
    throw BadInput(fmt::format(
        "the tensor {} is {} [{}] with scales of {} [{}], which is no format that the config "
        "declares and dequantize reads",
        in_quotes(weight.codes), codes.dtype, fmt::join(codes.shape, ", "), scale.dtype,
        fmt::join(scale.shape, ", ")));
  }

  const int64_t columns = shape.back();
  MatrixJob job{.rows = rows_in(shape),
                .block_rows = std::clamp<int64_t>(block->rows, 1, rows_in(shape)),
                .problem_for = {},
                .inputs = {{"x", weight.codes}, {"scale", weight.scale}},
                .outputs = {{"y", weight.name}},
                .written = {{weight.name, entry_for({type, shape})}}};
  DequantizeDescriptor settings{.x = TensorDescriptor(element_type(weight, codes)),
                                .scale = TensorDescriptor(scale_type(scale)),
                                .y = TensorDescriptor(type)};
  // Only a format says that i8 codes are integers.
  if (settings.x.data_type() == DataType::i8) settings.format = BlockFormat::int8_per_row;
  settings.block.extents = {job.block_rows, block->columns == 0 ? columns : block->columns};
  if (block->rows == 0) {
    job.inputs.erase("scale");
    job.given["scale"] = Tensor({scale_type(scale), {1, 1}});
    job.given["scale"].bytes = input.reader_of(weight.scale).read(weight.scale);
    settings.block.extents[0] = job.rows;
  }
  if (scale_type(scale) == DataType::e4m3) {
    settings.tensor_scale.emplace();
    job.given["tensor_scale"] = tensor_scale_of(weight.name + "_global_scale", input);
  }
  job.problem_for = [settings, columns](int64_t rows) {
    DequantizeDescriptor d = settings;
    d.x = {d.x.data_type(), {rows, columns}};
    return Problem(d);
  };
  planned_for(weight.codes, [&] { return job.problem_for(job.block_rows); });
  return job;
}

/// Takes it out of the config, or out of the config's part that has it.
nlohmann::json take_quantization_config(nlohmann::json& config) {
  nlohmann::json found;
  const auto take_from = [&](nlohmann::json& part) {
    for (const char* key : {"quantization_config", "compression_config"}) {
      if (!part.contains(key)) continue;
      if (found.is_null()) found = part[key];
      part.erase(key);
    }
  };
  take_from(config);
  for (nlohmann::json& part : config) take_from(part);
  return found;
}

}  // namespace

FolderConversion dequantize(const Options& options, const ModelFolder& input) {
  FolderConversion conversion{.verb = "Restored", .config = input.config()};
  const nlohmann::json declared = take_quantization_config(conversion.config);
  require(!declared.is_null(),
          input.path().string() + " is not quantized: its config has no quantization_config");
  const std::vector<StoredBlock> blocks = stored_blocks_in(declared);
  const DataType type = restored_type(options, input);
  require(detail::is_float(type), "--out-type must be f16, bf16 or f32");
  if (options.out_type != DataType::unset) set_dtype(conversion.config, type);

  Header rest = input.header();
  for (const auto& [name, entry] : input.header().entries) {
    if (is_quantization_parameter(name)) rest.entries.erase(name);
    // A float is no code, whatever lies beside it.
    const auto weight = detail::is_float(entry.type()) ? std::nullopt : stored_weight(name, input);
    if (!weight) continue;
    conversion.groups.push_back({job_for(*weight, input, blocks, type)});
    for (const std::string& used : {name, weight->scale, weight->name + "_global_scale"})
      rest.entries.erase(used);
  }
  if (const std::optional<std::string> left = quantized_tensor_in(rest)) {
    throw BadInput(fmt::format("the {} tensor {} is part of no weight that dequantize can restore",
                               input.entry(*left).dtype, in_quotes(*left)));
  }
  require(!conversion.groups.empty(), input.path().string() + " has no quantized weight");
  for (const auto& [name, entry] : rest.entries) conversion.copied[name] = "not quantized";
  return conversion;
}

}  // namespace kernels::driver
