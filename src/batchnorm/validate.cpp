// What makes a batchnorm valid, and the tensors that follow from x.
#include "src/batchnorm/fields.hpp"
#include "src/core/exports.hpp"

#include <cmath>
#include <limits>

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
  require(a.mode != ActivationMode::softplus || a.beta != 0,
          "activation.beta is 0, but softplus divides by it");
  require(!a.upper || a.lower.value_or(0) <= *a.upper, "activation.lower is ", a.lower.value_or(0),
          ", above activation.upper, which is ", a.upper);
}

/// Of x's dims.
template <class Descriptor>
int64_t statistic_count(const Descriptor& d) {
  return TensorDescriptor().set_dim(statistic_dims(d.x, d.mode)).element_count();
}

template <class Descriptor>
void check_common(const Descriptor& d) {
  require_set(d.x.data_type() != unset, "x.data_type");
  require(d.x.rank() != 1, "x has rank 1, but batchnorm needs a batch dim and a channel dim");
  if constexpr (requires { d.epsilon; }) check_epsilon(d.epsilon);
  if constexpr (requires { d.activation; }) check_activation(d.activation);

  const Dims dims = statistic_dims(d.x, d.mode);
  for_each_operand(d, [&](const auto& operand, const TensorDescriptor* tensor) {
    if (tensor == nullptr) return;
    const BatchnormCategory category = category_of(operand.role);
    if (category == BatchnormCategory::data) {
      require_dims(operand.name, *tensor, d.x.dims(), "to match x");
      return;
    }
    if (category == BatchnormCategory::counter) {
      require_type(operand.name, tensor->data_type(), {i64});
      require_dims(operand.name, *tensor, {1}, "for one number");
      // The first channel's thread counts.
      require_support(dims.empty() || statistic_count(d) > 0, operand.name,
                      " is set, but x has no channels");
      return;
    }
    if (category == BatchnormCategory::totals) {
      require_type(operand.name, tensor->data_type(), {f64});
      if (!dims.empty())
        require_dims(operand.name, *tensor, {3, statistic_count(d)}, "for x's channels");
      return;
    }
    const bool flat = tensor->rank() == 1 && !dims.empty() &&
                      (d.mode == BatchnormMode::spatial || dims.size() == 2);
    require_dims(operand.name, *tensor, flat ? Dims{dims[1]} : dims, "for x's channels");
  });
}

template <class Descriptor>
void check_batchnorm_support(const Descriptor& d) {
  if constexpr (requires { d.x; }) {
    require_support(d.x.rank() <= 5, "x has rank ", d.x.rank(), ", and only 2 to 5 are supported");
  }
  for_each_operand(d, [&](const auto& operand, const TensorDescriptor* tensor) {
    const BatchnormCategory category = category_of(operand.role);
    if (tensor == nullptr || category == BatchnormCategory::counter ||
        category == BatchnormCategory::totals)
      return;
    require_supported_type(operand.name, tensor->data_type(), {f16, bf16, f32});
  });
  if constexpr (requires { d.saved_mean; }) {
    // From rounded statistics, the backward pass would not recompute the forward pass's z.
    if (!if_present(d.saved_mean)) return;
    require_supported_type("saved_mean", if_present(d.saved_mean)->data_type(), {f32});
    require_supported_type("saved_inv_std", if_present(d.saved_inv_std)->data_type(), {f32});
  }
}

template <class Descriptor>
void check_batch_size(const Descriptor& d) {
  const int64_t statistics = statistic_count(d);
  require(statistics == 0 || d.x.element_count() != statistics, "x has dims ", d.x.dims(),
          ", which leave one element per statistic, too few for a variance");
}

void check_pair(const char* first_name, const OptionalTensor& first, const char* second_name,
                const OptionalTensor& second) {
  require_set(second || !first, first_name, " is set, but ", second_name);
  require_set(first || !second, second_name, " is set, but ", first_name);
}

