#pragma once

#include "tests/support/support.hpp"

namespace kernels::tests {

inline constexpr auto roundings = {ScaleRounding::rceil, ScaleRounding::floor, ScaleRounding::ceil,
                                   ScaleRounding::even};

/// Every pair of an element type and a scale type, without x.
inline std::vector<QuantizeDescriptor> kinds() {
  using enum BlockFormat;
  std::vector<QuantizeDescriptor> all;
  const auto add = [&](BlockFormat format, DataType element, DataType scale) {
    all.push_back(
        {.format = format, .y = TensorDescriptor(element), .scale = TensorDescriptor(scale)});
  };
  add(mxfp8_e4m3, e4m3, e8m0);
  add(mxfp8_e5m2, e5m2, e8m0);
  add(mxfp6_e2m3, e2m3, e8m0);
  add(mxfp6_e3m2, e3m2, e8m0);
  add(mxfp4, e2m1, e8m0);
  add(mxint8, i8, e8m0);
  // NVFP4's block scales alone, as its format would need a tensor scale.
  add(BlockFormat::unset, e2m1, e4m3);
  all.back().block.size = 16;
  for (const DataType element : {e4m3, e5m2, e4m3_fnuz, e5m2_fnuz}) add(fp8_1x128, element, f32);
  add(int8_per_row, i8, f32);
  return all;
}

/// Rows that may have gaps, and end on whole bytes.
inline Dims code_strides(Random& random, const TensorDescriptor& codes,
                         const std::vector<int>& order) {
  Dims gaps(order.size());
  gaps[order.back()] = (-codes.dims()[order.back()] & 3) + random.pick({0, 0, 4, 32});
  return tools::strides_in(codes.dims(), order, gaps);
}

/// Some of the settings that f32 scales have. The descriptor has its x, and linear scales.
inline void vary_f32_scaling(Random& random, QuantizeDescriptor& d) {
  if (d.y.data_type() == e4m3_fnuz && random.one_in(2)) d.max_value = 224;
  if (!d.column_y && random.one_in(4)) {
    d.given_scale = wanted;
    return;
  }
  d.power_of_two_scale = random.one_in(3);
  if (random.one_in(4)) d.amax_upper_bound = std::exp2(4 * random.normal());
}

/// One tensor scale, or often one for each matrix.
inline TensorDescriptor random_tensor_scale(Random& random, const QuantizeDescriptor& d) {
  if (d.x.rank() < 3 || random.one_in(3)) return wanted;
  Dims dims = d.x.dims();
  dims.resize(dims.size() - 2);
  if (random.one_in(3)) dims.resize(d.x.dims().size(), 1);
  return {f32, dims, random_strides(random, dims)};
}

/// Scales that are out of the ordinary, where the problem reads any.
inline void sprinkle_scales(Random& random, Tensors& inputs) {
  for (const char* name : {"given_scale", "tensor_scale"}) {
    if (inputs.contains(name) && random.one_in(4))
      sprinkle(random, inputs.at(name), {0, -1, nan, 1e-40, 1e30});
  }
}

/// Restores x from y, for a complete descriptor.
inline Tensors inputs_of_reverse(const Tensors& inputs, const Tensors& outputs) {
  Tensors reverse = {{"x", outputs.at("y")}, {"scale", outputs.at("scale")}};
  if (inputs.contains("tensor_scale")) reverse["tensor_scale"] = inputs.at("tensor_scale");
  if (outputs.contains("computed_tensor_scale"))
    reverse["tensor_scale"] = outputs.at("computed_tensor_scale");
  return reverse;
}

}  // namespace kernels::tests
