#include "tools/driver/folder/layers.hpp"

#include "src/core/tensors.hpp"
#include "tools/driver/bad_input.hpp"
#include "tools/driver/folder/config.hpp"
#include "tools/driver/folder/layer_names.hpp"
#include "tools/driver/spelling.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>

namespace kernels::driver {
namespace {

using Names = std::vector<std::string>;

Names listed_in(std::string_view list) { return words_of(std::string(list)); }

bool is_among(std::string_view list, const std::string& word) {
  return word.find(' ') == std::string::npos &&
         fmt::format(" {} ", list).find(' ' + word + ' ') != std::string::npos;
}

bool has_part(const std::string& name, const std::string& part) {
  return name.find(part) != std::string::npos;
}

std::string leaf_of(const std::string& name) { return name.substr(name.rfind('.') + 1); }

bool is_within(const std::set<std::string>& modules, std::string name) {
  for (; !name.empty(); name = parent_of(name)) {
    if (modules.contains(name)) return true;
  }
  return false;
}

/// Whether it is within a repeated block, such as "layers.3".
bool is_numbered(const std::string& name) {
  for (std::string parent = parent_of(name); !parent.empty(); parent = parent_of(parent)) {
    if (leaf_of(parent).find_first_not_of("0123456789") == std::string::npos) return true;
  }
  return false;
}

bool is_in_tower(const std::string& name) {
  static const Names towers = listed_in(layer_names::towers);
  return std::ranges::any_of(towers, [&](const std::string& part) { return has_part(name, part); });
}

/// Such as "layers.3.mlp.experts", or empty for a tensor that is no routed expert's.
std::string experts_of(const std::string& name) {
  constexpr std::string_view part = ".experts.";
  const std::size_t start = name.find(part);
  return start == std::string::npos ? "" : name.substr(0, start + part.size() - 1);
}

/// The first of the leaves that are fused with this one. Empty for a leaf that is in no such list.
std::string first_fused_with(const std::string& leaf) {
  for (const std::string_view list : layer_names::fused) {
    if (is_among(list, leaf)) return std::string(list.substr(0, list.find(' ')));
  }
  return "";
}

/// It is the same for the layers that are fused.
std::string group_of(const std::string& layer) {
  const std::string first = first_fused_with(leaf_of(layer));
  return first.empty() ? layer : parent_of(layer) + '.' + first;
}

/// It is the same for the layers that a loader needs all quantized, or none.
std::string unit_of(const std::string& layer) {
  return experts_of(layer).empty() ? group_of(layer) : experts_of(layer);
}

/// The type of the model, or of one of its parts, that is in the list. Empty if none is.
std::string model_type_among(std::string_view list, const ModelFolder& model) {
  for (const nlohmann::json* config : config_and_parts(model.config())) {
    const nlohmann::json& type = member(*config, "model_type");
    if (type.is_string() && is_among(list, type)) return type;
  }
  return "";
}

/// Empty for the weight of a Linear layer in the language model's blocks.
std::string why_not_linear(const std::string& name, const Entry& entry, bool has_linear_gpt2) {
  const std::string leaf = leaf_of(parent_of(name));
  if (entry.shape.size() < 2) return "fewer than 2 dims";
  if (is_in_tower(name)) return "a tower, projector, indexer or draft head";
  if (entry.shape.size() > 2) return has_part(name, "expert") ? "stacked experts" : "over 2 dims";
  if (!detail::is_float(entry.type())) return "not F16, BF16 or F32";
  if (!is_numbered(name)) return "outside the blocks, as embeddings and the head are";
  if (is_among(layer_names::routers, leaf) || has_part(name, "router")) return "a router";
  const bool is_gpt2 = is_among(layer_names::gpt2, leaf);
  if (is_gpt2 && !has_linear_gpt2)
    return "named as GPT-2's Conv1D, which no loader takes quantized";
  const bool is_known =
      is_gpt2 || is_among(layer_names::single, leaf) || !first_fused_with(leaf).empty();
  return is_known && leaf_of(name) == "weight" ? "" : "not known to be a Linear layer";
}

std::string why_unfit(const Entry& weight, const Scheme& scheme) {
  if (weight.bytes == 0) return "empty";
  if (weight.shape[0] % scheme.block_rows == 0 && weight.shape[1] % scheme.block_columns == 0)
    return "";
  return fmt::format("a width that is no multiple of {}", scheme.block_columns);
}

void require_loadable_type(const ModelFolder& model, const Scheme& scheme) {
  const std::string restructured = model_type_among(layer_names::restructured_models, model);
  require(
      restructured.empty(),
      fmt::format("loaders rearrange the layers of a {} model, and would load quantized ones wrong",
                  restructured));
  const std::string unpackable = model_type_among(layer_names::models_that_need_weight, model);
  require(unpackable.empty() || !scheme.is_packed(),
          fmt::format("transformers does not load a {} model in FP4: give an 8-bit --format",
                      unpackable));
}

void require_ignorable(const std::string& layer, const std::string& why_copied,
                       const std::string& renamed_type) {
  require(
      renamed_type.empty(),
      fmt::format(
          "{} would not be quantized ({}), but transformers renames the layers of a {} model, and "
          "would take it for quantized: give no --skip, and a --format that fits its widths",
          in_quotes(layer), why_copied, renamed_type));
}

/// transformers stacks a block's experts as it loads them, in code that knows few formats.
void require_loadable_experts(const std::string& layer, const std::string& why_copied,
                              const Scheme& scheme) {
  if (why_copied.empty() && !scheme.suits_experts) {
    throw BadInput(fmt::format(
        "transformers would not load experts such as {} right in {}: give --format fp8_per_row or "
        "mxfp4",
        in_quotes(layer), to_string(scheme.format)));
  }
  if (!why_copied.empty() && scheme.is_packed()) {
    throw BadInput(fmt::format(
        "the expert {} would not be quantized ({}), and in an FP4 model transformers drops such "
        "experts: give --format fp8_per_row",
        in_quotes(layer), why_copied));
  }
}

[[noreturn]] void refuse_without_layers(const ModelFolder& model, const LayerChoice& choice) {
  std::map<std::string, std::uint64_t> bytes_by_reason;
  for (const auto& [name, reason] : choice.copied) {
    if (is_numbered(name)) bytes_by_reason[reason] += model.entry(name).bytes;
  }
  const auto most =
      std::ranges::max_element(bytes_by_reason, {}, [](const auto& item) { return item.second; });
  throw BadInput(fmt::format("{} has no layer to quantize: {}", model.path().string(),
                             most == bytes_by_reason.end()
                                 ? "it has no numbered blocks"
                                 : "its blocks are passed over (" + most->first + ')'));
}

/// The name and each of its ends that follows a dot, the shortest first.
Names ends_of(const std::string& name) {
  Names ends = {name};
  for (std::size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1))
    ends.push_back(name.substr(dot + 1));
  std::ranges::reverse(ends);
  return ends;
}

/// For Python's `re`.
std::string escaped(const std::string& text) {
  std::string pattern;
  for (const char next : text) {
    if (std::string_view(R"(\.^$*+?{}[]|())").find(next) != std::string_view::npos) pattern += '\\';
    pattern += next;
  }
  return pattern;
}

}  // namespace

