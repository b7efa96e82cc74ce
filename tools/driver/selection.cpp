#include "tools/driver/selection.hpp"

#include "src/reference/values.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace kernels::driver {
namespace {

/// The ends of names that only quantized checkpoints have. One shard may hold a scale alone.
constexpr auto quantizers_suffixes = std::to_array<std::string_view>({
    "weight_scale", "weight_packed", "weight_global_scale",  // compressed-tensors, Quark
    "weight_scale_inv",                                      // DeepSeek, transformers
    "weight_scale_2",                                        // ModelOpt
    "qzeros",                                                // GPTQ, AWQ
    "weight.absmax", ".SCB",                                 // bitsandbytes
    "weight._scale",                                         // Quanto
    ".scale_weight",                                         // ComfyUI
});

/// I64 and BOOL hold positions and masks, and never codes.
bool can_hold_codes(const Entry& entry) {
  constexpr auto integers =
      std::to_array<std::string_view>({"I8", "U8", "I16", "U16", "I32", "U32"});
  const std::string& dtype = entry.dtype;
  const bool is_narrow_float =
      dtype.starts_with("F8_") || dtype.starts_with("F6_") || dtype == "F4";
  return entry.shape.size() >= 2 && (is_narrow_float || std::ranges::count(integers, dtype) != 0);
}

/// Whether LAYER.NAME has a LAYER.NAME.scale, a LAYER.NAME_scales, a LAYER.scales or the like.
bool has_scales(std::string name, const Header& header) {
  // As in gpt-oss.
  if (name.ends_with("_blocks")) name.erase(name.rfind('_'));
  const std::string layer = name.substr(0, name.rfind('.') + 1);
  const std::array starts = {name + ".scale", name + "_scale", layer + "scale"};
  return std::ranges::any_of(starts, [&](const std::string& start) {
    const auto next = header.entries.lower_bound(start);
    return next != header.entries.end() && next->first.starts_with(start);
  });
}

}  // namespace

std::set<std::string> skipped_names(const Options& options,
                                    const std::set<std::string>& candidates) {
  std::set<std::string> names;
  for (const std::string& pattern : options.skipped) {
    // A name may itself hold a bracket or a star.
    if (candidates.contains(pattern)) {
      names.insert(pattern);
      continue;
    }
    bool matched = false;
    for (const std::string& name : candidates) {
      if (fnmatch(pattern.c_str(), name.c_str(), 0) != 0) continue;
      names.insert(name);
      matched = true;
    }
    if (!matched) {
      throw BadInput(fmt::format("--skip {} matches no tensor of {}: for a part of a name, give {}",
                                 in_quotes(pattern), options.input,
                                 in_quotes('*' + pattern + '*')));
    }
  }
  return names;
}

std::set<std::string> skipped_names(const Options& options, const Header& header) {
  std::set<std::string> tensors;
  for (const auto& [name, entry] : header.entries) tensors.insert(name);
  return skipped_names(options, tensors);
}

std::optional<std::string> quantized_tensor_in(const Header& header) {
  for (const auto& item : header.entries) {
    const std::string& name = item.first;
    const bool named_so = std::ranges::any_of(
        quantizers_suffixes, [&](std::string_view suffix) { return name.ends_with(suffix); });
    const bool holds_codes =
        can_hold_codes(item.second) && (name.ends_with("weight") || has_scales(name, header));
    if (named_so || holds_codes) return name;
  }
  return std::nullopt;
}

void require_no_foreign_quantization(const std::string& path, const Header& header) {
  const std::optional<std::string> name = quantized_tensor_in(header);
  if (!name) return;
  throw BadInput(fmt::format(
      "{} is already quantized, by another tool: it has the {} tensor {}. Start from the "
      "model's F16, BF16 or F32 weights",
      path, header.entries.at(*name).dtype, in_quotes(*name)));
}

bool holds_special_values(const Reader& input, const std::string& name) {
  constexpr std::uint64_t chunk_bytes = 1 << 20;
  const DataType type = input.entry(name).type();
  const double limit = reference::greatest_finite(type);
  for (std::uint64_t first = 0; first < input.entry(name).bytes; first += chunk_bytes) {
    if (!tools::all_below(limit, type, input.read(name, first, chunk_bytes))) return true;
  }
  return false;
}

}  // namespace kernels::driver
