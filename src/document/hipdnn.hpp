// hipDNN's JSON graphs. They are read node by node, and then the nodes are fused into operations.
#pragma once

#include <kernels/document.hpp>

#include "src/document/node.hpp"

#include <set>
#include <string>
#include <variant>
#include <vector>

namespace kernels::detail {

/// A node that has a meaning only as a part of a batchnorm.
struct Pointwise {
  enum class Role : std::uint8_t { forward, backward, add };

  Role role = Role::forward;
  Activation activation{};
  std::vector<TensorDescriptor> inputs{};
  TensorDescriptor output{};
};

struct GraphNode {
  /// Such as: nodes[2] (PointwiseAttributes "relu")
  std::string title;
  std::variant<Operation, Pointwise> content;
  std::vector<std::int64_t> reads{};
  std::vector<std::int64_t> writes{};
};

struct Graph {
  std::vector<GraphNode> nodes{};
  std::set<std::int64_t> virtual_uids{};
};

Document read_hipdnn_graph(Object& root);

/// Gives `not_supported`, and names a node, unless every pointwise one joins a batchnorm.
Document fused(const Graph& graph);

}  // namespace kernels::detail
