// Joins hipDNN's batchnorm nodes with the pointwise nodes that follow through virtual tensors:
//
//   forward    batchnorm [-> add] [-> activation]
//   backward   inference -> activation's gradient -> batchnorm's gradient
#include "src/document/fields.hpp"
#include "src/document/hipdnn.hpp"

#include <map>

namespace kernels::detail {
namespace {

using Role = Pointwise::Role;

/// The input of two that is not `known`.
const TensorDescriptor& other_input(const Pointwise& node, const TensorDescriptor& known) {
  return node.inputs[node.inputs[0].uid() == known.uid() ? 1 : 0];
}

/// It is refused here rather than when it is planned, so that the message can name the node.
void check_node(const Operation& operation) {
  check_operation(operation);
  if (const Result<Operation> whole = infer_operation(operation)) check_operation_support(*whole);
}

class Fusion {
 public:
  explicit Fusion(const Graph& graph) : graph_(graph) {
    for (const GraphNode& node : graph.nodes) {
      for (const int64_t uid : node.writes) {
        require_support(writers_.emplace(uid, &node).second, node.title, " writes the tensor ", uid,
                        ", which is written before");
      }
    }
    for (const GraphNode& node : graph.nodes) {
      for (const int64_t uid : node.reads) {
        readers_[uid].push_back(&node);
        const auto writer = writers_.find(uid);
        require_support(writer == writers_.end() || writer->second <= &node, node.title,
                        " reads the tensor ", uid, ", which a later node writes");
      }
    }
  }

  Document document() {
    // An operation takes the place of its last node, where all its inputs are ready.
    std::map<const GraphNode*, Operation> operations;
    for (const GraphNode& node : graph_.nodes) {
      if (joined_.contains(&node)) continue;
      const auto* first = std::get_if<Operation>(&node.content);
      require_support(first != nullptr, node.title,
                      " is not joined to a batchnorm by a virtual tensor that it alone reads");
      last_ = &node;
      const Operation operation = grown(*first);
      at_place(node.title, [&] { check_node(operation); });
      operations.emplace(last_, operation);
    }

    Document document;
    std::set<int64_t> unseen = graph_.virtual_uids;
    for (const auto& [node, operation] : operations) {
      document.operations.push_back(operation);
      for (const auto& [field, tensor] : operation.tensors()) {
        if (unseen.erase(*tensor.uid()) != 0) document.virtual_uids.push_back(*tensor.uid());
      }
    }
    return document;
  }

 private:
  Operation grown(const Operation& first) {
    if (const auto* d = first.as<BatchnormTrainingDescriptor>()) {
      return {forward(*d), first.scalars()};
    }
    const auto* d = first.as<BatchnormInferenceDescriptor>();
    if (d == nullptr) return first;
    const Pointwise* gradient = join(d->y, Role::backward);
    return gradient != nullptr ? Operation(backward(*d, *gradient)) : Operation(forward(*d));
  }

  template <class Descriptor>
  Descriptor forward(Descriptor d) {
    if (const Pointwise* sum = join(d.y, Role::add)) {
      d.residual = other_input(*sum, d.y);
      d.y = sum->output;
      require_support(d.residual->dims() == d.x.dims(), last_->title,
                      " adds a tensor whose dims are not x's");
    }
    if (const Pointwise* activation = join(d.y, Role::forward)) {
      d.activation = activation->activation;
      d.y = activation->output;
    }
    return d;
  }

  /// Versions of hipDNN differ in which of the gradient's inputs is dy.
  BatchnormBackwardDescriptor backward(const BatchnormInferenceDescriptor& layer,
                                       const Pointwise& gradient) {
    const GraphNode* node = sole_reader(gradient.output);
    const auto* operation = node != nullptr ? std::get_if<Operation>(&node->content) : nullptr;
    const auto* d = operation != nullptr ? operation->as<BatchnormBackwardDescriptor>() : nullptr;
    require_support(d != nullptr && d->dy == gradient.output && d->x == layer.x &&
                        d->scale == layer.scale && d->saved_mean == layer.mean &&
                        d->saved_inv_std == layer.inv_std,
                    last_->title,
                    " is not followed by a batchnorm backward of the same x, scale and statistics");
    joined_.insert(last_ = node);
    BatchnormBackwardDescriptor whole = *d;
    whole.dy = other_input(gradient, layer.y);
    whole.bias = layer.bias;
    whole.activation = gradient.activation;
    return whole;
  }

  /// Null unless the tensor is virtual and is read once, by a node that is still free.
  const GraphNode* sole_reader(const TensorDescriptor& tensor) {
    const std::vector<const GraphNode*>& readers = readers_[*tensor.uid()];
    const bool passes = graph_.virtual_uids.contains(*tensor.uid()) && readers.size() == 1;
    return passes && !joined_.contains(readers[0]) ? readers[0] : nullptr;
  }

  /// Takes the tensor's sole reader into the operation, if it has that role.
  const Pointwise* join(const TensorDescriptor& tensor, Role role) {
    const GraphNode* node = sole_reader(tensor);
    const auto* pointwise = node != nullptr ? std::get_if<Pointwise>(&node->content) : nullptr;
    if (pointwise == nullptr || pointwise->role != role) return nullptr;
    joined_.insert(last_ = node);
    return pointwise;
  }

  const Graph& graph_;
  std::map<int64_t, const GraphNode*> writers_;
  std::map<int64_t, std::vector<const GraphNode*>> readers_;
  std::set<const GraphNode*> joined_;
  /// The last node of the operation that is growing.
  const GraphNode* last_ = nullptr;
};

}  // namespace

Document fused(const Graph& graph) { return Fusion(graph).document(); }

}  // namespace kernels::detail
