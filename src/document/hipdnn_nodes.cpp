// Each of hipDNN's nodes in this library's terms.
#include "src/core/names.hpp"
#include "src/document/hipdnn.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace kernels::detail {
namespace {

using enum DataType;
using std::int64_t;

constexpr auto type_names =
    std::to_array<std::pair<std::string_view, DataType>>({{"unset", unset},
                                                          {"half", f16},
                                                          {"bfloat16", bf16},
                                                          {"float", f32},
                                                          {"double", f64},
                                                          {"uint8", u8},
                                                          {"int8", i8},
                                                          {"int32", i32},
                                                          {"int64", i64},
                                                          {"fp8_e4m3", e4m3},
                                                          {"fp8_e5m2", e5m2},
                                                          {"fp8_e4m3_fnuz", e4m3_fnuz},
                                                          {"fp8_e5m2_fnuz", e5m2_fnuz},
                                                          {"fp6_e2m3", e2m3},
                                                          {"fp6_e3m2", e3m2},
                                                          {"fp4_e2m1", e2m1},
                                                          {"fp8_e8m0", e8m0}});

constexpr auto activation_names = std::to_array<std::pair<std::string_view, ActivationMode>>(
    {{"identity", ActivationMode::identity},
     {"relu", ActivationMode::relu},
     {"elu", ActivationMode::elu},
     {"softplus", ActivationMode::softplus},
     {"swish", ActivationMode::swish},
     {"sigmoid", ActivationMode::sigmoid},
     {"tanh", ActivationMode::tanh},
     {"abs", ActivationMode::abs},
     {"gelu", ActivationMode::gelu},
     {"gelu_approx_tanh", ActivationMode::gelu_tanh}});

template <class Table>
auto look_up(const Table& table, std::string_view name, const Node& node) {
  const auto found = std::ranges::find(table, name, &Table::value_type::first);
  require_support(found != table.end(), node.place, " is ", node.json.dump(),
                  ", which this library lacks");
  return found->second;
}

/// For a key that may be missing or null.
template <class T>
std::optional<T> setting(Object& object, std::string_view key) {
  const std::optional<Node> node = object.find_set(key);
  return node ? std::optional(value_of<T>(*node)) : std::nullopt;
}

DataType type_in(Object& object, std::string_view key, DataType otherwise = unset) {
  const std::optional<Node> node = object.find_set(key);
  const DataType type =
      node ? look_up(type_names, lower_case(value_of<std::string>(*node)), *node) : unset;
  return type == unset ? otherwise : type;
}

/// A key that is not known here may change what a node computes, unless it is unset.
void refuse_others(const Object& object) {
  for (const Node& other : object.others()) {
    require_support(other.json.empty() || other.json == false, other.place,
                    " is set, which this library has no equal of");
  }
}

class NodeReader {
 public:
  NodeReader(Object& root, const TensorList& tensors, const Node& node, Graph& graph)
      : root_(root), tensors_(tensors), node_(node), graph_(graph) {}

  GraphNode read_node() {
    const auto type = value_of<std::string>(node_.at("type"));
    name_ = setting<std::string>(node_, "name").value_or("");
    const std::string title = text(node_.node().place, " (", type, " \"", name_, "\")");
    return at_place(title, [&] {
      compute_type_ = type_in(node_, "compute_data_type", type_in(root_, "compute_data_type"));
      if (const auto inputs = node_.find_set("inputs")) inputs_.emplace(*inputs);
      if (const auto outputs = node_.find_set("outputs")) outputs_.emplace(*outputs);
      std::variant<Operation, Pointwise> content = content_of(type);
      refuse_others(node_);
      refuse_others(inputs());
      refuse_others(outputs());
      return GraphNode{title, std::move(content), reads_, writes_};
    });
  }

 private:
  std::variant<Operation, Pointwise> content_of(const std::string& type) {
    if (type == "ReductionAttributes") return reduction();
    if (type == "BlockScaleQuantizeAttributes") return quantize();
    if (type == "BlockScaleDequantizeAttributes") return dequantize();
    if (type == "BatchnormInferenceAttributes") return inference(/*with_variance=*/false);
    if (type == "BatchnormInferenceAttributesVarianceExt") return inference(/*with_variance=*/true);
    if (type == "BatchnormAttributes") return training();
    if (type == "BatchnormBackwardAttributes") return backward();
    require_support(type == "PointwiseAttributes", "this library has no such operation");
    return pointwise();
  }

