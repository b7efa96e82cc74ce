// Where each tensor of a descriptor goes in the kernels' parameters.
#pragma once

#include "kernels/batchnorm/launch.hpp"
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

}  // namespace kernels::detail::batchnorm
