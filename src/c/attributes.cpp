#include "src/c/attributes.hpp"

#include "src/document/kinds.hpp"
#include "src/document/records.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <set>

template <>
struct kernels::detail::Fields<kernels::PlanOptions> {
  using D = PlanOptions;
  static constexpr std::tuple all{Setting{"max_workspace_bytes", &D::max_workspace_bytes},
                                  Setting{"blocks_may_wait", &D::blocks_may_wait},
                                  Setting{"wait_limit", &D::wait_limit},
                                  Setting{"logged", &D::logged}};
};

namespace kernels::c {
namespace {

using detail::AnyTensor;
using detail::Record;
using detail::require;
using std::int64_t;

/// What is left of a dotted name.
using Path = std::optional<std::string_view>;

void require_exists(bool exists) { detail::require_support(exists, "there is no such attribute"); }

/// Calls `visit(field, rest)` on the field that the path starts with, if there is one.
template <class T, class Visit>
bool enter(T& record, std::string_view path, const Visit& visit) {
  const std::size_t dot = path.find('.');
  const Path rest = dot == path.npos ? Path() : path.substr(dot + 1);
  bool found = false;
  detail::for_each_field<std::remove_const_t<T>>([&](const auto& field) {
    if (field.name != path.substr(0, dot)) return;
    found = true;
    visit(record.*field.member, rest);
  });
  return found;
}

template <class T>
concept Optional = requires(T value) { value.has_value(); };

std::size_t count_of(const Attribute& attribute) {
  return std::visit([](const auto& elements) { return elements.size(); }, attribute);
}

Attribute terminated(std::string_view text) {
  Characters characters(text.begin(), text.end());
  characters.push_back('\0');
  return characters;
}

template <class T>
Attribute encoded(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return terminated(to_string(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    return terminated(value);
  } else if constexpr (std::is_floating_point_v<T>) {
    return Reals{value};
  } else if constexpr (std::is_same_v<T, std::size_t>) {
    return Integers{static_cast<int64_t>(std::min<T>(value, std::numeric_limits<int64_t>::max()))};
  } else if constexpr (std::is_integral_v<T>) {
    return Integers{value};
  } else {
    return Integers(value.begin(), value.end());
  }
}

template <class T>
T narrowed(int64_t number) {
  const auto value = static_cast<T>(number);
  require(static_cast<int64_t>(value) == number && (std::is_signed_v<T> || number >= 0), number,
          " is out of its range");
  return value;
}

template <class T>
T narrowed(double number) {
  require(!std::isfinite(number) || std::fabs(number) <= std::numeric_limits<T>::max(), number,
          " is out of its range");
  return static_cast<T>(number);
}

template <class T>
T decoded(const Attribute& attribute) {
  require_type(encoded(T{}), attribute.index());
  if constexpr (std::is_enum_v<T>) {
    return parse<T>(decoded<std::string>(attribute)).value();
  } else if constexpr (std::is_same_v<T, std::string>) {
    const auto& characters = std::get<Characters>(attribute);
    std::string text(characters.begin(), characters.end());
    if (text.ends_with('\0')) text.pop_back();
    return text;
  } else if constexpr (std::is_arithmetic_v<T>) {
    require(count_of(attribute) == 1, "it takes one element, not ", count_of(attribute));
    using Elements = std::conditional_t<std::is_integral_v<T>, Integers, Reals>;
    return narrowed<T>(std::get<Elements>(attribute)[0]);
  } else {
    T list;
    for (const int64_t number : std::get<Integers>(attribute)) {
      list.push_back(narrowed<typename T::value_type>(number));
    }
    return list;
  }
}

/// An optional tensor's own name is a flag: whether the operation has it.
template <class T>
Attribute get_at(const T& value, Path path) {
  if constexpr (Optional<T>) {
    if (std::is_same_v<T, OptionalTensor> && !path) return encoded(value.has_value());
    Attribute attribute = get_at(value.value_or(typename T::value_type{}), path);
    if (!value) std::visit([](auto& elements) { elements.clear(); }, attribute);
    return attribute;
  } else if constexpr (AnyTensor<T>) {
    if (path == "size_bytes") return encoded(value.size_bytes());
    if constexpr (requires { value.device_table(); }) {
      if (path == "device_table") return encoded(value.device_table().value());
    }
    return get_at(detail::record_of(value), path);
  } else if constexpr (Record<T>) {
    Attribute attribute;
    require_exists(path && enter(value, *path, [&](const auto& field, Path rest) {
                     attribute = get_at(field, rest);
                   }));
    return attribute;
  } else {
    require_exists(!path);
    return encoded(value);
  }
}

/// It may leave the value half changed when it throws.
template <class T>
void set_at(T& value, Path path, const Attribute& attribute) {
  if constexpr (std::is_same_v<T, OptionalTensor>) {
    TensorDescriptor tensor = value.value_or(TensorDescriptor());
    if (path) set_at(tensor, path, attribute);
    const bool unsets = count_of(attribute) == 0;
    const bool present = path ? value || !unsets : !unsets && decoded<bool>(attribute);
    value = present ? OptionalTensor(tensor) : std::nullopt;
  } else if constexpr (Optional<T>) {
    require_exists(!path);
    value = count_of(attribute) == 0 ? T() : decoded<typename T::value_type>(attribute);
  } else if constexpr (AnyTensor<T>) {
    require(path != "size_bytes" && path != "device_table", "it can only be read");
    auto record = detail::record_of(value);
    if constexpr (requires { record.layout; }) {
      // The default layout follows the rank.
      if (path == "lens" && std::ranges::is_sorted(record.layout)) record.layout.clear();
    }
    set_at(record, path, attribute);
    value = tensor_of(record);
  } else if constexpr (Record<T>) {
    require_exists(path && enter(value, *path,
                                 [&](auto& field, Path rest) { set_at(field, rest, attribute); }));
  } else {
    require_exists(!path);
    value = decoded<T>(attribute);
  }
}

/// Takes a leading "operations[N]." off the name.
std::size_t operation_index(const Document& document, std::string_view& name) {
  constexpr std::string_view start = "operations[";
  if (!name.starts_with(start)) return 0;
  std::size_t index = 0;
  const auto [end, error] = std::from_chars(name.begin() + start.size(), name.end(), index);
  name.remove_prefix(end - name.begin());
  require_exists(error == std::errc() && name.starts_with("]."));
  name.remove_prefix(2);
  require(index < document.operations.size(), "the count of operations is ",
          document.operations.size());
  return index;
}

Integers uids_of(const Operation& operation) {
  Integers uids;
  for (const auto& [field, tensor] : operation.tensors()) {
    detail::require_set(tensor.uid().has_value(), field, ".uid");
    uids.push_back(*tensor.uid());
  }
  return uids;
}

Integers bound_uids(const Document& document) {
  std::set<int64_t> passed(document.virtual_uids.begin(), document.virtual_uids.end());
  Integers uids;
  for (const Operation& operation : document.operations) {
    for (const int64_t uid : uids_of(operation)) {
      if (passed.insert(uid).second) uids.push_back(uid);
    }
  }
  return uids;
}

bool is_scalar(std::string_view name) {
  const Scalars scalars;
  return enter(scalars, name, [](const auto& /*field*/, Path /*rest*/) {});
}

}  // namespace

void require_type(const Attribute& own, std::size_t given_type) {
  constexpr std::array names{"KERNELS_INT64", "KERNELS_DOUBLE", "KERNELS_CHAR"};
  require(own.index() == given_type, "its type is ", names.at(own.index()));
}

Attribute get(const Document& document, std::string_view name) {
  if (name == "operations") return encoded(document.operations.size());
  if (name == "virtual_uids") return encoded(document.virtual_uids);
  if (name == "bound_uids") return bound_uids(document);
  if (name == "document_name") return encoded(document.name);

  const Operation& operation = document.operations[operation_index(document, name)];
  if (name == "kind") return terminated(operation.kind());
  if (name == "uids") return uids_of(operation);
  if (is_scalar(name)) return get_at(operation.scalars(), name);
  return detail::with_descriptor(operation, [&](const auto& d) { return get_at(d, name); });
}

Attribute get(const PlanOptions& options, std::string_view name) {
  return name == "kind" ? terminated("plan_options") : get_at(options, name);
}

void set(Document& document, std::string_view name, const Attribute& attribute) {
  if (name == "document_name") {
    document.name = decoded<std::string>(attribute);
    return;
  }
  Operation& operation = document.operations[operation_index(document, name)];
  require(name != "kind" && name != "operations" && !name.ends_with("uids"), "it can only be read");
  detail::edit(operation, [&](auto& descriptor, Scalars& scalars) {
    if (is_scalar(name)) {
      set_at(scalars, name, attribute);
    } else {
      set_at(descriptor, name, attribute);
    }
  });
}

void set(PlanOptions& options, std::string_view name, const Attribute& attribute) {
  set_at(options, name, attribute);
}

}  // namespace kernels::c
