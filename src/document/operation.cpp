#include "src/document/fields.hpp"
#include "src/document/records.hpp"

#include <cmath>

namespace kernels {
namespace {

TensorDescriptor memory_of(const TensorDescriptor& tensor) { return tensor; }

TensorDescriptor memory_of(const SeqTensorDescriptor& x) {
  detail::TensorRecord flat{.uid = x.uid(), .name = x.name(), .data_type = x.data_type()};
  if (const int bytes = detail::element_bytes(x.data_type()); bytes != 0 && !x.lens().empty()) {
    flat.dims = {static_cast<std::int64_t>(x.size_bytes()) / bytes};
    flat.strides = {1};
  }
  return tensor_of(flat);
}

}  // namespace

std::string_view Operation::kind() const {
  return detail::with_descriptor(*this, []<class Descriptor>(const Descriptor& /*descriptor*/) {
    return std::get<detail::Kind<Descriptor>>(detail::kinds).name;
  });
}

std::vector<Operation::Tensor> Operation::tensors() const {
  std::vector<Tensor> tensors;
  detail::with_descriptor(*this, [&](const auto& descriptor) {
    detail::for_each_operand(descriptor, [&](const auto& operand, const auto* tensor) {
      if (tensor != nullptr) tensors.push_back({operand.name, memory_of(*tensor)});
    });
  });
  return tensors;
}

bool Operation::operator==(const Operation& other) const {
  return descriptor_ == other.descriptor_ && detail::equal_fields(scalars_, other.scalars_);
}

std::string to_string(const Operation& operation) {
  const std::string scalars = detail::print_fields(operation.scalars());
  return detail::with_descriptor(operation, [&](const auto& descriptor) {
    return detail::text(operation.kind(), ' ', descriptor, scalars == "{}" ? "" : ' ' + scalars);
  });
}

void detail::check_operation(const Operation& operation) {
  const Scalars& scalars = operation.scalars();
  const auto check_scalar = [&](const char* name, std::optional<double> value, bool exists) {
    require(exists || !value, name, " is set, but ", operation.kind(), " has none");
    require(std::isfinite(value.value_or(0)), name, " is ", value, ", which is not finite");
  };
  with_descriptor(operation, [&]<class Descriptor>(const Descriptor& descriptor) {
    validate(descriptor).throw_if_error();
    using Arguments = typename Descriptor::Arguments;
    check_scalar("alpha", scalars.alpha, requires(Arguments a) { a.alpha; });
    check_scalar("beta", scalars.beta, requires(Arguments a) { a.beta; });
    check_scalar("momentum", scalars.momentum, requires(Arguments a) { a.momentum; });
  });
  if (scalars.momentum) check_momentum(*scalars.momentum);
}

void detail::check_operation_support(const Operation& operation) {
  with_descriptor(operation, [](const auto& descriptor) { check_support(descriptor); });
}

Result<Operation> detail::infer_operation(const Operation& operation) {
  return with_descriptor(operation, [&](const auto& descriptor) -> Result<Operation> {
    const auto whole = infer(descriptor);
    if (!whole) return whole.status();
    return Operation(*whole, operation.scalars());
  });
}

}  // namespace kernels
