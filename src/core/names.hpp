// One table per enum gives its names, for printing, parsing and range checks alike.
#pragma once

#include <kernels/batchnorm.hpp>
#include <kernels/quantization.hpp>
#include <kernels/reduction.hpp>
#include <kernels/sequence.hpp>
#include <kernels/status.hpp>
#include <kernels/tensor.hpp>

#include "src/core/errors.hpp"

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

namespace kernels::detail {

template <class... Names>
constexpr std::array<std::string_view, sizeof...(Names)> in_order(const Names&... names) {
  return {names...};
}

constexpr auto names_of(StatusCode /*tag*/) {
  return in_order("success", "attribute_not_set", "invalid_value", "not_supported", "device_error");
}
constexpr auto names_of(DataType /*tag*/) {
  return in_order("unset", "f16", "bf16", "f32", "f64", "i8", "i32", "i64", "e4m3", "e5m2",
                  "e4m3_fnuz", "e5m2_fnuz", "e2m3", "e3m2", "e2m1", "e8m0", "u8", "bool");
}
constexpr auto names_of(Layout /*tag*/) { return in_order("packed", "channels_last"); }
constexpr auto names_of(SeqMemory /*tag*/) { return in_order("padded", "packed"); }
constexpr auto names_of(ReduceMode /*tag*/) {
  return in_order("unset", "add", "mul", "min", "max", "amax", "avg", "norm1", "norm2",
                  "mul_no_zeros", "sum_squares", "logsumexp", "variance");
}
constexpr auto names_of(NanPolicy /*tag*/) { return in_order("propagate", "ignore"); }
constexpr auto names_of(BatchnormMode /*tag*/) { return in_order("spatial", "per_activation"); }
constexpr auto names_of(ActivationMode /*tag*/) {
  return in_order("identity", "relu", "elu", "softplus", "swish", "sigmoid", "tanh", "abs", "gelu",
                  "gelu_tanh", "hard_swish");
}
constexpr auto names_of(BlockFormat /*tag*/) {
  return in_order("unset", "mxfp8_e4m3", "mxfp8_e5m2", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp4",
                  "mxint8", "nvfp4", "fp8_1x128", "fp8_128x128", "fp8_per_row", "fp8_per_tensor",
                  "int8_per_row", "int8_per_tensor");
}
constexpr auto names_of(ScaleRounding /*tag*/) {
  return in_order("rceil", "floor", "ceil", "even");
}
constexpr auto names_of(ScaleLayout /*tag*/) {
  return in_order("linear", "tile128x4", "tile32x8", "tile32x8_pad256");
}
constexpr auto names_of(Producer /*tag*/) {
  return in_order("none", "rms_norm", "layer_norm", "silu_mul");
}

/// Of ASCII, whatever the locale.
inline std::string lower_case(std::string_view name) {
  std::string lower(name);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

/// A cast can put any number in an enum.
template <class Enum>
constexpr bool is_known(Enum value) {
  return static_cast<std::size_t>(value) < names_of(Enum{}).size();
}

template <class Enum>
void require_known(std::string_view field, Enum value) {
  require(is_known(value), field, " has the unknown value ", static_cast<int>(value));
}

}  // namespace kernels::detail
