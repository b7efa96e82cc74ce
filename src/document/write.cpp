#include "src/document/fields.hpp"
#include "src/document/format.hpp"
#include "src/document/records.hpp"

#include <nlohmann/json.hpp>

#include <array>
#include <charconv>
#include <cmath>
#include <set>

namespace kernels::detail {
namespace {

/// Keys stay in the order of the tables, which is the one for people to read.
using Json = nlohmann::ordered_json;

Json json_of(double value) {
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  return value;
}

/// 0.1 rather than 0.10000000149011612, unless reading it through a double would round it wrong.
Json json_of(float value) {
  std::array<char, 32> digits{};
  double shortest = 0;
  std::from_chars(digits.begin(), std::to_chars(digits.begin(), digits.end(), value).ptr, shortest);
  return json_of(static_cast<float>(shortest) == value ? shortest : double{value});
}

/// Every string in a document is a name.
Json json_of(const std::string& name) {
  Json json = name;
  try {
    static_cast<void>(json.dump());
  } catch (const Json::type_error&) {
    refuse(StatusCode::invalid_value, "the name ",
           json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace),
           " is not UTF-8");
  }
  return json;
}

template <Record T>
void write_settings(const T& record, Json& object);

template <class T>
Json json_of(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return to_string(value);
  } else if constexpr (requires { value.has_value(); }) {
    return json_of(*value);
  } else if constexpr (Record<T>) {
    Json object = Json::object();
    write_settings(value, object);
    return object;
  } else {
    return value;
  }
}

/// Leaves out the fields that have their default.
template <Record T>
void write_settings(const T& record, Json& object) {
  const T defaults;
  for_each_field<T>([&](const auto& field) {
    if constexpr (!requires { field.pointer; }) {
      if (record.*field.member == defaults.*field.member) return;
      object[std::string(field.name)] = json_of(record.*field.member);
    }
  });
}

Json json_of_document(const Document& document) {
  Json tensors = Json::array();
  std::set<int64_t> listed;
  const auto operand = [&](const auto& tensor) -> Json {
    if (!tensor.uid()) return json_of(record_of(tensor));
    if (listed.insert(*tensor.uid()).second) tensors.push_back(json_of(record_of(tensor)));
    return *tensor.uid();
  };

  Json operations = Json::array();
  for_each_operation(document.operations, [&](const Operation& operation) {
    Json object = {{"kind", operation.kind()}};
    with_descriptor(operation, [&](const auto& descriptor) {
      write_settings(descriptor, object);
      write_settings(operation.scalars(), object);
      for_each_tensor(descriptor, [&](std::string_view name, const auto& tensor) {
        object[std::string(name)] = operand(tensor);
      });
    });
    operations.push_back(std::move(object));
  });

  Json root = {{format_key, format_version}};
  if (!document.name.empty()) root["name"] = json_of(document.name);
  if (!tensors.empty()) root["tensors"] = std::move(tensors);
  if (!document.virtual_uids.empty()) root["virtual_uids"] = document.virtual_uids;
  root["operations"] = std::move(operations);
  return root;
}

}  // namespace
}  // namespace kernels::detail

namespace kernels {

Result<std::string> to_json(const Document& document) {
  return detail::guarded<Result<std::string>>([&] {
    validate(document).throw_if_error();
    std::string json = detail::escape_controls(detail::json_of_document(document).dump());
    detail::require(json.size() <= detail::max_document_bytes, "the document comes to ",
                    json.size(), " bytes, and none over 16 MiB can be read");
    return json;
  });
}

}  // namespace kernels
