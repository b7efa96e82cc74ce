#include "src/miopen/batchnorm/translate.hpp"

#include "src/miopen/objects.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

namespace kernels::miopen {
namespace {

void check_layer(const Shape& x, miopenBatchNormMode_t mode) {
  if (mode != miopenBNPerActivation && mode != miopenBNSpatial)
    bad_parameter("the mode has the unknown value " + std::to_string(mode));
  if (x.rank < 2) bad_parameter("x has rank 1, but needs a batch dim and a channel dim");
}

/// Dims 1 up to this one tell the statistics apart.
int end_of_parameter_dims(const Shape& x, miopenBatchNormMode_t mode) {
  return mode == miopenBNSpatial ? 2 : x.rank;
}

/// Unsigned, as the dims are not yet known to have a product that fits.
std::uint64_t product_of_dims(const Shape& shape, int begin, int end) {
  return std::accumulate(shape.dims.begin() + begin, shape.dims.begin() + end, std::uint64_t{1},
                         std::multiplies<std::uint64_t>());
}

/// MIOpen's kernels take no notice of a parameter's strides. They pair its elements with those of a
/// sample in the order that both have in memory.
TensorDescriptor parameter_of(const Layer& layer, miopenDataType_t type) {
  const Dims dims = parameter_dims(layer.x, layer.mode);
  std::vector<int> fastest_first(dims.size());
  std::iota(fastest_first.begin(), fastest_first.end(), 0);
  std::ranges::sort(fastest_first, {}, [&](int d) { return std::pair(layer.x.strides[d], -d); });
  Dims strides(dims.size());
  std::uint64_t stride = 1;
  for (const int d : fastest_first) {
    strides[d] = dims[d] == 1 ? 1 : static_cast<std::int64_t>(stride);
    stride *= static_cast<std::uint64_t>(dims[d]);
  }
  return {type_of(type), dims, strides};
}

OptionalTensor parameter_if(bool present, const Layer& layer, miopenDataType_t type) {
  return present ? OptionalTensor(parameter_of(layer, type)) : std::nullopt;
}

template <class Descriptor>
Descriptor with_common_fields(Descriptor d, const Layer& layer) {
  d.mode = layer.mode == miopenBNSpatial ? BatchnormMode::spatial : BatchnormMode::per_activation;
  d.x = tensor_of(layer.x);
  d.scale = parameter_of(layer, layer.scale);
  d.epsilon = std::bit_cast<double>(layer.epsilon_bits);
  return d;
}

/// The library calls this invalid, but to MIOpen's callers it is something that we lack.
void require_a_variance(const Layer& layer) {
  const Shape& x = layer.x;
  if (x.dims[0] == 1 && product_of_dims(x, end_of_parameter_dims(x, layer.mode), x.rank) == 1)
    not_implemented("x has one element per statistic, too few for a variance");
}

}  // namespace

Layer layer_of(const LayerArguments& arguments) {
  const Shape x = shape_of(given(arguments.x, "x's descriptor"));
  check_layer(x, arguments.mode);
  const auto data_shape = [&](miopenTensorDescriptor_t tensor, const char* name) {
    return tensor == arguments.x ? x : shape_of(given(tensor, name));
  };
  const std::uint64_t statistics = product_of_dims(x, 1, end_of_parameter_dims(x, arguments.mode));
  const auto parameter_type = [&](miopenTensorDescriptor_t tensor, const char* name) {
    const Shape shape = shape_of(given(tensor, name));
    if (const std::uint64_t count = product_of_dims(shape, 0, shape.rank); count != statistics) {
      bad_parameter(std::string(name) + " has " + std::to_string(count) +
                    " elements, but x needs " + std::to_string(statistics));
    }
    return shape.type;
  };
  const miopenDataType_t scale = parameter_type(arguments.scale, "the scale's descriptor");
  const auto other_type = [&](miopenTensorDescriptor_t tensor, const char* name) {
    return tensor == arguments.scale ? scale : parameter_type(tensor, name);
  };
  return {.x = x,
          .output = data_shape(arguments.output, "the output's descriptor"),
          .dy = data_shape(arguments.dy, "dy's descriptor"),
          .scale = scale,
          .bias = other_type(arguments.bias, "the bias's descriptor"),
          .mean = other_type(arguments.mean, "the mean's descriptor"),
          .variance = other_type(arguments.variance, "the variance's descriptor"),
          .epsilon_bits = std::bit_cast<std::uint64_t>(arguments.epsilon),
          .mode = arguments.mode};
}

template <>
BatchnormInferenceDescriptor descriptor_of(const Layer& layer) {
  return with_common_fields(
      BatchnormInferenceDescriptor{.y = tensor_of(layer.output),
                                   .bias = parameter_of(layer, layer.bias),
                                   .mean = parameter_of(layer, layer.mean),
                                   .variance = parameter_of(layer, layer.variance)},
      layer);
}

template <>
BatchnormTrainingDescriptor descriptor_of(const Layer& layer) {
  require_a_variance(layer);
  return with_common_fields(
      BatchnormTrainingDescriptor{
          .y = tensor_of(layer.output),
          .bias = parameter_of(layer, layer.bias),
          .saved_mean = parameter_if(layer.has_saved, layer, layer.mean),
          .saved_inv_std = parameter_if(layer.has_saved, layer, layer.variance),
          .running_mean = parameter_if(layer.has_running, layer, layer.mean),
          .running_variance = parameter_if(layer.has_running, layer, layer.variance)},
      layer);
}

template <>
BatchnormBackwardDescriptor descriptor_of(const Layer& layer) {
  require_a_variance(layer);
  return with_common_fields(
      BatchnormBackwardDescriptor{
          .dy = tensor_of(layer.dy),
          .dx = tensor_of(layer.output),
          .saved_mean = parameter_if(layer.has_saved, layer, layer.mean),
          .saved_inv_std = parameter_if(layer.has_saved, layer, layer.variance),
          .dscale = parameter_if(layer.has_dscale, layer, layer.scale),
          .dbias = parameter_if(layer.has_dbias, layer, layer.bias)},
      layer);
}

Dims parameter_dims(const Shape& x, miopenBatchNormMode_t mode) {
  check_layer(x, mode);
  Dims dims(x.rank, 1);
  for (int d = 1; d < end_of_parameter_dims(x, mode); ++d) dims[d] = x.dims[d];
  return dims;
}

}  // namespace kernels::miopen