std::string parent_of(const std::string& name) {
  const std::size_t dot = name.rfind('.');
  return dot == std::string::npos ? "" : name.substr(0, dot);
}

LayerChoice choose_layers(const ModelFolder& model, const Scheme& scheme,
                          const std::set<std::string>& skipped) {
  require_loadable_type(model, scheme);
  const bool has_linear_gpt2 =
      !model_type_among(layer_names::models_with_linear_gpt2_layers, model).empty();
  const std::string renamed_type = model_type_among(layer_names::renamed_models, model);

  LayerChoice choice;
  std::set<std::string> copied_units;
  std::map<std::string, std::string> reasons_by_layer;
  for (const auto& [name, entry] : model.header().entries) {
    std::string reason = why_not_linear(name, entry, has_linear_gpt2);
    const std::string layer = parent_of(name);
    if (reason.empty()) {
      reason = is_within(skipped, name) ? "--skip" : why_unfit(entry, scheme);
      if (!reason.empty()) require_ignorable(layer, reason, renamed_type);
    }
    if (!reason.empty()) choice.copied[name] = reason;
    if (entry.shape.size() != 2 || leaf_of(name) != "weight" || is_in_tower(name)) continue;
    reasons_by_layer[layer] = reason;
    if (!reason.empty()) copied_units.insert(unit_of(layer));
  }

  std::map<std::string, Names> groups;
  for (auto& [layer, reason] : reasons_by_layer) {
    const bool is_dragged = reason.empty() && copied_units.contains(unit_of(layer));
    if (is_dragged) choice.copied[layer + ".weight"] = "fused with a layer that is not quantized";
    if (!is_dragged && !experts_of(layer).empty()) require_loadable_experts(layer, reason, scheme);
    if (!is_dragged && reason.empty()) groups[group_of(layer)].push_back(layer);
  }
  for (const auto& [key, layers] : groups) choice.groups.push_back(layers);
  if (choice.groups.empty()) refuse_without_layers(model, choice);
  return choice;
}

// Loaders rename layers, and match the list with the new names. They mostly change a name's start,
// so each pattern is the shortest end of a name that no quantized layer has.
std::vector<std::string> ignore_list(const ModelFolder& model, const LayerChoice& choice) {
  std::set<std::string> quantized_ends;
  for (const Names& group : choice.groups) {
    for (const std::string& layer : group) {
      for (const std::string& end : ends_of(layer)) quantized_ends.insert(end);
    }
  }
  std::set<std::string> patterns;
  const auto ignore = [&](const std::string& layer) {
    const Names ends = ends_of(layer);
    const auto end = std::ranges::find_if_not(
        ends, [&](const std::string& each) { return quantized_ends.contains(each); });
    patterns.insert(end == ends.end() ? "re:" + escaped(layer) + '$'
                                      : R"(re:(.*\.)?)" + escaped(*end) + '$');
  };
  for (const std::string& head : listed_in(layer_names::heads)) ignore(head);
  // A router may get this name as it is loaded.
  ignore("router");
  for (const auto& [name, reason] : choice.copied) {
    const std::size_t rank = model.entry(name).shape.size();
    if (is_in_tower(name)) {
      patterns.insert(fmt::format("re:.*({})", fmt::join(listed_in(layer_names::towers), "|")));
    } else if (rank == 3 && !experts_of(name).empty()) {
      // vLLM asks for stacked experts by the names that they would have apart.
      patterns.insert(R"(re:.*\.experts(\.|$))");
    } else if (rank == 2 && leaf_of(name) == "weight") {
      ignore(parent_of(name));
    }
  }
  Names list = {"lm_head"};
  list.insert(list.end(), patterns.begin(), patterns.end());
  return list;
}

}  // namespace kernels::driver
