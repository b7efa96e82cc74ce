// Block-scale quantization: each block of elements shares one scale. The bytes are the same on
// every platform.
//
// Elements round to nearest even and saturate. They pack along the fastest dim as a little-endian
// bit stream, and each row is padded with zero bits to whole bytes. A block that holds NaN or an
// infinity gets a NaN scale, and decodes to NaN.
//
// Each format's pair of types goes with any block. Other pairs are valid, but planning them gives
// `not_supported`. Only a plan with a norm as its producer can need a workspace.
#pragma once

#include <kernels/plan.hpp>
#include <kernels/tensor.hpp>

#include <cstdint>
#include <optional>
#include <string>

namespace kernels {

/// A name for an element type, a scale type and a block size.
enum class KERNELS_API BlockFormat {
  unset,
  mxfp8_e4m3,  ///< e4m3, e8m0, 32
  mxfp8 = mxfp8_e4m3,
  mxfp8_e5m2,       ///< e5m2, e8m0, 32
  mxfp6_e2m3,       ///< e2m3, e8m0, 32
  mxfp6_e3m2,       ///< e3m2, e8m0, 32
  mxfp4,            ///< e2m1, e8m0, 32
  mxint8,           ///< i8, e8m0, 32
  nvfp4,            ///< e2m1, e4m3, 16, and a tensor scale
  fp8_1x128,        ///< e4m3 or another FP8 type, f32, 128
  fp8_128x128,      ///< e4m3 or another FP8 type, f32, 128 x 128
  fp8_per_row,      ///< e4m3 or another FP8 type, f32, all of the blocked axis
  fp8_per_tensor,   ///< e4m3 or another FP8 type, f32, all of x
  int8_per_row,     ///< i8 from -127 to 127, f32, all of the blocked axis
  int8_per_tensor,  ///< i8 from -127 to 127, f32, all of x
};

/// How a block's amax, its greatest magnitude, gives its e8m0 scale 2^e. `max_value` is the element
/// type's greatest value, and emax is floor(log2(max_value)).
enum class KERNELS_API ScaleRounding {
  rceil,  ///< The least e with amax <= max_value * 2^e, so that nothing saturates.
  floor,  ///< floor(log2(amax)) - emax, the rule of the OCP specification.
  ceil,   ///< ceil(log2(amax)) - emax.
  even,   ///< `floor`, after amax is rounded to the element type's precision.
};

/// The tiled layouts see the scales as matrices, with the blocked axis as their columns and its
/// neighbour as their rows. The scale tensor is then packed, with the dims [the other dims...,
/// padded rows, padded columns], so its `size_bytes()` counts the padding, which is set to zero.
enum class KERNELS_API ScaleLayout {
  linear,           ///< As the scale tensor's strides say.
  tile128x4,        ///< The tiles that cuBLAS reads.
  tile32x8,         ///< The tiles that hipBLASLt reads on gfx950.
  tile32x8_pad256,  ///< The same tiles with the rows padded to 256, as AITER has them.
};

/// What a quantization first computes from each row of x, which runs along the last dim. The result
/// is rounded to x's type, and then quantized.
enum class KERNELS_API Producer {
  none,
  rms_norm,    ///< x / sqrt(mean(x^2) + epsilon) * weight + bias
  layer_norm,  ///< (x - mean(x)) / sqrt(variance(x) + epsilon) * weight + bias
  silu_mul,    ///< silu(gate) * up, where gate is the row's first half and up its second
};

/// Which elements share a scale. A short last block is valid.
struct BlockShape {
  /// `size` consecutive elements along `axis`. Unset takes the format's size.
  std::optional<std::int64_t> size{};
  /// Negative counts from the end. The last axis by default. Its neighbour is the dim after it,
  /// or for the last axis the one before. `fp8_128x128` has `size` along both.
  std::optional<int> axis{};
  /// Instead of those two: one extent for each of the trailing dims. The blocked axis is then the
  /// last one whose extent is not 1.
  Dims extents{};
};

KERNELS_API bool operator==(const BlockShape& a, const BlockShape& b);
inline bool operator!=(const BlockShape& a, const BlockShape& b) { return !(a == b); }

struct KERNELS_API QuantizeArguments {
  const void* x = nullptr;
  void* y = nullptr;
  void* scale = nullptr;
  const void* tensor_scale = nullptr;
  void* computed_tensor_scale = nullptr;
  void* column_y = nullptr;
  void* column_scale = nullptr;
  const void* given_scale = nullptr;
  const void* weight = nullptr;
  const void* bias = nullptr;
  const void* residual = nullptr;
  void* residual_sum = nullptr;
  void* unquantized = nullptr;
};

/// Give a format, or else y's type, the scale's type and a block size.
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): programs rely on the fields' order
struct KERNELS_API QuantizeDescriptor {
  using Arguments = QuantizeArguments;

