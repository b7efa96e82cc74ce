// Where each tensor of a descriptor goes in the kernels' parameters.
#pragma once

#include "kernels/batchnorm/launch.hpp"
#include "src/batchnorm/activation.hpp"
#include "src/batchnorm/arrangement.hpp"
#include "src/batchnorm/fields.hpp"

#include <type_traits>

namespace kernels::detail::batchnorm {

/// Calls `visit(ref, operand, tensor)` for each tensor that the descriptor has, with its member of
/// `params`.
template <class Descriptor, class Visit>
void for_each_operand_in(Params& params, const Descriptor& d, const Visit& visit) {
  params.input_count = 0;
  for_each_operand(d, [&](const auto& operand, const TensorDescriptor* tensor) {
    if (tensor == nullptr) return;
    const auto take = [&](auto& ref) { visit(ref, operand, *tensor); };
    using enum BatchnormRole;
    switch (operand.role) {
      case input: return take(params.inputs[params.input_count++]);
      case output: return take(params.out);
      case dresidual: return take(params.dresidual);
      case scale: return take(params.scale);
      case bias: return take(params.bias);
      case dscale: return take(params.dscale);
      case dbias: return take(params.dbias);
      case mean: return take(params.mean);
      case variance:
      case inv_std: return take(params.inv_std_or_variance);
      case saved_mean: return take(params.saved_mean);
      case saved_inv_std: return take(params.saved_inv_std);
      case running_mean: return take(params.running_mean);
      case running_variance: return take(params.running_variance);
      case next_running_mean: return take(params.next_mean);
      case next_running_variance: return take(params.next_variance);
      case num_batches_tracked: return take(params.num_batches_tracked);
      case totals: return take(params.totals);
    }
  });
}

/// Fills in all but the pointers and the momentum, which a call brings.
template <class Descriptor>
Params params_of(const Descriptor& d, const Arrangement& data) {
  Params params;
  params.channel_strides[0] = data.dense_channel_strides();
  int layouts = 1;
  for_each_operand_in(
      params, d, [&]<class Ref>(Ref& ref, const auto& operand, const TensorDescriptor& tensor) {
        if constexpr (std::is_same_v<Ref, TensorRef>) {
          ref = data.tensor_ref(tensor);
        } else if constexpr (std::is_same_v<Ref, ChannelTensorRef>) {
          const bool is_totals = operand.role == BatchnormRole::totals;
          const ChannelStrides strides =
              is_totals ? data.totals_strides(tensor) : data.channel_strides(tensor);
          ref = {.type = tensor.data_type(),
                 .layout = strides == params.channel_strides[0] ? 0 : layouts++};
          params.channel_strides[ref.layout] = strides;
          if (is_totals) params.totals_row_stride = tensor.strides()[tensor.rank() - 2];
        }
        params.given_variance |= operand.role == BatchnormRole::variance;
      });
  params.element_extents = data.element_extents();
  params.small_extents = data.small_extents();
  for (int at = 1; at < pack_width(data.element_bytes()); ++at)
    params.first_axis_wraps |= (at % params.small_extents.first.divisor() == 0 ? 1U : 0U) << at;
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