void check_not_both(const char* first_name, const OptionalTensor& first, const char* second_name,
                    const OptionalTensor& second) {
  require(!first || !second, first_name, " and ", second_name,
          " are both set, but only one can be");
}

template <class Descriptor>
void check_running_statistics(const Descriptor& d) {
  check_pair("running_mean", d.running_mean, "running_variance", d.running_variance);
  check_pair("next_running_mean", d.next_running_mean, "next_running_variance",
             d.next_running_variance);
  require_set(d.running_mean || !d.next_running_mean, "next_running_mean is set, but running_mean");
}

template <class Descriptor>
void check_given_y(const Descriptor& d) {
  check_not_both("y", d.y, "residual", d.residual);
  require(
      !d.y || (d.activation.mode == ActivationMode::relu && d.activation.slope.value_or(0) >= 0),
      "y is set, but it gives the derivative only of a relu whose slope is not negative, and the "
      "activation is ",
      d.activation);
}

/// Calls `fill(operand, tensor)` for each tensor that there is.
template <class Descriptor, class Fill>
void complete_each(Descriptor& d, const Fill& fill) {
  for_each_operand(d, [&](const auto& operand, const TensorDescriptor* given) {
    if (given == nullptr) return;
    TensorDescriptor tensor = *given;
    fill(operand, tensor);
    d.*operand.member = tensor;
  });
}

template <class Descriptor>
void complete_batchnorm(Descriptor& d) {
  complete_input("x", d.x);
  const TensorDescriptor x = d.x;
  const Order order = stride_order(x);
  const Dims dims = statistic_dims(x, d.mode);
  complete_each(d, [&](const auto& operand, TensorDescriptor& tensor) {
    const BatchnormCategory category = category_of(operand.role);
    if (category == BatchnormCategory::counter) {
      complete_tensor(tensor, i64, {1}, row_major_order(1));
      return;
    }
    if (category == BatchnormCategory::totals) {
      complete_tensor(tensor, f64, {3, statistic_count(d)}, row_major_order(2));
      return;
    }
    // Dims without strides mean row-major, but for a data output, which follows x. A sample's
    // statistics never follow x, as a merge of parts writes them without knowing it.
    const bool data = category == BatchnormCategory::data;
    const bool row_major = data ? tensor.rank() > 0 && operand.access == Access::read
                                : tensor.rank() > 0 || d.mode == BatchnormMode::per_activation;
    complete_tensor(tensor, data ? x.data_type() : f32, data ? x.dims() : dims,
                    row_major ? row_major_order(x.rank()) : order);
  });
}

}  // namespace

template <>
void check(const BatchnormInferenceDescriptor& descriptor) {
  check_common(descriptor);
  require_set(descriptor.variance || descriptor.inv_std, "variance or inv_std");
  check_not_both("variance", descriptor.variance, "inv_std", descriptor.inv_std);
}

template <>
void check(const BatchnormTrainingDescriptor& descriptor) {
  const BatchnormTrainingDescriptor& d = descriptor;
  check_common(d);
  check_batch_size(d);
  check_pair("saved_mean", d.saved_mean, "saved_inv_std", d.saved_inv_std);
  check_running_statistics(d);
  require_set(d.running_mean || !d.num_batches_tracked,
              "num_batches_tracked is set, but running_mean");
}

template <>
void check(const BatchnormBackwardDescriptor& descriptor) {
  const BatchnormBackwardDescriptor& d = descriptor;
  check_common(d);
  if (!d.frozen_mean && !d.sums) check_batch_size(d);
  check_pair("saved_mean", d.saved_mean, "saved_inv_std", d.saved_inv_std);
  check_not_both("frozen_variance", d.frozen_variance, "frozen_inv_std", d.frozen_inv_std);
  check_pair("frozen_mean", d.frozen_mean, "frozen_variance or frozen_inv_std",
             d.frozen_variance ? d.frozen_variance : d.frozen_inv_std);
  check_not_both("saved_mean", d.saved_mean, "frozen_mean", d.frozen_mean);
  check_given_y(d);
  require_set(!d.dresidual || d.residual || d.y || d.activation.mode == ActivationMode::identity,
              "dresidual is set, but residual or y");
  require_set(d.saved_mean || !d.sums, "sums is set, but saved_mean");
  check_not_both("sums", d.sums, "dscale", d.dscale);
  check_not_both("sums", d.sums, "dbias", d.dbias);
}

