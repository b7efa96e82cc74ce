// Every enumerator with its number and name, and every field with its type, place and default.
#include <kernels/kernels.hpp>

#include "expect.hpp"

#include <cstdint>
#include <limits>
#include <sstream>

namespace {

using namespace kernels;
using std::optional;
using std::string;

template <class Enum>
void enumerators(std::initializer_list<Enum> values, const string& names) {
  std::istringstream words(names);
  int number = 0;
  for (const Enum value : values) {
    string name;
    EXPECT(words >> name);
    EXPECT(static_cast<int>(value) == number++);
    EXPECT(to_string(value) == name && parse<Enum>(name).value() == value);
  }
}

/// A struct starts with these fields, in this order, so lists of values still mean the same.
template <class... Types, class Struct>
void fields(Types Struct::*... members) {
  const Struct defaults{};
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
  const Struct copy{defaults.*members...};
  auto end = reinterpret_cast<std::uintptr_t>(&copy);
  const auto follows = [&](const auto& field, std::size_t size, std::size_t alignment) {
    const auto start = reinterpret_cast<std::uintptr_t>(&field);
    EXPECT(start >= end && start - end < alignment);
    end = start + size;
  };
  (follows(copy.*members, sizeof(Types), alignof(Types)), ...);
}

using In = const void*;
using Out = void*;
using Tensor = TensorDescriptor;
using Maybe = optional<TensorDescriptor>;

void use_enums() {
  using S = StatusCode;
  enumerators(
      {S::success, S::attribute_not_set, S::invalid_value, S::not_supported, S::device_error},
      "success attribute_not_set invalid_value not_supported device_error");
  using T = DataType;
  enumerators({T::unset, T::f16, T::bf16, T::f32, T::f64, T::i8, T::i32, T::i64, T::e4m3, T::e5m2,
               T::e4m3_fnuz, T::e5m2_fnuz, T::e2m3, T::e3m2, T::e2m1, T::e8m0, T::u8, T::boolean},
              "unset f16 bf16 f32 f64 i8 i32 i64 e4m3 e5m2 e4m3_fnuz e5m2_fnuz e2m3 e3m2 e2m1 e8m0 "
              "u8 bool");
  enumerators({Layout::packed, Layout::channels_last}, "packed channels_last");
  enumerators({SeqMemory::padded, SeqMemory::packed}, "padded packed");
  using R = ReduceMode;
  enumerators(
      {R::unset, R::add, R::mul, R::min, R::max, R::amax, R::avg, R::norm1, R::norm2,
       R::mul_no_zeros, R::sum_squares, R::logsumexp, R::variance},
      "unset add mul min max amax avg norm1 norm2 mul_no_zeros sum_squares logsumexp variance");
  enumerators({NanPolicy::propagate, NanPolicy::ignore}, "propagate ignore");
  enumerators({BatchnormMode::spatial, BatchnormMode::per_activation}, "spatial per_activation");
  using A = ActivationMode;
  enumerators({A::identity, A::relu, A::elu, A::softplus, A::swish, A::sigmoid, A::tanh, A::abs,
               A::gelu, A::gelu_tanh, A::hard_swish},
              "identity relu elu softplus swish sigmoid tanh abs gelu gelu_tanh hard_swish");
  using F = BlockFormat;
  enumerators({F::unset, F::mxfp8_e4m3, F::mxfp8_e5m2, F::mxfp6_e2m3, F::mxfp6_e3m2, F::mxfp4,
               F::mxint8, F::nvfp4, F::fp8_1x128, F::fp8_128x128, F::fp8_per_row, F::fp8_per_tensor,
               F::int8_per_row, F::int8_per_tensor},
              "unset mxfp8_e4m3 mxfp8_e5m2 mxfp6_e2m3 mxfp6_e3m2 mxfp4 mxint8 nvfp4 fp8_1x128 "
              "fp8_128x128 fp8_per_row fp8_per_tensor int8_per_row int8_per_tensor");
  using P = Producer;
  enumerators({P::none, P::rms_norm, P::layer_norm, P::silu_mul},
              "none rms_norm layer_norm silu_mul");
  EXPECT(parse<F>("mxfp8").value() == F::mxfp8 && F::mxfp8 == F::mxfp8_e4m3);
  using E = ScaleRounding;
  enumerators({E::rceil, E::floor, E::ceil, E::even}, "rceil floor ceil even");
  using L = ScaleLayout;
  enumerators({L::linear, L::tile128x4, L::tile32x8, L::tile32x8_pad256},
              "linear tile128x4 tile32x8 tile32x8_pad256");
}

template <class Descriptor, class Arguments, class Planned>
constexpr bool go_together =
    is_descriptor<Descriptor> && std::is_same_v<typename Descriptor::Arguments, Arguments> &&
    std::is_same_v<Plan<Descriptor>, Planned> &&
    std::is_same_v<typename Planned::Arguments, Arguments>;

void use_common_structs() {
  static_assert(max_rank >= 8 && std::is_same_v<Dims, std::vector<std::int64_t>>);
  static_assert(std::is_same_v<Stream, void*> && std::is_same_v<OptionalTensor, Maybe>);
  fields<void*, std::size_t>(&Workspace::data, &Workspace::bytes);
  using P = PlanOptions;
  fields<std::size_t, optional<bool>, optional<int>, bool>(
      &P::max_workspace_bytes, &P::blocks_may_wait, &P::wait_limit, &P::logged);
  EXPECT(P{}.max_workspace_bytes == std::numeric_limits<std::size_t>::max() && P{}.logged);

  using Real = optional<double>;
  fields<Real, Real, Real>(&Scalars::alpha, &Scalars::beta, &Scalars::momentum);
  fields<std::string_view, Tensor>(&Operation::Tensor::field, &Operation::Tensor::descriptor);
  fields<std::vector<Operation>, Dims, string>(&Document::operations, &Document::virtual_uids,
                                               &Document::name);
  static_assert(go_together<Document, std::unordered_map<std::int64_t, void*>, DocumentPlan>);
}

static_assert(!std::is_convertible_v<Document, Operation>);

void use_reduction() {
  using A = ReductionArguments;
  using D = ReductionDescriptor;
  static_assert(go_together<D, A, ReductionPlan>);
  fields<In, Out, Out, double, double, Out>(&A::x, &A::y, &A::indices, &A::alpha, &A::beta,
                                            &A::mean);
  fields<ReduceMode, Tensor, Tensor, std::vector<int>, Maybe, bool, NanPolicy, DataType, string,
         double, Maybe>(&D::mode, &D::x, &D::y, &D::axes, &D::indices, &D::indices_only, &D::nan,
                        &D::compute_type, &D::name, &D::correction, &D::mean);
  EXPECT(A{}.alpha == 1 && A{}.beta == 0 && !D{}.indices_only && D{}.nan == NanPolicy::propagate);
  EXPECT(D{}.correction == 1);
}

void use_sequence_reduction() {
  using A = SeqReductionArguments;
  using D = SeqReductionDescriptor;
  static_assert(go_together<D, A, SeqReductionPlan>);
  fields<In, const std::int32_t*, Out, Out, double, double, Out>(
      &A::x, &A::table, &A::y, &A::indices, &A::alpha, &A::beta, &A::mean);
  fields<ReduceMode, SeqTensorDescriptor, Tensor, Maybe, bool, NanPolicy, DataType, Tensor, string,
         double, Maybe>(&D::mode, &D::x, &D::y, &D::indices, &D::indices_only, &D::nan,
                        &D::compute_type, &D::table, &D::name, &D::correction, &D::mean);
  EXPECT(A{}.alpha == 1 && A{}.beta == 0 && !D{}.indices_only && D{}.nan == NanPolicy::propagate);
  EXPECT(D{}.correction == 1);
}

template <class Descriptor>
bool is_plain_batchnorm(const Descriptor& d) {
  return d.mode == BatchnormMode::spatial && d.epsilon == 1e-5 &&
         d.activation.mode == ActivationMode::identity;
}

void use_inference() {
  using C = Activation;
  using Real = optional<float>;
  fields<ActivationMode, Real, Real, Real, Real, Real>(&C::mode, &C::lower, &C::upper, &C::slope,
                                                       &C::alpha, &C::beta);

  using A = BatchnormInferenceArguments;
  using D = BatchnormInferenceDescriptor;
  static_assert(go_together<D, A, BatchnormInferencePlan>);
  fields<In, Out, In, In, In, In, In, In>(&A::x, &A::y, &A::scale, &A::bias, &A::mean, &A::variance,
                                          &A::inv_std, &A::residual);
  fields<BatchnormMode, Tensor, Tensor, Maybe, Maybe, Tensor, Maybe, Maybe, Maybe, double,
         Activation, string>(&D::mode, &D::x, &D::y, &D::scale, &D::bias, &D::mean, &D::variance,
                             &D::inv_std, &D::residual, &D::epsilon, &D::activation, &D::name);
  EXPECT(is_plain_batchnorm(D{}));
}

void use_training() {
  using A = BatchnormTrainingArguments;
  using D = BatchnormTrainingDescriptor;
  static_assert(go_together<D, A, BatchnormTrainingPlan>);
  fields<In, Out, In, In, Out, Out, Out, Out, Out, Out, In, double, Out>(
      &A::x, &A::y, &A::scale, &A::bias, &A::saved_mean, &A::saved_inv_std, &A::running_mean,
      &A::running_variance, &A::next_running_mean, &A::next_running_variance, &A::residual,
      &A::momentum, &A::num_batches_tracked);
  fields<BatchnormMode, Tensor, Tensor, Maybe, Maybe, Maybe, Maybe, Maybe, Maybe, Maybe, Maybe,
         Maybe, double, Activation, string, Maybe>(
      &D::mode, &D::x, &D::y, &D::scale, &D::bias, &D::saved_mean, &D::saved_inv_std,
      &D::running_mean, &D::running_variance, &D::next_running_mean, &D::next_running_variance,
      &D::residual, &D::epsilon, &D::activation, &D::name, &D::num_batches_tracked);
  EXPECT(is_plain_batchnorm(D{}) && A{}.momentum == 0.1);
}

void use_backward() {
  using A = BatchnormBackwardArguments;
  using D = BatchnormBackwardDescriptor;
  static_assert(go_together<D, A, BatchnormBackwardPlan>);
  fields<In, In, Out, In, In, In, In, Out, Out, In, Out, In, In, In, In, In>(
      &A::x, &A::dy, &A::dx, &A::scale, &A::bias, &A::saved_mean, &A::saved_inv_std, &A::dscale,
      &A::dbias, &A::residual, &A::dresidual, &A::y, &A::frozen_mean, &A::frozen_variance,
      &A::frozen_inv_std, &A::sums);
  fields<BatchnormMode, Tensor, Tensor, Tensor, Maybe, Maybe, Maybe, Maybe, Maybe, Maybe, Maybe,
         Maybe, Maybe, Maybe, Maybe, Maybe, Maybe, double, Activation, string>(
      &D::mode, &D::x, &D::dy, &D::dx, &D::scale, &D::bias, &D::saved_mean, &D::saved_inv_std,
      &D::dscale, &D::dbias, &D::residual, &D::dresidual, &D::y, &D::frozen_mean,
      &D::frozen_variance, &D::frozen_inv_std, &D::sums, &D::epsilon, &D::activation, &D::name);
  EXPECT(is_plain_batchnorm(D{}));
}

void use_statistics() {
  using A = BatchnormStatisticsArguments;
  using D = BatchnormStatisticsDescriptor;
  static_assert(go_together<D, A, BatchnormStatisticsPlan>);
  fields<In, Out>(&A::x, &A::statistics);
  fields<BatchnormMode, Tensor, Tensor, string>(&D::mode, &D::x, &D::statistics, &D::name);
}

void use_merge() {
  using A = BatchnormMergeArguments;
  using D = BatchnormMergeDescriptor;
  static_assert(go_together<D, A, BatchnormMergePlan>);
  fields<In, Out, Out, Out, Out, Out, Out, double>(
      &A::parts, &A::saved_mean, &A::saved_inv_std, &A::running_mean, &A::running_variance,
      &A::next_running_mean, &A::next_running_variance, &A::momentum);
  fields<Tensor, Tensor, Tensor, Maybe, Maybe, Maybe, Maybe, double, string>(
      &D::parts, &D::saved_mean, &D::saved_inv_std, &D::running_mean, &D::running_variance,
      &D::next_running_mean, &D::next_running_variance, &D::epsilon, &D::name);
  EXPECT(D{}.epsilon == 1e-5 && A{}.momentum == 0.1);
}

void use_gradient_sums() {
  using A = BatchnormGradientSumsArguments;
  using D = BatchnormGradientSumsDescriptor;
  static_assert(go_together<D, A, BatchnormGradientSumsPlan>);
  fields<In, In, In, In, In, In, Out, Out, Out, In, In>(&A::x, &A::dy, &A::scale, &A::bias,
                                                        &A::saved_mean, &A::saved_inv_std, &A::sums,
                                                        &A::dscale, &A::dbias, &A::residual, &A::y);
  fields<BatchnormMode, Tensor, Tensor, Maybe, Maybe, Tensor, Tensor, Tensor, Maybe, Maybe, Maybe,
         Maybe, Activation, string>(&D::mode, &D::x, &D::dy, &D::scale, &D::bias, &D::saved_mean,
                                    &D::saved_inv_std, &D::sums, &D::dscale, &D::dbias,
                                    &D::residual, &D::y, &D::activation, &D::name);
}

void use_quantize() {
  fields<optional<std::int64_t>, optional<int>, Dims>(&BlockShape::size, &BlockShape::axis,
                                                      &BlockShape::extents);

  using A = QuantizeArguments;
  using D = QuantizeDescriptor;
  static_assert(go_together<D, A, QuantizePlan>);
  fields<In, Out, Out, In, Out, Out, Out, In, In, In, In, Out, Out>(
      &A::x, &A::y, &A::scale, &A::tensor_scale, &A::computed_tensor_scale, &A::column_y,
      &A::column_scale, &A::given_scale, &A::weight, &A::bias, &A::residual, &A::residual_sum,
      &A::unquantized);
  fields<BlockFormat, Tensor, Tensor, Tensor, BlockShape, bool, ScaleRounding, bool, ScaleLayout,
         Maybe, Maybe, Maybe, Maybe, DataType, string, Maybe, optional<double>, optional<double>,
         Producer, Maybe, Maybe, bool, double, Maybe, Maybe, Maybe, bool>(
      &D::format, &D::x, &D::y, &D::scale, &D::block, &D::transpose, &D::rounding,
      &D::power_of_two_scale, &D::scale_layout, &D::tensor_scale, &D::computed_tensor_scale,
      &D::column_y, &D::column_scale, &D::compute_type, &D::name, &D::given_scale,
      &D::amax_upper_bound, &D::max_value, &D::producer, &D::weight, &D::bias,
      &D::zero_centered_weight, &D::epsilon, &D::residual, &D::residual_sum, &D::unquantized,
      &D::mse_scale);
  EXPECT(D{}.producer == Producer::none && !D{}.zero_centered_weight && D{}.epsilon == 1e-5);
  EXPECT(D{}.rounding == ScaleRounding::rceil && D{}.scale_layout == ScaleLayout::linear);
  EXPECT(!D{}.transpose && !D{}.power_of_two_scale && !D{}.mse_scale);
}

void use_dequantize() {
  using A = DequantizeArguments;
  using D = DequantizeDescriptor;
  static_assert(go_together<D, A, DequantizePlan>);
  fields<In, In, Out, In>(&A::x, &A::scale, &A::y, &A::tensor_scale);
  fields<BlockFormat, Tensor, Tensor, Tensor, BlockShape, ScaleLayout, Maybe, DataType, string>(
      &D::format, &D::x, &D::scale, &D::y, &D::block, &D::scale_layout, &D::tensor_scale,
      &D::compute_type, &D::name);
  EXPECT(D{}.scale_layout == ScaleLayout::linear);
}

}  // namespace

void use_every_type() {
  for (const auto use : {use_enums, use_common_structs, use_reduction, use_sequence_reduction,
                         use_inference, use_training, use_backward, use_statistics, use_merge,
                         use_gradient_sums, use_quantize, use_dequantize}) {
    use();
  }
}
