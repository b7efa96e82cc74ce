// A call's full-size tensors, in one list whatever its descriptor.
#pragma once

#include "kernels/batchnorm/params.hpp"
#include "src/batchnorm/fields.hpp"

#include <array>
#include <string_view>

namespace kernels::detail::batchnorm {

/// The list has the inputs, then y or dx, and then dresidual.
inline constexpr int out_index = max_inputs;
inline constexpr int dresidual_index = max_inputs + 1;
inline constexpr int data_tensor_count = max_inputs + 2;

struct DataTensors {
  /// Those that the call lacks are null.
  std::array<const TensorDescriptor*, data_tensor_count> descriptors{};
  std::array<std::string_view, data_tensor_count> names{};

  const TensorDescriptor* out() const { return descriptors[out_index]; }
  /// The kernels go in the output's order, as they can read any strides better than write them.
  const TensorDescriptor& layout() const { return *(out() != nullptr ? out() : descriptors[0]); }
};

/// The result points into `d`.
template <class Descriptor>
DataTensors data_tensors_of(const Descriptor& d) {
  DataTensors tensors;
  int inputs = 0;
  for_each_operand(d, [&](const auto& operand, const TensorDescriptor* tensor) {
    if (tensor == nullptr || category_of(operand.role) != BatchnormCategory::data) return;
    const int written = operand.role == BatchnormRole::output ? out_index : dresidual_index;
    const int index = operand.role == BatchnormRole::input ? inputs++ : written;
    tensors.descriptors[index] = tensor;
    tensors.names[index] = operand.name;
  });
  return tensors;
}

/// The same list of a Params or a SmallConfig.
template <class Holder>
auto data_refs_in(Holder& holder) {
  return std::array{&holder.inputs[0], &holder.inputs[1], &holder.inputs[2], &holder.out,
                    &holder.dresidual};
}

}  // namespace kernels::detail::batchnorm