template <>
void check(const BatchnormStatisticsDescriptor& descriptor) {
  check_common(descriptor);
}

template <>
void check(const BatchnormMergeDescriptor& descriptor) {
  const Dims& dims = descriptor.parts.dims();
  require(dims.empty() || (dims.size() == 3 && dims[1] == 3), "parts has dims ", dims,
          ", but needs [parts, 3, channels]");
  check_epsilon(descriptor.epsilon);
  check_running_statistics(descriptor);
  for_each_operand(descriptor, [&](const auto& operand, const TensorDescriptor* tensor) {
    if (tensor == nullptr) return;
    const bool parts = tensor == &descriptor.parts;
    if (parts) require_type(operand.name, tensor->data_type(), {f64});
    if (!parts && !dims.empty())
      require_dims(operand.name, *tensor, {dims[2]}, "for the parts' channels");
  });
}

template <>
void check(const BatchnormGradientSumsDescriptor& descriptor) {
  check_common(descriptor);
  check_given_y(descriptor);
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
void complete(BatchnormStatisticsDescriptor& descriptor) {
  complete_batchnorm(descriptor);
}

template <>
void complete(BatchnormMergeDescriptor& descriptor) {
  require_set(descriptor.parts.rank() > 0, "parts.dims");
  const Dims channels = {descriptor.parts.dims()[2]};
  complete_each(descriptor, [&](const auto& operand, TensorDescriptor& tensor) {
    complete_tensor(tensor, operand.role == BatchnormRole::totals ? f64 : f32, channels, {});
  });
}

template <>
void complete(BatchnormGradientSumsDescriptor& descriptor) {
  complete_batchnorm(descriptor);
}

template <>
void check_support(const BatchnormInferenceDescriptor& descriptor) {
  check_batchnorm_support(descriptor);
}

template <>
void check_support(const BatchnormTrainingDescriptor& descriptor) {
  check_batchnorm_support(descriptor);
}

template <>
void check_support(const BatchnormBackwardDescriptor& descriptor) {
  check_batchnorm_support(descriptor);
}

template <>
void check_support(const BatchnormStatisticsDescriptor& descriptor) {
  check_batchnorm_support(descriptor);
}

template <>
void check_support(const BatchnormMergeDescriptor& descriptor) {
  check_batchnorm_support(descriptor);
}

template <>
void check_support(const BatchnormGradientSumsDescriptor& descriptor) {
  check_batchnorm_support(descriptor);
}

template <>
void check_scalars(const BatchnormTrainingDescriptor& /*descriptor*/,
                   const BatchnormTrainingArguments& arguments) {
  check_momentum(arguments.momentum);
}

template <>
void check_scalars(const BatchnormMergeDescriptor& /*descriptor*/,
                   const BatchnormMergeArguments& arguments) {
  check_momentum(arguments.momentum);
}

}  // namespace kernels::detail

namespace kernels {

bool operator==(const Activation& a, const Activation& b) { return detail::equal_fields(a, b); }
std::string to_string(const Activation& activation) { return detail::print_fields(activation); }

KERNELS_EXPORT_DESCRIPTOR(BatchnormInferenceDescriptor);
KERNELS_EXPORT_DESCRIPTOR(BatchnormTrainingDescriptor);
KERNELS_EXPORT_DESCRIPTOR(BatchnormBackwardDescriptor);
KERNELS_EXPORT_DESCRIPTOR(BatchnormStatisticsDescriptor);
KERNELS_EXPORT_DESCRIPTOR(BatchnormMergeDescriptor);
KERNELS_EXPORT_DESCRIPTOR(BatchnormGradientSumsDescriptor);

}  // namespace kernels
