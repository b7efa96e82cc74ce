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
  return all;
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