  Operation reduction() {
    // Some graphs keep the settings in an object of their own.
    std::optional<Object> attributes;
    if (const auto nested = node_.find_set("attributes")) attributes.emplace(*nested);
    Object& settings = attributes && attributes->find_set("mode") ? *attributes : node_;
    const Node mode = settings.at("mode");
    // Every plan is deterministic.
    node_.find("is_deterministic");
    if (attributes) {
      attributes->find("is_deterministic");
      refuse_others(*attributes);
    }
    require_set(lower_case(value_of<std::string>(mode)) != "not_set", mode.place);
    // Some graphs have the uids both in the node and in its inputs and outputs.
    for (const auto& [key, list] :
         {std::pair{key_of("in"), &inputs()}, {key_of("out"), &outputs()}}) {
      const std::optional<Node> repeat = node_.find_set(key);
      if (repeat) repeat->expect(repeat->json == list->at(key).json, "the same in both its places");
    }
    // f64 holds every i32, and never wraps.
    const bool integers = compute_type_ == i32 || compute_type_ == i8;
    return ReductionDescriptor{.mode = value_of<ReduceMode>(mode),
                               .x = input("in"),
                               .y = output("out"),
                               .compute_type = integers ? f64 : compute_type_,
                               .name = name_};
  }

  Operation quantize() {
    return QuantizeDescriptor{.x = input("x"),
                              .y = output("y"),
                              .scale = output("scale"),
                              .block = {.size = setting<int64_t>(node_, "block_size"),
                                        .axis = setting<int>(node_, "axis")},
                              .transpose = setting<bool>(node_, "transpose").value_or(false),
                              .compute_type = compute_type_,
                              .name = name_};
  }

  Operation dequantize() {
    return DequantizeDescriptor{.x = input("x"),
                                .scale = input("scale"),
                                .y = output("y"),
                                .block = {.extents = value_of<Dims>(node_.at("block_size"))},
                                .compute_type = compute_type_,
                                .name = name_};
  }

  template <class Descriptor>
  Descriptor batchnorm(Descriptor d) {
    require_f32_arithmetic();
    d.x = input("x");
    d.scale = input("scale");
    d.name = name_;
    return d;
  }

  /// hipDNN's inv_variance is 1 / sqrt(variance + epsilon).
  Operation inference(bool with_variance) {
    auto d = batchnorm(BatchnormInferenceDescriptor{
        .y = output("y"), .bias = input("bias"), .mean = input("mean")});
    if (with_variance) {
      d.variance = input("variance");
      d.epsilon = constant("epsilon").value_or(d.epsilon);
    } else {
      d.inv_std = input("inv_variance");
    }
    return d;
  }

  Operation training() {
    auto d = batchnorm(BatchnormTrainingDescriptor{
        .y = output("y"),
        .bias = input("bias"),
        .saved_mean = optional_output("mean"),
        .saved_inv_std = optional_output("inv_variance"),
        .running_mean = optional_input("prev_running_mean"),
        .running_variance = optional_input("prev_running_variance"),
        .next_running_mean = optional_output("next_running_mean"),
        .next_running_variance = optional_output("next_running_variance")});
    d.epsilon = constant("epsilon").value_or(d.epsilon);
    // Without them ours would update the previous statistics, which hipDNN only reads.
    require_set(!d.running_mean || d.next_running_mean, "next_running_mean");
    if (d.next_running_mean == d.running_mean && d.next_running_variance == d.running_variance) {
      d.next_running_mean = d.next_running_variance = std::nullopt;
    }
    return {d, {.momentum = constant("momentum")}};
  }

  Operation backward() {
    return batchnorm(BatchnormBackwardDescriptor{.dy = input("dy"),
                                                 .dx = output("dx"),
                                                 .saved_mean = optional_input("mean"),
                                                 .saved_inv_std = optional_input("inv_variance"),
                                                 .dscale = output("dscale"),
                                                 .dbias = output("dbias")});
  }

  Pointwise pointwise() {
    require_f32_arithmetic();
    const Node operation = inputs().at("operation");
    std::string name = lower_case(value_of<std::string>(operation));
    Pointwise p;
    if (name == "add") {
      p.role = Pointwise::Role::add;
    } else {
      if (name.ends_with("_bwd")) p.role = Pointwise::Role::backward;
      if (name.ends_with("_bwd") || name.ends_with("_fwd")) name.erase(name.rfind('_'));
      p.activation = activation(look_up(activation_names, name, operation));
    }
    p.inputs = {input("in_0")};
    if (p.role != Pointwise::Role::forward) p.inputs.push_back(input("in_1"));
    p.output = output("out_0");
    return p;
  }

