// A model's config.json, as Python reads and writes it.
#pragma once

#include <kernels/tensor.hpp>

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

namespace kernels::driver {

/// Takes Python's Infinity and NaN too, which JSON lacks. `what` names the text. Throws BadInput.
nlohmann::json parse_config(const std::string& text, const std::string& what);
/// With those words as they were.
std::string dump_config(const nlohmann::json& config);

/// The config itself, and those of its parts, such as `text_config`.
std::vector<const nlohmann::json*> config_and_parts(const nlohmann::json& config);

/// The type that a loader gives the model: f16, bf16 or f32. Unset where the config does not say.
DataType dtype_in(const nlohmann::json& config);
void set_dtype(nlohmann::json& config, DataType type);

/// Null where `object` is no object, or lacks the key.
const nlohmann::json& member(const nlohmann::json& object, const std::string& key);

}  // namespace kernels::driver
