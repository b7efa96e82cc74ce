// What makes a batchnorm valid, and the tensors that follow from x.
#include "src/batchnorm/fields.hpp"

#include <algorithm>
#include <cmath>

namespace kernels::detail {
namespace {

using enum DataType;

void check_activation(const Activation& a) {
  require_known("activation.mode", a.mode);
  const auto check_parameter = [&](const char* name, const std::optional<float>& value,
                                   bool belongs) {
    if (!value) return;
    require(belongs, "activation.", name, " is set, but ", a.mode, " has no such parameter");
    // An infinite upper bound is a common way to say that there is none.
    require(std::isfinite(*value) || (&value == &a.upper && *value > 0), "activation.", name,
            " is ", *value, ", but must be finite");
  };
  const bool relu = a.mode == ActivationMode::relu;
  check_parameter("lower", a.lower, relu);
  check_parameter("upper", a.upper, relu);
  check_parameter("slope", a.slope, relu);
  check_parameter("alpha", a.alpha, a.mode == ActivationMode::elu);
  check_parameter("beta", a.beta,
                  a.mode == ActivationMode::softplus || a.mode == ActivationMode::swish);
  require(!a.upper || a.lower.value_or(0) <= *a.upper, "activation.lower is ", a.lower.value_or(0),
          ", above activation.upper, which is ", a.upper);
}

/// {1, C, 1, ...}, or for per-activation statistics {1, C, H, ...}. Empty while x's dims are.
template <class Descriptor>
Dims statistic_dims(const Descriptor& d) {
  Dims dims = d.x.dims();
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (axis == 0 || (axis > 1 && d.mode == BatchnormMode::spatial)) dims[axis] = 1;
  }
  return dims;
}

template <class Descriptor>
void check_common(const Descriptor& d) {
  require_set(d.x.data_type() != unset, "x.data_type");
  require(d.x.dims().empty() || (d.x.rank() >= 2 && d.x.rank() <= 5), "x has rank ", d.x.rank(),
          ", but batchnorm takes ranks 2 to 5");
  require(std::isfinite(d.epsilon) && d.epsilon >= 0, "epsilon is ", d.epsilon,
          ", but must be finite and not negative");
  check_activation(d.activation);

  const Dims dims = statistic_dims(d);
  for_each_operand(d, [&](const auto& operand, const TensorDescriptor* tensor) {
    if (tensor == nullptr) return;
    const BatchnormRole role = role_of(operand.name);
    if (role == BatchnormRole::data) {
      require_type(operand.name, tensor->data_type(), {f16, bf16, f32});
      require_dims(operand.name, *tensor, d.x.dims(), "to match x");
      return;
    }
    if (role == BatchnormRole::statistic || d.x.data_type() == f32) {
      require_type(operand.name, tensor->data_type(), {f32});
    } else {
      require_type(operand.name, tensor->data_type(), {f32, d.x.data_type()});
    }
    const bool flat = tensor->rank() == 1 && d.mode == BatchnormMode::spatial && !dims.empty();
    require_dims(operand.name, *tensor, flat ? Dims{dims[1]} : dims, "for x's channels");
  });
}

template <class Descriptor>
void check_batch_size(const Descriptor& d) {
  const int64_t statistics = TensorDescriptor().set_dim(statistic_dims(d)).element_count();
  require(statistics == 0 || d.x.element_count() != statistics, "x has dims ", d.x.dims(),
          ", which leave one element per statistic, too few for a variance");
}

void check_pair(const char* first_name, const OptionalTensor& first, const char* second_name,
                const OptionalTensor& second) {
  require_set(second || !first, first_name, " is set, but ", second_name);
  require_set(first || !second, second_name, " is set, but ", first_name);
}

template <class Descriptor>
void complete_batchnorm(Descriptor& d) {
  complete_input("x", d.x);
  const TensorDescriptor x = d.x;
  const Order order = stride_order(x);
  const Dims dims = statistic_dims(d);
  for_each_operand(d, [&](const auto& operand, const TensorDescriptor* given) {
    if (given == nullptr) return;
    TensorDescriptor tensor = *given;
    if (role_of(operand.name) != BatchnormRole::data) {
      complete_tensor(tensor, f32, dims, order);
    } else if (operand.access == Access::read && tensor.rank() > 0) {
      complete_tensor(tensor, x.data_type(), x.dims(), row_major_order(x.rank()));
    } else {
      complete_tensor(tensor, x.data_type(), x.dims(), order);
    }
    d.*operand.member = tensor;
  });
}

}  // namespace

template <>
void check(const BatchnormInferenceDescriptor& descriptor) {
  check_common(descriptor);
  require_set(descriptor.variance || descriptor.inv_std, "variance or inv_std");
  require(!descriptor.variance || !descriptor.inv_std,
          "variance and inv_std are both set, but one is needed");
}

template <>
void check(const BatchnormTrainingDescriptor& descriptor) {
  const BatchnormTrainingDescriptor& d = descriptor;
  check_common(d);
  check_batch_size(d);
  check_pair("saved_mean", d.saved_mean, "saved_inv_std", d.saved_inv_std);
  check_pair("running_mean", d.running_mean, "running_variance", d.running_variance);
  check_pair("next_running_mean", d.next_running_mean, "next_running_variance",
             d.next_running_variance);
  require_set(d.running_mean || !d.next_running_mean, "next_running_mean is set, but running_mean");
}

template <>
void check(const BatchnormBackwardDescriptor& descriptor) {
  const BatchnormBackwardDescriptor& d = descriptor;
  check_common(d);
  check_batch_size(d);
  check_pair("saved_mean", d.saved_mean, "saved_inv_std", d.saved_inv_std);
  require_set(d.residual || !d.dresidual, "dresidual is set, but residual");
}

template <>
void complete(BatchnormInferenceDescriptor& descriptor) {
  complete_batchnorm(descriptor);
}

template <>
void complete(BatchnormTrainingDescriptor& descriptor) {
  complete_batchnorm(descriptor);
}

template <>
void complete(BatchnormBackwardDescriptor& descriptor) {
  complete_batchnorm(descriptor);
}

template <>
void check_scalars(const BatchnormTrainingDescriptor& /*descriptor*/,
                   const BatchnormTrainingArguments& arguments) {
  require(arguments.momentum >= 0 && arguments.momentum <= 1, "momentum is ", arguments.momentum,
          ", but must be from 0 to 1");
}

}  // namespace kernels::detail

namespace kernels {

bool operator==(const Activation& a, const Activation& b) { return detail::equal_fields(a, b); }
std::string to_string(const Activation& activation) { return detail::print_fields(activation); }

KERNELS_EXPORT_DESCRIPTOR(BatchnormInferenceDescriptor);
KERNELS_EXPORT_DESCRIPTOR(BatchnormTrainingDescriptor);
KERNELS_EXPORT_DESCRIPTOR(BatchnormBackwardDescriptor);

}  // namespace kernels