  BlockFormat format = BlockFormat::unset;
  /// f16, bf16 or f32.
  TensorDescriptor x{};
  /// The elements, with x's dims, or rows half as long for `silu_mul`. A 4- or 6-bit type needs one
  /// stride of 1, and the others must come to whole bytes.
  TensorDescriptor y{};
  /// y's dims divided by the block's, rounding up. For a tiled layout, see ScaleLayout.
  TensorDescriptor scale{};
  BlockShape block{};
  /// Infers y's and the scale's strides with the blocked axis fastest.
  bool transpose = false;
  /// For e8m0 scales.
  ScaleRounding rounding = ScaleRounding::rceil;
  /// For f32 scales: raises each to a power of two.
  bool power_of_two_scale = false;
  ScaleLayout scale_layout = ScaleLayout::linear;

  /// For e4m3 scales: one f32 that they are all multiplied by; 1 without it. With x's dims but the
  /// last two, it has one for each matrix. `nvfp4` needs this or the next. A positive value below
  /// 2^-120 counts as that. With any other, every block that is not all zeros decodes to NaN.
  OptionalTensor tensor_scale{};
  /// Instead of that, an output: the greatest finite magnitude of x, or of each matrix, / 2688, and
  /// at least 2^-120. x is then read twice.
  OptionalTensor computed_tensor_scale{};

  /// Both or neither: x quantized once more, with its blocks turned to run down the columns, along
  /// the last dim but one. The blocked axis must be the last. They have y's and the scale's types,
  /// and all the settings apply to them too.
  OptionalTensor column_y{};
  OptionalTensor column_scale{};

  /// The bytes are defined in f32 arithmetic, so planning with any other gives `not_supported`.
  DataType compute_type = DataType::unset;
  /// The caller's own label.
  std::string name{};

  /// For f32 scales, as an input: static quantization. It is one f32 for all blocks, as by default,
  /// or has the scale's dims and strides. The scales that were used are written to `scale`, which
  /// may be the same memory: below 2^-126 that value, and NaN for one that is not positive and
  /// finite.
  OptionalTensor given_scale{};
  /// For f32 scales: a greater amax counts as this, and the elements beyond it saturate.
  std::optional<double> amax_upper_bound{};
  /// For e4m3_fnuz elements: the greatest magnitude to use. 240 by default, or 224.
  std::optional<double> max_value{};

  /// The blocks must lie within rows, unless their scales are given, and y be packed along them. A
  /// row's results do not depend on the other rows, or on their count.
  Producer producer = Producer::none;
  /// For a norm: vectors as long as a row, both of x's type or both f32. Without them, 1 and 0.
  OptionalTensor weight{};
  OptionalTensor bias{};
  /// Multiplies by weight + 1, as Gemma does.
  bool zero_centered_weight = false;
  double epsilon = 1e-5;
  /// For a norm, both or neither, with x's type and dims: x + residual is rounded, written to
  /// `residual_sum`, and normalized in x's place. The sum may take the residual's memory.
  OptionalTensor residual{};
  OptionalTensor residual_sum{};
  /// The producer's result, with x's type and y's dims. A norm's may take x's memory.
  OptionalTensor unquantized{};

  /// Each block takes the scale of least squared error, among some near the one that its amax
  /// gives. It is meant for weights, as it takes about ten times as long. It is for NVFP4 in blocks
  /// of 16 along one axis, and for e4m3 elements under f32 scales, which are then values of x's
  /// type. There can be no producer.
  bool mse_scale = false;
};

template <>
inline constexpr bool is_descriptor<QuantizeDescriptor> = true;
using QuantizePlan = Plan<QuantizeDescriptor>;

struct KERNELS_API DequantizeArguments {
  const void* x = nullptr;
  const void* scale = nullptr;
  void* y = nullptr;
  const void* tensor_scale = nullptr;
};

/// y = x * scale * tensor_scale in f32, then stored. A finite block saturates instead of reaching
/// infinity. The settings are those that x was quantized with.
struct KERNELS_API DequantizeDescriptor {
  using Arguments = DequantizeArguments;

  BlockFormat format = BlockFormat::unset;
  /// The elements: QuantizeDescriptor's y.
  TensorDescriptor x{};
  /// Where the format has f32 scales, they may also be f16, bf16 or e8m0.
  TensorDescriptor scale{};
  /// f16, bf16 or f32 (the default).
  TensorDescriptor y{};
  BlockShape block{};
  ScaleLayout scale_layout = ScaleLayout::linear;
  /// The one that was given or computed. `nvfp4` needs it.
  OptionalTensor tensor_scale{};
  DataType compute_type = DataType::unset;
  std::string name{};
};

template <>
inline constexpr bool is_descriptor<DequantizeDescriptor> = true;
using DequantizePlan = Plan<DequantizeDescriptor>;

}  // namespace kernels
