#include "tools/harness/problem.hpp"

#include "tools/harness/visit.hpp"

#include <algorithm>

namespace kernels::tools {
namespace {

using detail::Access;

template <class Descriptor>
std::vector<Operand> operands_of(const Descriptor& d,
                                 const typename Descriptor::Arguments& scalars) {
  bool updates = true;
  bool has_next = false;
  if constexpr (requires { scalars.beta; }) updates = scalars.beta != 0;
  if constexpr (requires { d.next_running_mean; }) has_next = d.next_running_mean.has_value();

  const std::vector<Operation::Tensor> tensors = Operation(d).tensors();
  std::vector<Operand> operands;
  detail::for_each_operand(d, [&](const auto& field, const auto* tensor) {
    if (tensor == nullptr) return;
    const bool update = field.access == Access::update;
    const bool has_successor = has_next && field.name.starts_with("running_");
    operands.push_back({.name = std::string(field.name),
                        .tensor = tensors[operands.size()].descriptor,
                        .read = update ? updates : field.access == Access::read,
                        .written = update ? !has_successor : field.access == Access::write});
  });
  return operands;
}

template <class Descriptor>
auto arguments_for(typename Descriptor::Arguments arguments, const Pointers& pointers) {
  const auto find = [&](std::string_view name) {
    const auto found = pointers.find(std::string(name));
    return found == pointers.end() ? nullptr : found->second;
  };
  detail::for_each_field<Descriptor>([&](const auto& field) {
    if constexpr (requires { field.pointer; })
      detail::point(arguments.*field.pointer, find(field.name));
  });
  return arguments;
}

template <class Descriptor>
Tensors run_reference(const Descriptor& d, const typename Descriptor::Arguments& scalars,
                      const Tensors& before) {
  Tensors outputs;
  Tensors widened_inputs;
  Pointers pointers;
  for (const Operand& operand : operands_of(d, scalars)) {
    if (operand.written) {
      Tensor& output = outputs[operand.name];
      output =
          operand.read ? before.at(operand.name).converted(operand.tensor) : Tensor(operand.tensor);
      pointers[operand.name] = output.bytes.data();
    } else if (before.at(operand.name).descriptor.data_type() != operand.tensor.data_type()) {
      widened_inputs[operand.name] = before.at(operand.name).converted(operand.tensor);
      pointers[operand.name] = widened_inputs[operand.name].bytes.data();
    } else {
      pointers[operand.name] = const_cast<std::uint8_t*>(before.at(operand.name).bytes.data());
    }
  }
  reference::run(d, arguments_for<Descriptor>(scalars, pointers)).throw_if_error();
  return outputs;
}

/// Quantization is defined in its own types, and stays as it is.
template <class Descriptor>
Descriptor widened(Descriptor d) {
  if constexpr (requires { d.indices; }) {
    d.y.set_data_type(DataType::f64);
    if (d.mean) d.mean->set_data_type(DataType::f64);
  } else if constexpr (requires { d.activation; }) {
    detail::for_each_operand(d, [&](const auto& field, const TensorDescriptor* tensor) {
      if (tensor == nullptr || field.access == Access::read || bits_of(tensor->data_type()) > 32)
        return;
      d.*field.member = TensorDescriptor(*tensor).set_data_type(DataType::f32);
    });
  }
  return d;
}

}  // namespace

Problem Problem::of(const Operation& operation) {
  return detail::with_descriptor(operation, [&](const auto& d) {
    return Problem(d, detail::arguments_of(d, operation.scalars()));
  });
}

Problem Problem::replanned(const PlanOptions& options) const {
  return with_call(
      *this, [&](const auto& call) { return Problem(call.descriptor(), call.scalars, options); });
}

Operation Problem::operation() const {
  return with_call(*this, [](const auto& call) {
    return Operation(call.descriptor(), detail::scalars_of(call.scalars));
  });
}

std::vector<Operand> Problem::operands() const {
  return with_call(*this,
                   [](const auto& call) { return operands_of(call.descriptor(), call.scalars); });
}

std::size_t Problem::least_bytes() const {
  std::size_t total = 0;
  for (const Operand& operand : operands()) {
    int64_t elements = operand.tensor.element_count();
    if (const auto* call = as<SeqReductionDescriptor>(); call != nullptr && operand.name == "x") {
      const SeqReductionDescriptor& d = call->descriptor();
      elements =
          d.x.total_length() * (d.y.element_count() / std::max<int64_t>(d.x.sequence_count(), 1));
    }
    const auto bytes = static_cast<std::size_t>(elements * bits_of(operand.tensor.data_type()) / 8);
    total +=
        std::min(bytes, operand.tensor.size_bytes()) * (operand.read && operand.written ? 2 : 1);
  }
  return total;
}

std::size_t Problem::workspace_bytes() const {
  return with_call(*this, [](const auto& call) { return call.plan.workspace_bytes(); });
}

std::string Problem::statement() const {
  return with_call(*this, [](const auto& call) { return to_string(call.descriptor()); });
}

std::string Problem::schedule() const {
  return with_call(*this, [](const auto& call) { return call.plan.describe(); });
}

Status Problem::execute(const Pointers& pointers, Workspace workspace, Stream stream) const {
  return with_call(*this, [&]<class Descriptor>(const Call<Descriptor>& call) {
    return call.plan.execute(arguments_for<Descriptor>(call.scalars, pointers), workspace, stream);
  });
}

Tensors Problem::reference(const Tensors& before) const {
  return with_call(*this, [&](const auto& call) {
    return run_reference(call.descriptor(), call.scalars, before);
  });
}

Tensors Problem::precise_reference(const Tensors& before) const {
  return with_call(*this, [&](const auto& call) {
    return run_reference(widened(call.descriptor()), call.scalars, before);
  });
}

DequantizeDescriptor reverse_of(const QuantizeDescriptor& d) {
  return {.format = d.format,
          .x = d.y,
          .scale = d.scale,
          .y = d.producer == Producer::none ? d.x : TensorDescriptor(d.x.data_type()),
          .block = d.block,
          .scale_layout = d.scale_layout,
          .tensor_scale = d.tensor_scale ? d.tensor_scale : d.computed_tensor_scale};
}

int64_t reduce_size_of(const ReductionDescriptor& d, int64_t /*output*/) {
  return d.x.element_count() / std::max<int64_t>(d.y.element_count(), 1);
}

int64_t reduce_size_of(const SeqReductionDescriptor& d, int64_t output) {
  if (d.x.lengths().empty() || d.y.element_count() == 0) return d.x.max_length();
  return d.x.lengths()[output / (d.y.element_count() / d.x.sequence_count())];
}

}  // namespace kernels::tools
