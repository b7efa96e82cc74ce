// Typed reading of JSON, in which every refusal names its place.
#pragma once

#include "src/core/errors.hpp"

#include <nlohmann/json.hpp>

#include <concepts>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace kernels::detail {

/// A value, and where it stands: "operations[2].x".
struct Node {
  const nlohmann::json& json;
  std::string place;

  /// Unless `holds`, refuses the value as not being `expected`.
  void expect(bool holds, std::string_view expected) const;
  std::int64_t integer(std::int64_t least, std::int64_t most) const;
  /// JSON has no infinities, so they are the strings "inf" and "-inf".
  double real(double greatest) const;

  template <class Visit>
  void for_each_item(const Visit& visit) const {
    expect(json.is_array(), "a list");
    for (std::size_t i = 0; i < json.size(); ++i) {
      visit(Node{json[i], place + '[' + std::to_string(i) + ']'});
    }
  }
};

/// Keeps track of the keys that were asked for.
class Object {
 public:
  explicit Object(Node node);

  const Node& node() const { return node_; }
  std::optional<Node> find(std::string_view key);
  /// Likewise, with null for unset.
  std::optional<Node> find_set(std::string_view key);
  /// A missing key is `attribute_not_set`.
  Node at(std::string_view key);
  /// The values that were not asked for.
  std::vector<Node> others() const;

 private:
  std::string place_of(std::string_view key) const;

  Node node_;
  std::set<std::string, std::less<>> asked_;
};

/// A list of tensors, by their uids.
class TensorList {
 public:
  explicit TensorList(const std::optional<Node>& list);

  /// The tensor whose uid `reference` is.
  const Node& at(const Node& reference) const;
  const std::map<std::int64_t, Node>& all() const { return tensors_; }

 private:
  std::map<std::int64_t, Node> tensors_;
};

void read(const Node& node, bool& value);
void read(const Node& node, std::string& value);

template <std::signed_integral Int>
void read(const Node& node, Int& value) {
  using Limits = std::numeric_limits<Int>;
  value = static_cast<Int>(node.integer(Limits::min(), Limits::max()));
}

template <std::floating_point Real>
void read(const Node& node, Real& value) {
  value = static_cast<Real>(node.real(std::numeric_limits<Real>::max()));
}

template <class T>
T value_of(const Node& node) {
  T value{};
  read(node, value);
  return value;
}

template <class Enum>
  requires std::is_enum_v<Enum>
void read(const Node& node, Enum& value) {
  const auto name = value_of<std::string>(node);
  value = at_place(node.place, [&] { return parse<Enum>(name).value(); });
}

template <class T>
void read(const Node& node, std::optional<T>& value) {
  if (!node.json.is_null()) value = value_of<T>(node);
}

template <class T>
void read(const Node& node, std::vector<T>& values) {
  node.for_each_item([&](const Node& item) { values.push_back(value_of<T>(item)); });
}

}  // namespace kernels::detail
