// Block-scale quantization: each block of elements shares one scale. The bytes are the same on
// every platform.
//
// Elements round to nearest even and saturate. They pack along the fastest dim as a little-endian
// bit stream, and each row is padded with zero bits to whole bytes. A block that holds NaN or an
// infinity gets a NaN scale, and decodes to NaN.
//
// There are kernels for MXFP8 and MXFP4 in blocks of 32 along the last axis, which must be the
// elements' fastest, with linear scales. Planning anything else gives `not_supported`.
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
  mxfp8_e4m3,   ///< e4m3, e8m0, 32
  mxfp8_e5m2,   ///< e5m2, e8m0, 32
  mxfp6_e2m3,   ///< e2m3, e8m0, 32
  mxfp6_e3m2,   ///< e3m2, e8m0, 32
  mxfp4,        ///< e2m1, e8m0, 32
  mxint8,       ///< i8, e8m0, 32
  nvfp4,        ///< e2m1, e4m3, 16
  fp8_1x128,    ///< e4m3 or another FP8 type, f32, 128
  fp8_128x128,  ///< e4m3 or another FP8 type, f32, 128 x 128
  mxfp8 = mxfp8_e4m3,
};

/// How a block's greatest magnitude a gives its e8m0 scale 2^e. `top` is the element type's
/// greatest value, and emax is floor(log2(top)).
enum class KERNELS_API ScaleRounding {
  rceil,  ///< The least e with a <= top * 2^e, so that nothing saturates.
  floor,  ///< floor(log2(a)) - emax, the rule of the OCP specification.
  ceil,   ///< ceil(log2(a)) - emax.
  even,   ///< `floor`, after a is rounded to the element type's precision.
};

enum class KERNELS_API ScaleLayout {
  linear,     ///< As the scale tensor's strides say.
  tile128x4,  ///< The tiles that cuBLAS reads.
  tile32x8,   ///< The tiles that gfx950 reads.
};

/// Which elements share a scale. A short last block is valid.
struct BlockShape {
  /// `size` consecutive elements along `axis`. Unset takes the format's size.
  std::optional<std::int64_t> size{};
  /// Negative counts from the end. The last axis by default.
  std::optional<int> axis{};
  /// Instead of those two: one extent for each of the trailing dims.
  Dims extents{};
};

KERNELS_API bool operator==(const BlockShape& a, const BlockShape& b);
inline bool operator!=(const BlockShape& a, const BlockShape& b) { return !(a == b); }

struct KERNELS_API QuantizeArguments {
  const void* x = nullptr;
  void* y = nullptr;
  void* scale = nullptr;
};

/// Give a format, or else y's type, the scale's type and a block size.
struct KERNELS_API QuantizeDescriptor {
  using Arguments = QuantizeArguments;

  BlockFormat format = BlockFormat::unset;
  /// f16, bf16 or f32.
  TensorDescriptor x{};
  /// The elements, with x's dims. A 4- or 6-bit type needs one stride of 1, and the others must
  /// come to whole bytes.
  TensorDescriptor y{};
  /// x's dims divided by the block's, rounding up.
  TensorDescriptor scale{};
  BlockShape block{};
  /// Infers y's and the scale's strides with the blocked axis fastest.
  bool transpose = false;
  ScaleRounding rounding = ScaleRounding::rceil;
  ScaleLayout scale_layout = ScaleLayout::linear;
  /// The caller's own label.
  std::string name{};
};

template <>
inline constexpr bool is_descriptor<QuantizeDescriptor> = true;
using QuantizePlan = Plan<QuantizeDescriptor>;

struct KERNELS_API DequantizeArguments {
  const void* x = nullptr;
  const void* scale = nullptr;
  void* y = nullptr;
};

/// y = x * scale in f32, then stored. A finite block saturates instead of reaching infinity.
struct KERNELS_API DequantizeDescriptor {
  using Arguments = DequantizeArguments;

  BlockFormat format = BlockFormat::unset;
  /// The elements: QuantizeDescriptor's y.
  TensorDescriptor x{};
  TensorDescriptor scale{};
  /// f16, bf16 or f32 (the default).
  TensorDescriptor y{};
  BlockShape block{};
  ScaleLayout scale_layout = ScaleLayout::linear;
  std::string name{};
};

template <>
inline constexpr bool is_descriptor<DequantizeDescriptor> = true;
using DequantizePlan = Plan<DequantizeDescriptor>;

}  // namespace kernels
