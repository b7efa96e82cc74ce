// Where each tensor of a descriptor goes in the kernels' parameters.
#pragma once

#include "kernels/batchnorm/launch.hpp"
#include "src/batchnorm/activation.hpp"
#include "src/batchnorm/arrangement.hpp"
#include "src/batchnorm/fields.hpp"

#include <string_view>

namespace kernels::detail::batchnorm {

inline ChannelTensorRef& channel_tensor_in(Params& params, std::string_view name, Access access) {
  if (role_of(name) == BatchnormRole::totals) return params.totals;
  if (access == Access::read) {
    if (name == "scale") return params.scale;
    if (name == "bias") return params.bias;
    return name.ends_with("mean") ? params.mean : params.inv_std_or_variance;
  }
  if (name == "dscale") return params.dscale;
  if (name == "dbias") return params.dbias;
  const bool mean = name.ends_with("mean");
  if (name.starts_with("saved")) return mean ? params.saved_mean : params.saved_inv_std;
  if (name.starts_with("next")) return mean ? params.next_mean : params.next_variance;
  return mean ? params.running_mean : params.running_variance;
}

/// Calls `take_data(data, operand, tensor)` or `take_vector(vector, operand, tensor)` for each
/// tensor that there is. The table of fields lists the inputs in the job's order.
template <class Descriptor, class TakeData, class TakeChannelTensor>
void for_each_operand_in(Params& params, const Descriptor& d, const TakeData& take_data,
                         const TakeChannelTensor& take_channel_tensor) {
  params.input_count = 0;
  for_each_operand(d, [&](const auto& operand, const TensorDescriptor* tensor) {
    if (tensor == nullptr) return;
    if (role_of(operand.name) != BatchnormRole::data) {
      take_channel_tensor(channel_tensor_in(params, operand.name, operand.access), operand,
                          *tensor);
    } else if (operand.access == Access::read) {
      take_data(params.inputs[params.input_count++], operand, *tensor);
    } else {
      take_data(operand.name == "dresidual" ? params.dresidual : params.out, operand, *tensor);
    }
  });
}

/// Fills in all but the pointers and the momentum, which a call brings.
template <class Descriptor>
Params params_of(const Descriptor& d, const Arrangement& data) {
  Params params;

  for_each_operand_in(
      params, d,
      [&](TensorRef& ref, const auto& /*operand*/, const TensorDescriptor& tensor) {
        ref = data.tensor_ref(tensor);
      },
      [&](ChannelTensorRef& ref, const auto& operand, const TensorDescriptor& tensor) {
        ref = role_of(operand.name) == BatchnormRole::totals ? data.rows(tensor)
                                                             : data.channel_tensor_ref(tensor);

        params.given_variance |=
            &ref == &params.inv_std_or_variance && operand.name.ends_with("variance");
      });
  params.element_extents = data.element_extents();
  params.channel_extents = data.channel_extents();
  params.count = static_cast<double>(data.samples() * data.plane());
  if constexpr (requires { d.epsilon; }) params.epsilon = static_cast<float>(d.epsilon);
  if constexpr (requires { d.activation; }) params.activation = activation_params_of(d.activation);
  if constexpr (requires { d.dy; }) {
    params.reads_y = d.y.has_value();
    params.activation =
        (d.y ? over_output : over_unrounded_input)(params.activation, d.x.data_type());
  }
  if constexpr (requires { d.frozen_mean; }) params.frozen = d.frozen_mean.has_value();

  return params;
}

}  // namespace kernels::detail::batchnorm
