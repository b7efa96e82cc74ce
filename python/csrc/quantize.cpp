// The operators of block-scale quantization. Codes and scales are contiguous, whatever the values'
// strides.
#include "launch.hpp"
#include "operators.hpp"

#include <ATen/ops/empty.h>

#include <numeric>
#include <tuple>

namespace libkernels {
namespace {

using kernels::BlockFormat;
using kernels::DataType;
using kernels::ScaleLayout;

/// What is needed to size the outputs for symbolic shapes, which `kernels::infer` cannot take. The
/// library checks each size against its own.
struct FormatFacts {
  at::ScalarType codes;
  at::ScalarType scales = at::kFloat8_e8m0fnu;
  int block = 32;
  bool square = false;
  /// The type of elements that are packed into bytes.
  DataType packed = DataType::unset;

  bool is_packed() const { return packed != DataType::unset; }
  int bits() const { return is_packed() ? kernels::bits_of(packed) : 8; }
};

FormatFacts facts_of(BlockFormat format) {
  switch (format) {
    case BlockFormat::mxfp8_e4m3: return {at::kFloat8_e4m3fn};
    case BlockFormat::mxfp8_e5m2: return {at::kFloat8_e5m2};
    case BlockFormat::mxfp6_e2m3: return {.codes = at::kByte, .packed = DataType::e2m3};
    case BlockFormat::mxfp6_e3m2: return {.codes = at::kByte, .packed = DataType::e3m2};
    case BlockFormat::mxfp4: return {.codes = at::kByte, .packed = DataType::e2m1};
    case BlockFormat::mxint8: return {at::kChar};
    case BlockFormat::nvfp4: return {at::kByte, at::kFloat8_e4m3fn, 16, false, DataType::e2m1};
    case BlockFormat::fp8_1x128: return {at::kFloat8_e4m3fn, at::kFloat, 128};
    case BlockFormat::fp8_128x128: return {at::kFloat8_e4m3fn, at::kFloat, 128, true};
    case BlockFormat::unset: break;
  }
  TORCH_CHECK_VALUE(false, "format is unset");
}

struct ScaleTile {
  int rows;
  int columns;
  /// The tiles down a matrix of scales are padded to a multiple of this.
  int stacked = 1;
};

std::optional<ScaleTile> tile_of(ScaleLayout layout) {
  switch (layout) {
    case ScaleLayout::tile128x4: return ScaleTile{128, 4};
    case ScaleLayout::tile32x8: return ScaleTile{32, 8};
    case ScaleLayout::tile32x8_pad256: return ScaleTile{32, 8, 8};
    case ScaleLayout::linear: break;
  }
  return std::nullopt;
}

c10::SymInt ceil_div(const c10::SymInt& extent, int size) { return (extent + (size - 1)) / size; }

/// Rows start on an element that starts on a byte.
c10::SymInt row_bytes(const c10::SymInt& length, int bits) {
  const int group = std::lcm(bits, 8);
  return ceil_div(length * bits, group) * (group / 8);
}

/// Tiled scales get dims of their own for a tile, in the order of x's dims. So `dequantize`
/// notices, by their shape, a layout or an axis that is left out.
at::SymDimVector scale_sizes(c10::SymIntArrayRef values, const FormatFacts& facts,
                             std::int64_t axis, const std::optional<ScaleTile>& tile) {
  const std::int64_t rank = std::ssize(values);
  TORCH_CHECK_VALUE(-rank <= axis && axis < rank, "axis is ", axis, ", but x has ", rank, " dims");
  if (axis < 0) axis += rank;
  const std::int64_t neighbour = axis + 1 < rank ? axis + 1 : axis - 1;
  at::SymDimVector counts(values);
  counts[axis] = ceil_div(counts[axis], facts.block);
  if (facts.square && rank > 1) counts[neighbour] = ceil_div(counts[neighbour], facts.block);
  if (!tile) return counts;

  at::SymDimVector sizes;
  for (std::int64_t dim = 0; dim < rank; ++dim) {
    if (dim != axis && dim != neighbour) sizes.push_back(counts[dim]);
  }
  const c10::SymInt rows = rank > 1 ? counts[neighbour] : 1;
  sizes.append({ceil_div(rows, tile->rows * tile->stacked) * tile->stacked,
                ceil_div(counts[axis], tile->columns), tile->rows, tile->columns});
  if (axis != rank - 1) std::swap(sizes.end()[-2], sizes.back());
  return sizes;
}

/// The library takes tiled scales as padded matrices.
Tensor as_matrices(const Tensor& scales, const std::optional<ScaleTile>& tile) {
  if (!tile) return scales;
  at::DimVector sizes(scales.sizes().slice(0, scales.dim() - 2));
  sizes.end()[-2] *= tile->rows;
  sizes.back() *= tile->columns;
  return scales.reshape(sizes);
}

std::optional<Reinterpretation> unpacked(const FormatFacts& facts, const Tensor& values) {
  if (!facts.is_packed()) return std::nullopt;
  return Reinterpretation{values.sizes(), facts.packed};
}

/// Gives the codes and the scales. At most one of the two tensor scales is defined.
std::tuple<Tensor, Tensor> run_quantize(const Tensor& x, std::string_view format, std::int64_t axis,
                                        std::string_view scale_layout, std::string_view rounding,
                                        bool power_of_two_scale,
                                        std::optional<at::ScalarType> dtype, const Tensor& given,
                                        const Tensor& computed) {
  kernels::QuantizeDescriptor descriptor{
      .format = parse_argument<BlockFormat>("format", format),
      .block = {.axis = static_cast<int>(axis)},
      .rounding = parse_argument<kernels::ScaleRounding>("rounding", rounding),
      .power_of_two_scale = power_of_two_scale,
      .scale_layout = parse_argument<ScaleLayout>("scale_layout", scale_layout)};
  const FormatFacts facts = facts_of(descriptor.format);
  const std::optional<ScaleTile> tile = tile_of(descriptor.scale_layout);
  const at::ScalarType type = dtype.value_or(facts.codes);
  TORCH_CHECK_VALUE(!facts.is_packed() || type == facts.codes, "dtype is ", python_name(type),
                    ", but ", format, " packs its elements into ", python_name(facts.codes));

  const at::TensorOptions options = at::device(x.device());
  Tensor scales =
      at::empty_symint(scale_sizes(x.sym_sizes(), facts, axis, tile), options.dtype(facts.scales));
  at::SymDimVector sizes(x.sym_sizes());
  if (facts.is_packed()) sizes.back() = row_bytes(sizes.back(), facts.bits());
  Tensor codes = at::empty_symint(sizes, options.dtype(type));
  if (x.is_meta()) return {codes, scales};

  // The library leaves the bytes between rows alone.
  const std::int64_t written = (x.size(-1) * facts.bits() + 7) / 8;
  if (written < codes.size(-1)) codes.slice(-1, written).zero_();
  const std::int64_t one = 1;
  kernels::QuantizeArguments arguments;
  launch(descriptor, arguments, Operand({"x", x}, descriptor.x, arguments.x),
         Operand({"codes", codes, unpacked(facts, x)}, descriptor.y, arguments.y),
         Operand({"scales", as_matrices(scales, tile)}, descriptor.scale, arguments.scale),
         Operand({"tensor_scale", given}, descriptor.tensor_scale, arguments.tensor_scale),
         Operand({"tensor_scale", computed, Reinterpretation{one}},
                 descriptor.computed_tensor_scale, arguments.computed_tensor_scale));
  return {std::move(codes), std::move(scales)};
}

std::tuple<Tensor, Tensor> quantize(const Tensor& x, std::string_view format, std::int64_t axis,
                                    std::string_view scale_layout, std::string_view rounding,
                                    bool power_of_two_scale, std::optional<at::ScalarType> dtype,
                                    const MaybeTensor& tensor_scale) {
  return run_quantize(x, format, axis, scale_layout, rounding, power_of_two_scale, dtype,
                      or_undefined(tensor_scale), Tensor());
}

std::tuple<Tensor, Tensor, Tensor> quantize_auto_scale(
    const Tensor& x, std::string_view format, std::int64_t axis, std::string_view scale_layout,
    std::string_view rounding, bool power_of_two_scale, std::optional<at::ScalarType> dtype) {
  Tensor computed = at::empty({}, at::device(x.device()).dtype(at::kFloat));
  auto [codes, scales] = run_quantize(x, format, axis, scale_layout, rounding, power_of_two_scale,
                                      dtype, Tensor(), computed);
  return {std::move(codes), std::move(scales), std::move(computed)};
}

Tensor dequantize(const Tensor& codes, const Tensor& scales, std::string_view format,
                  std::int64_t axis, std::string_view scale_layout, const MaybeTensor& tensor_scale,
                  at::ScalarType dtype, std::optional<c10::SymInt> length) {
  kernels::DequantizeDescriptor descriptor{
      .format = parse_argument<BlockFormat>("format", format),
      .block = {.axis = static_cast<int>(axis)},
      .scale_layout = parse_argument<ScaleLayout>("scale_layout", scale_layout)};
  const FormatFacts facts = facts_of(descriptor.format);
  const std::optional<ScaleTile> tile = tile_of(descriptor.scale_layout);
  TORCH_CHECK_VALUE(codes.dim() > 0, "codes has no dims");
  TORCH_CHECK_TYPE(!facts.is_packed() || codes.scalar_type() == facts.codes, "codes has the type ",
                   python_name(codes.scalar_type()), ", but ", format, " needs ",
                   python_name(facts.codes));

  at::SymDimVector sizes(codes.sym_sizes());
  const c10::SymInt bytes = sizes.back();
  const c10::SymInt most = bytes * 8 / facts.bits();
  sizes.back() = std::move(length).value_or(most);
  TORCH_CHECK_VALUE(
      sizes.back() >= 0 && sizes.back() <= most && row_bytes(sizes.back(), facts.bits()) == bytes,
      sizes.back(), " elements of ", format, " do not make rows of ", bytes, " bytes");
  Tensor values = at::empty_symint(sizes, at::device(codes.device()).dtype(dtype));
  if (codes.is_meta()) return values;

  const at::SymDimVector expected = scale_sizes(sizes, facts, axis, tile);
  TORCH_CHECK_VALUE(scales.sym_sizes().equals(expected), "scales has the shape ", scales.sizes(),
                    ", but axis=", axis, " and scale_layout='", scale_layout, "' need ",
                    c10::SymIntArrayRef(expected), ": give the settings that quantize had");
  kernels::DequantizeArguments arguments;
  launch(descriptor, arguments,
         Operand({"codes", facts.is_packed() ? codes.contiguous() : codes, unpacked(facts, values)},
                 descriptor.x, arguments.x),
         Operand({"scales", as_matrices(scales, tile)}, descriptor.scale, arguments.scale),
         Operand({"the result", values}, descriptor.y, arguments.y),
         Operand({"tensor_scale", or_undefined(tensor_scale)}, descriptor.tensor_scale,
                 arguments.tensor_scale));
  return values;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(libkernels, library) {
  const std::string settings =
      "(Tensor x, str format, int axis, str scale_layout, str rounding, bool power_of_two_scale, "
      "ScalarType? dtype";
  define_without_gradient(library, "quantize",
                          settings + ", Tensor? tensor_scale) -> (Tensor, Tensor)",
                          TORCH_FN(quantize));
  define_without_gradient(library, "quantize_auto_scale",
                          settings + ") -> (Tensor, Tensor, Tensor)",
                          TORCH_FN(quantize_auto_scale));
  define_without_gradient(library, "dequantize",
                          "(Tensor codes, Tensor scales, str format, int axis, str scale_layout, "
                          "Tensor? tensor_scale, ScalarType dtype, SymInt? length) -> Tensor",
                          TORCH_FN(dequantize));
}

}  // namespace libkernels