  /// As in hipDNN, the parameters of other modes have no effect.
  Activation activation(ActivationMode mode) {
    const auto parameter = [&](ActivationMode owner, std::string_view key) {
      const std::optional<float> value = setting<float>(inputs(), key);
      return owner == mode ? value : std::nullopt;
    };
    const std::optional<float> swish_beta = parameter(ActivationMode::swish, "swish_beta");
    const std::optional<float> softplus_beta = parameter(ActivationMode::softplus, "softplus_beta");
    return {.mode = mode,
            .lower = parameter(ActivationMode::relu, "relu_lower_clip"),
            .upper = parameter(ActivationMode::relu, "relu_upper_clip"),
            .slope = parameter(ActivationMode::relu, "relu_lower_clip_slope"),
            .alpha = parameter(ActivationMode::elu, "elu_alpha"),
            .beta = swish_beta ? swish_beta : softplus_beta};
  }

  void require_f32_arithmetic() const {
    require_support(bits_of(compute_type_) <= 32 && compute_type_ != i32 && compute_type_ != i8,
                    "its compute_data_type is ", compute_type_, ", and batchnorm computes in f32");
  }

  /// A reduction has its uids in the node itself.
  Object& inputs() { return inputs_ ? *inputs_ : node_; }
  Object& outputs() { return outputs_ ? *outputs_ : node_; }

  static std::string key_of(const char* name) { return name + std::string("_tensor_uid"); }

  TensorDescriptor input(const char* name) { return tensor(inputs().at(key_of(name)), reads_); }
  TensorDescriptor output(const char* name) { return tensor(outputs().at(key_of(name)), writes_); }

  OptionalTensor optional_input(const char* name) {
    return inputs().find_set(key_of(name)) ? OptionalTensor(input(name)) : std::nullopt;
  }
  OptionalTensor optional_output(const char* name) {
    return outputs().find_set(key_of(name)) ? OptionalTensor(output(name)) : std::nullopt;
  }

  TensorDescriptor tensor(const Node& reference, std::vector<int64_t>& uses) {
    Object object(tensors_.at(reference));
    const auto uid = value_of<int64_t>(object.at("uid"));
    const bool is_virtual = setting<bool>(object, "virtual").value_or(false);
    DataType type = type_in(object, "data_type");
    if (type == unset)
      type = type_in(root_, is_virtual ? "intermediate_data_type" : "io_data_type");
    TensorDescriptor tensor(type, setting<Dims>(object, "dims").value_or(Dims{}),
                            setting<Dims>(object, "strides").value_or(Dims{}));
    tensor.set_uid(uid).set_name(setting<std::string>(object, "name").value_or(""));
    object.find("alignment");  // An element's is enough.
    object.find("value_type");
    refuse_others(object);
    if (is_virtual) graph_.virtual_uids.insert(uid);
    uses.push_back(uid);
    return tensor;
  }

  /// Epsilon and momentum are tensors that carry their value.
  std::optional<double> constant(const char* name) {
    const std::optional<Node> reference = inputs().find_set(key_of(name));
    if (!reference) return std::nullopt;
    Object object(tensors_.at(*reference));
    const std::optional<double> value = setting<double>(object, "value");
    require_support(value && !setting<bool>(object, "is_runtime_pass_by_value").value_or(false),
                    "its ", name, " is given at run time, and only a value in the graph is read");
    return value;
  }

  Object& root_;
  const TensorList& tensors_;
  Object node_;
  Graph& graph_;
  std::optional<Object> inputs_;
  std::optional<Object> outputs_;
  std::string name_;
  DataType compute_type_ = unset;
  std::vector<int64_t> reads_;
  std::vector<int64_t> writes_;
};

}  // namespace

Document read_hipdnn_graph(Object& root) {
  const TensorList tensors(root.at("tensors"));
  Graph graph;
  root.at("nodes").for_each_item([&](const Node& node) {
    graph.nodes.push_back(NodeReader(root, tensors, node, graph).read_node());
  });
  require_set(!graph.nodes.empty(), "nodes");
  Document document = fused(graph);
  document.name = setting<std::string>(root, "name").value_or("");
  // The types are defaults that a graph may never need. The other two choose among hipDNN's
  // engines.
  for (const char* key : {"compute_data_type", "io_data_type", "intermediate_data_type",
                          "preferred_engine_id", "min_required_engine_api_version"}) {
    root.find(key);
  }
  refuse_others(root);
  return document;
}

}  // namespace kernels::detail
