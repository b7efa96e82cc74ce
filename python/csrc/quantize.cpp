// The operators of block-scale quantization.
#include "block_scaling.hpp"
#include "operators.hpp"

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>

#include <tuple>
#include <vector>

namespace libkernels {
namespace {

using kernels::Producer;
using MaybeInt = std::optional<std::int64_t>;

/// The tensors of a quantization, besides x, the codes and the scales. Most are undefined.
struct OtherTensors {
  Tensor given_scale{};
  Tensor tensor_scale{};
  Tensor computed_tensor_scale{};
  Tensor weight{};
  Tensor bias{};
  Tensor residual{};
  Tensor residual_sum{};
  Tensor unquantized{};
};

/// The library has no tensor without dims.
std::optional<Reinterpretation> if_single(const Tensor& tensor) {
  static constexpr std::int64_t one = 1;
  if (!tensor.defined() || tensor.numel() != 1) return std::nullopt;
  return Reinterpretation{one};
}

/// One float32, or one for each scale and laid out like them.
Tensor given_scales_for(const Tensor& given, const Tensor& scales) {
  if (!given.defined()) return given;
  TORCH_CHECK_TYPE(given.is_floating_point(), "scale has the type ",
                   python_name(given.scalar_type()), ", but must be floating");
  if (given.numel() == 1) return given.to(at::kFloat);
  Tensor each = unsqueezed(given, scales.sizes()).to(at::kFloat);
  TORCH_CHECK_VALUE(each.sizes() == scales.sizes(), "scale has the shape ", given.sizes(),
                    ", but must be one element, or have the scales' shape ", scales.sizes());
  if (each.strides() == scales.strides() || each.device() != scales.device()) return each;
  return at::empty_like(scales, at::kFloat).copy_(each);
}

at::SymDimVector result_sizes(const Tensor& x, Producer producer) {
  TORCH_CHECK_VALUE(x.dim() > 0, "x has no dims");
  at::SymDimVector sizes(x.sym_sizes());
  if (producer == Producer::silu_mul) sizes.back() = sizes.back() / 2;
  return sizes;
}

/// Gives the codes and the scales. `d` has the settings that `scaling` does not.
std::tuple<Tensor, Tensor> run_quantize(const Tensor& x, const BlockScaling& scaling,
                                        kernels::QuantizeDescriptor& d, bool column_major_scales,
                                        std::optional<at::ScalarType> dtype,
                                        const OtherTensors& others) {
  const at::ScalarType type = dtype.value_or(scaling.code_type());
  TORCH_CHECK_VALUE(!scaling.is_packed() || type == scaling.code_type(), "dtype is ",
                    python_name(type), ", but ", kernels::to_string(scaling.format),
                    " packs its elements into ", python_name(scaling.code_type()));
  const at::SymDimVector sizes = result_sizes(x, d.producer);
  Tensor scales = scaling.empty_scales(sizes, x.device(), column_major_scales);
  Tensor codes = scaling.empty_codes(sizes, at::device(x.device()).dtype(type),
                                     d.producer == Producer::none ? x : Tensor());
  if (x.is_meta()) return {codes, scales};

  // The library leaves the bytes between rows alone.
  const at::IntArrayRef values = c10::asIntArrayRefUnchecked(sizes);
  const std::int64_t written = (values.back() * scaling.bits() + 7) / 8;
  if (written < codes.size(-1)) codes.slice(-1, written).zero_();
  const Tensor given = given_scales_for(others.given_scale, scales);
  d.format = scaling.format;
  d.block = scaling.block;
  d.scale_layout = scaling.scale_layout;
  kernels::QuantizeArguments a;
  launch(d, a, Operand({"x", x}, d.x, a.x),
         Operand({"codes", codes, scaling.unpacked(values)}, d.y, a.y),
         Operand({"scales", scaling.as_matrices(scales)}, d.scale, a.scale),
         Operand({"scale", given, if_single(given)}, d.given_scale, a.given_scale),
         Operand({"tensor_scale", others.tensor_scale, if_single(others.tensor_scale)},
                 d.tensor_scale, a.tensor_scale),
         Operand({"tensor_scale", others.computed_tensor_scale,
                  if_single(others.computed_tensor_scale)},
                 d.computed_tensor_scale, a.computed_tensor_scale),
         Operand({"weight", others.weight}, d.weight, a.weight),
         Operand({"bias", others.bias}, d.bias, a.bias),
         Operand({"residual", others.residual}, d.residual, a.residual),
         Operand({"the sum", others.residual_sum}, d.residual_sum, a.residual_sum),
         Operand({"the result", others.unquantized}, d.unquantized, a.unquantized));
  return {std::move(codes), std::move(scales)};
}

/// The library would take a tensor without dims for one whose dims it is to infer.
const Tensor& with_dims(const char* name, const MaybeTensor& tensor) {
  TORCH_CHECK_VALUE(!tensor || tensor->dim() > 0, name, " has no dims");
  return or_undefined(tensor);
}

/// The settings that most calls have. Each further argument would cost them a tenth of a
/// microsecond.
std::tuple<Tensor, Tensor> quantize(const Tensor& x, std::string_view format, std::int64_t axis,
                                    std::string_view scale_layout, std::string_view rounding,
                                    bool power_of_two_scale, std::optional<at::ScalarType> dtype,
                                    const MaybeTensor& tensor_scale) {
  kernels::QuantizeDescriptor d{
      .rounding = parse_argument<kernels::ScaleRounding>("rounding", rounding),
      .power_of_two_scale = power_of_two_scale};
  return run_quantize(x, {format, axis, std::nullopt, std::nullopt, scale_layout}, d, false, dtype,
                      {.tensor_scale = or_undefined(tensor_scale)});
}

/// Gives the codes, the scales, and then the other outputs that are asked for. With
/// `computed_dims`, it computes a tensor scale that has so many of x's first dims.
std::vector<Tensor> quantize_with_options(
    const Tensor& x, std::string_view format, std::int64_t axis, std::string_view scale_layout,
    std::string_view rounding, bool power_of_two_scale, std::optional<at::ScalarType> dtype,
    const MaybeTensor& tensor_scale, MaybeInt block_size, at::OptionalIntArrayRef block_extents,
    bool column_major_scales, const MaybeTensor& scale, std::optional<double> amax_upper_bound,
    std::optional<double> max_value, MaybeInt computed_dims, std::string_view producer,
    const MaybeTensor& weight, const MaybeTensor& bias, std::optional<double> eps,
    bool zero_centered_weight, const MaybeTensor& residual, bool return_unquantized,
    bool mse_scale) {
  kernels::QuantizeDescriptor d{
      .rounding = parse_argument<kernels::ScaleRounding>("rounding", rounding),
      .power_of_two_scale = power_of_two_scale,
      .amax_upper_bound = amax_upper_bound,
      .max_value = max_value,
      .producer = parse_argument<Producer>("producer", producer),
      .zero_centered_weight = zero_centered_weight,
      .mse_scale = mse_scale};
  d.epsilon = eps.value_or(d.epsilon);
  OtherTensors others{.given_scale = or_undefined(scale),
                      .tensor_scale = or_undefined(tensor_scale),
                      .weight = with_dims("weight", weight),
                      .bias = with_dims("bias", bias),
                      .residual = with_dims("residual", residual)};
  const at::SymDimVector sizes = result_sizes(x, d.producer);
  const at::TensorOptions like_x = at::device(x.device()).dtype(x.dtype());
  if (computed_dims) {
    others.computed_tensor_scale =
        at::empty_symint(x.sym_sizes().slice(0, *computed_dims), like_x.dtype(at::kFloat));
  }
  if (residual) others.residual_sum = at::empty_symint(sizes, like_x);
  if (return_unquantized) others.unquantized = at::empty_symint(sizes, like_x);

  auto [codes, scales] = run_quantize(x, {format, axis, block_size, block_extents, scale_layout}, d,
                                      column_major_scales, dtype, others);
  std::vector outputs = {codes, scales, others.computed_tensor_scale, others.residual_sum,
                         others.unquantized};
  std::erase_if(outputs, [](const Tensor& output) { return !output.defined(); });
  return outputs;
}

/// PyTorch's stand-in for a gradient takes a microsecond to find that none is wanted. So only a
/// call that wants one goes through the operator that has it.
std::tuple<Tensor, Tensor> quantize_above_autograd(
    c10::DispatchKeySet keys, const Tensor& x, std::string_view format, std::int64_t axis,
    std::string_view scale_layout, std::string_view rounding, bool power_of_two_scale,
    std::optional<at::ScalarType> dtype, const MaybeTensor& tensor_scale) {
  static const auto usual = find_operator<decltype(quantize)>("libkernels::quantize");
  static const auto general =
      find_operator<decltype(quantize_with_options)>("libkernels::quantize_with_options");
  const auto wants_gradient = [](const Tensor& tensor) {
    return tensor.defined() && ((tensor.requires_grad() && c10::GradMode::is_enabled()) ||
                                tensor._fw_grad(/*level=*/0).defined());
  };
  if (!wants_gradient(x) && !wants_gradient(or_undefined(tensor_scale))) {
    const at::AutoDispatchBelowADInplaceOrView below;
    return usual.redispatch(keys & c10::after_autograd_keyset, x, format, axis, scale_layout,
                            rounding, power_of_two_scale, dtype, tensor_scale);
  }
  const std::vector<Tensor> outputs =
      general.call(x, format, axis, scale_layout, rounding, power_of_two_scale, dtype, tensor_scale,
                   {}, {}, false, {}, {}, {}, {}, "none", {}, {}, {}, false, {}, false, false);
  return {outputs[0], outputs[1]};
}

/// In the shape and the type that the library takes.
Tensor stored_scales(const Tensor& stored, const BlockScaling& scaling, at::IntArrayRef sizes) {
  Tensor scales = scaling.has_whole_blocks() ? unsqueezed(stored, sizes) : stored;
  if (scales.scalar_type() != at::kByte) return scales;
  return scales.view(scaling.scale_type() == at::kFloat ? at::kFloat8_e8m0fnu
                                                        : scaling.scale_type());
}

Tensor dequantize(const Tensor& codes, const Tensor& stored, std::string_view format,
                  std::int64_t axis, MaybeInt block_size, at::OptionalIntArrayRef block_extents,
                  std::string_view scale_layout, const MaybeTensor& tensor_scale,
                  at::ScalarType dtype, std::optional<c10::SymInt> length) {
  const BlockScaling scaling(format, axis, block_size, block_extents, scale_layout);
  TORCH_CHECK_VALUE(codes.dim() > 0, "codes has no dims");
  TORCH_CHECK_TYPE(!scaling.is_packed() || codes.scalar_type() == scaling.code_type(),
                   "codes has the type ", python_name(codes.scalar_type()), ", but ", format,
                   " needs ", python_name(scaling.code_type()));

  at::SymDimVector sizes(codes.sym_sizes());
  const c10::SymInt bytes = sizes.back();
  const c10::SymInt most = bytes * 8 / scaling.bits();
  sizes.back() = std::move(length).value_or(most);
  TORCH_CHECK_VALUE(
      sizes.back() >= 0 && sizes.back() <= most && scaling.row_bytes(sizes.back()) == bytes,
      sizes.back(), " elements of ", format, " do not make rows of ", bytes, " bytes");
  Tensor values = at::empty_symint(sizes, at::device(codes.device()).dtype(dtype));
  if (codes.is_meta()) return values;

  const at::SymDimVector scale_sizes = scaling.scale_sizes(sizes);
  const at::IntArrayRef expected = c10::asIntArrayRefUnchecked(scale_sizes);
  const Tensor scales = stored_scales(stored, scaling, expected);
  TORCH_CHECK_VALUE(scales.sizes() == expected, "scales has the shape ", scales.sizes(),
                    ", but the block, axis=", axis, " and scale_layout='", scale_layout, "' need ",
                    expected, ": give the settings that quantize had");
  kernels::DequantizeDescriptor d{
      .format = scaling.format, .block = scaling.block, .scale_layout = scaling.scale_layout};
  kernels::DequantizeArguments a;
  const Tensor& second_level = or_undefined(tensor_scale);
  launch(d, a,
         Operand({"codes", scaling.is_packed() ? codes.contiguous() : codes,
                  scaling.unpacked(values.sizes())},
                 d.x, a.x),
         Operand({"scales", scaling.as_matrices(scales)}, d.scale, a.scale),
         Operand({"the result", values}, d.y, a.y),
         Operand({"tensor_scale", second_level, if_single(second_level)}, d.tensor_scale,
                 a.tensor_scale));
  return values;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(libkernels, library) {
  const std::string usual =
      "(Tensor x, str format, int axis, str scale_layout, str rounding, bool power_of_two_scale, "
      "ScalarType? dtype, Tensor? tensor_scale";
  library.def(("quantize" + usual + ") -> (Tensor, Tensor)").c_str(), {at::Tag::pt2_compliant_tag});
  library.impl("quantize", c10::DispatchKey::CompositeExplicitAutograd, TORCH_FN(quantize));
  library.impl("quantize", c10::DispatchKey::Autograd, TORCH_FN(quantize_above_autograd));
  define_without_gradient(
      library, "quantize_with_options",
      usual +
          ", int? block_size, int[]? block_extents, bool column_major_scales, Tensor? scale, "
          "float? amax_upper_bound, float? max_value, int? computed_dims, str producer='none', "
          "Tensor? weight=None, Tensor? bias=None, float? eps=None, bool "
          "zero_centered_weight=False, "
          "Tensor? residual=None, bool return_unquantized=False, bool mse_scale=False) -> Tensor[]",
      TORCH_FN(quantize_with_options));
  define_without_gradient(
      library, "dequantize",
      "(Tensor codes, Tensor scales, str format, int axis, int? block_size, int[]? block_extents, "
      "str scale_layout, Tensor? tensor_scale, ScalarType dtype, SymInt? length) -> Tensor",
      TORCH_FN(dequantize));
}

}  // namespace libkernels
