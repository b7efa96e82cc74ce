#include "src/document/fields.hpp"
#include "src/document/format.hpp"
#include "src/document/hipdnn.hpp"
#include "src/document/migrate.hpp"
#include "src/document/node.hpp"
#include "src/document/records.hpp"
#include "src/document/strict_json.hpp"

namespace kernels::detail {
namespace {

void refuse_unknown_keys(const Object& object) {
  for (const Node& other : object.others()) require(false, other.place, " is an unknown key");
}

/// Keys that are left out keep their defaults.
template <Record T>
void read_settings(Object& object, T& record) {
  for_each_field<T>([&](const auto& field) {
    if constexpr (!requires { field.pointer; }) {
      const std::optional<Node> node = object.find(field.name);
      if (!node) return;
      auto& value = record.*field.member;
      if constexpr (Record<std::remove_cvref_t<decltype(value)>>) {
        Object nested(*node);
        read_settings(nested, value);
        refuse_unknown_keys(nested);
      } else {
        read(*node, value);
      }
    }
  });
}

template <AnyTensor Tensor>
Tensor tensor_in(const Node& node) {
  auto record = record_of(Tensor());
  Object object(node);
  read_settings(object, record);
  refuse_unknown_keys(object);
  return tensor_of(record);
}

/// An operand is the uid of a listed tensor, or a tensor that has none.
template <AnyTensor Tensor>
void read_operand(Object& operation, std::string_view key, const TensorList& list, Tensor& tensor) {
  const Node node = operation.at(key);
  node.expect(node.json.is_number() || node.json.is_object(), "a uid or a tensor");
  tensor = tensor_in<Tensor>(node.json.is_number() ? list.at(node) : node);
  require(node.json.is_number() || !tensor.uid(), node.place,
          " has a uid, so it belongs in the list of tensors");
}

void read_operand(Object& operation, std::string_view key, const TensorList& list,
                  OptionalTensor& tensor) {
  if (operation.find_set(key)) read_operand(operation, key, list, tensor.emplace());
}

Operation read_operation(const Node& node, const TensorList& list) {
  Object object(node);
  const Node kind = object.at("kind");
  const auto name = value_of<std::string>(kind);
  Operation operation = at_place(kind.place, [&] { return blank_operation(name); });
  edit(operation, [&]<class Descriptor>(Descriptor& descriptor, Scalars& scalars) {
    read_settings(object, descriptor);
    read_settings(object, scalars);
    for_each_field<Descriptor>([&](const auto& field) {
      if constexpr (requires { field.pointer; }) {
        read_operand(object, field.name, list, descriptor.*field.member);
      }
    });
  });
  refuse_unknown_keys(object);
  return operation;
}

/// They are dropped, but a mistake in one is still a mistake.
void check_unused_tensors(const TensorList& list, const Document& document) {
  std::set<int64_t> used;
  for (const Operation& operation : document.operations) {
    with_descriptor(operation, [&](const auto& descriptor) {
      for_each_tensor(descriptor, [&](std::string_view /*name*/, const auto& tensor) {
        if (tensor.uid()) used.insert(*tensor.uid());
      });
    });
  }
  for (const auto& [uid, node] : list.all()) {
    if (used.contains(uid)) continue;
    if (node.json.contains("lens")) {
      tensor_in<SeqTensorDescriptor>(node);
    } else {
      tensor_in<TensorDescriptor>(node);
    }
  }
}

Document read_document(Object& root) {
  const auto version = value_of<int64_t>(root.at(format_key));
  require(version >= 1, format_key, " is ", version, ", but versions start at 1");
  require_support(version <= format_version, format_key, " is ", version,
                  ", but the newest that this release reads is ", format_version);

  Document document;
  if (const auto name = root.find("name")) read(*name, document.name);
  if (const auto uids = root.find("virtual_uids")) read(*uids, document.virtual_uids);
  const TensorList list(root.find("tensors"));
  root.at("operations").for_each_item([&](const Node& operation) {
    document.operations.push_back(read_operation(operation, list));
  });
  refuse_unknown_keys(root);
  check_unused_tensors(list, document);
  if (version == 1) migrate_from_version_1(document);
  return document;
}

}  // namespace
}  // namespace kernels::detail

namespace kernels {

Result<Document> from_json(std::string_view json) {
  return detail::guarded<Result<Document>>([&] {
    detail::require(json.size() <= detail::max_document_bytes, "the document has over 16 MiB");
    const nlohmann::json parsed = detail::StrictJson::parse(json, "the document");
    detail::Object root({parsed, ""});
    const bool is_graph = parsed.contains("nodes") && !parsed.contains(detail::format_key);
    Document document = is_graph ? detail::read_hipdnn_graph(root) : detail::read_document(root);
    validate(document).throw_if_error();
    return document;
  });
}

}  // namespace kernels
