#include "batchnorm.hpp"

#include "operators.hpp"

#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>

namespace libkernels {
namespace {

Tensor empty_statistic(const Tensor& x, std::int64_t channel_dim = 1) {
  return at::empty_symint(x.sym_size(channel_dim), at::device(x.device()).dtype(at::kFloat));
}

/// For a count and two sums of each channel.
Tensor empty_totals(const Tensor& x) {
  return at::empty_symint({3, x.sym_size(1)}, at::device(x.device()).dtype(at::kDouble));
}

Tensor empty_gradient(const MaybeTensor& parameter) {
  return or_undefined(parameter).defined()
             ? at::empty_symint(parameter->sym_sizes(), parameter->options())
             : Tensor();
}

}  // namespace

kernels::Activation activation_of(std::string_view mode, Coefficients coefficients) {
  using kernels::ActivationMode;
  kernels::Activation activation{parse_argument<ActivationMode>("activation", mode)};
  if (coefficients.empty()) return activation;
  if (activation.mode == ActivationMode::relu) {
    activation.lower = coefficients.at(0);
    activation.upper = coefficients.at(1);
    activation.slope = coefficients.at(2);
  } else {
    (activation.mode == ActivationMode::elu ? activation.alpha : activation.beta) = coefficients[0];
  }
  return activation;
}

Tensor batchnorm_inference(const Tensor& x, const MaybeTensor& weight, const MaybeTensor& bias,
                           const MaybeTensor& residual, const Tensor& mean,
                           const MaybeTensor& variance, const MaybeTensor& inv_std, double eps,
                           std::string_view activation, Coefficients coefficients) {
  Tensor y = at::empty_like(x);
  kernels::BatchnormInferenceDescriptor d{.epsilon = eps,
                                          .activation = activation_of(activation, coefficients)};
  kernels::BatchnormInferenceArguments a;
  launch(d, a, Operand({"x", x}, d.x, a.x), Operand({"y", y}, d.y, a.y),
         Operand({"weight", or_undefined(weight)}, d.scale, a.scale),
         Operand({"bias", or_undefined(bias)}, d.bias, a.bias),
         Operand({"residual", or_undefined(residual)}, d.residual, a.residual),
         Operand({"mean", mean}, d.mean, a.mean),
         Operand({"variance", or_undefined(variance)}, d.variance, a.variance),
         Operand({"inv_std", or_undefined(inv_std)}, d.inv_std, a.inv_std));
  return y;
}

std::tuple<Tensor, Tensor, Tensor> batchnorm_training(
    const Tensor& x, const MaybeTensor& weight, const MaybeTensor& bias,
    const MaybeTensor& residual, const MaybeTensor& running_mean, const MaybeTensor& running_var,
    const MaybeTensor& num_batches_tracked, double momentum, double eps,
    std::string_view activation, Coefficients coefficients) {
  Tensor y = at::empty_like(x);
  Tensor mean = empty_statistic(x);
  Tensor inv_std = empty_statistic(x);
  kernels::BatchnormTrainingDescriptor d{.epsilon = eps,
                                         .activation = activation_of(activation, coefficients)};
  kernels::BatchnormTrainingArguments a{.momentum = momentum};
  const std::int64_t one = 1;
  launch(
      d, a, Operand({"x", x}, d.x, a.x), Operand({"y", y}, d.y, a.y),
      Operand({"weight", or_undefined(weight)}, d.scale, a.scale),
      Operand({"bias", or_undefined(bias)}, d.bias, a.bias),
      Operand({"residual", or_undefined(residual)}, d.residual, a.residual),
      Operand({"mean", mean}, d.saved_mean, a.saved_mean),
      Operand({"inv_std", inv_std}, d.saved_inv_std, a.saved_inv_std),
      Operand({"running_mean", or_undefined(running_mean)}, d.running_mean, a.running_mean),
      Operand({"running_var", or_undefined(running_var)}, d.running_variance, a.running_variance),
      Operand({"num_batches_tracked", or_undefined(num_batches_tracked), Reinterpretation{one}},
              d.num_batches_tracked, a.num_batches_tracked));
  return {std::move(y), std::move(mean), std::move(inv_std)};
}

std::tuple<Tensor, Tensor, Tensor, Tensor> batchnorm_backward(
    const Tensor& x, const Tensor& dy, const MaybeTensor& weight, const MaybeTensor& bias,
    const MaybeTensor& residual, const MaybeTensor& y, const Tensor& mean, const Tensor& dispersion,
    const MaybeTensor& sums, bool frozen, double eps, std::string_view activation,
    Coefficients coefficients, std::array<bool, 3> output_mask) {
  Tensor dx = at::empty_like(x);
  Tensor dweight = output_mask[0] ? empty_gradient(weight) : Tensor();
  Tensor dbias = output_mask[1] ? empty_gradient(bias) : Tensor();
  Tensor dresidual = output_mask[2] ? at::empty_like(x) : Tensor();
  kernels::BatchnormBackwardDescriptor d{.epsilon = eps,
                                         .activation = activation_of(activation, coefficients)};
  kernels::BatchnormBackwardArguments a;
  launch(d, a, Operand({"x", x}, d.x, a.x), Operand({"dy", dy}, d.dy, a.dy),
         Operand({"dx", dx}, d.dx, a.dx),
         Operand({"weight", or_undefined(weight)}, d.scale, a.scale),
         Operand({"bias", or_undefined(bias)}, d.bias, a.bias),
         Operand({"residual", or_undefined(residual)}, d.residual, a.residual),
         Operand({"y", or_undefined(y)}, d.y, a.y),
         Operand({"mean", frozen ? Tensor() : mean}, d.saved_mean, a.saved_mean),
         Operand({"inv_std", frozen ? Tensor() : dispersion}, d.saved_inv_std, a.saved_inv_std),
         Operand({"running_mean", frozen ? mean : Tensor()}, d.frozen_mean, a.frozen_mean),
         Operand({"running_var", frozen ? dispersion : Tensor()}, d.frozen_variance,
                 a.frozen_variance),
         Operand({"sums", or_undefined(sums)}, d.sums, a.sums),
         Operand({"dweight", dweight}, d.dscale, a.dscale),
         Operand({"dbias", dbias}, d.dbias, a.dbias),
         Operand({"dresidual", dresidual}, d.dresidual, a.dresidual));
  return {std::move(dx), std::move(dweight), std::move(dbias), std::move(dresidual)};
}

Tensor batchnorm_statistics(const Tensor& x) {
  Tensor statistics = empty_totals(x);
  kernels::BatchnormStatisticsDescriptor d;
  kernels::BatchnormStatisticsArguments a;
  launch(d, a, Operand({"x", x}, d.x, a.x),
         Operand({"statistics", statistics}, d.statistics, a.statistics));
  return statistics;
}

std::tuple<Tensor, Tensor> batchnorm_merge(const Tensor& parts, const MaybeTensor& running_mean,
                                           const MaybeTensor& running_var, double momentum,
                                           double eps) {
  Tensor mean = empty_statistic(parts, /*channel_dim=*/2);
  Tensor inv_std = at::empty_like(mean);
  kernels::BatchnormMergeDescriptor d{.epsilon = eps};
  kernels::BatchnormMergeArguments a{.momentum = momentum};
  launch(
      d, a, Operand({"parts", parts}, d.parts, a.parts),
      Operand({"mean", mean}, d.saved_mean, a.saved_mean),
      Operand({"inv_std", inv_std}, d.saved_inv_std, a.saved_inv_std),
      Operand({"running_mean", or_undefined(running_mean)}, d.running_mean, a.running_mean),
      Operand({"running_var", or_undefined(running_var)}, d.running_variance, a.running_variance));
  return {std::move(mean), std::move(inv_std)};
}

std::tuple<Tensor, Tensor, Tensor> batchnorm_gradient_sums(
    const Tensor& x, const Tensor& dy, const MaybeTensor& weight, const MaybeTensor& bias,
    const MaybeTensor& residual, const MaybeTensor& y, const Tensor& mean, const Tensor& inv_std,
    std::string_view activation, Coefficients coefficients) {
  Tensor sums = empty_totals(x);
  Tensor dweight = empty_gradient(weight);
  Tensor dbias = empty_gradient(bias);
  kernels::BatchnormGradientSumsDescriptor d{.activation = activation_of(activation, coefficients)};
  kernels::BatchnormGradientSumsArguments a;
  launch(d, a, Operand({"x", x}, d.x, a.x), Operand({"dy", dy}, d.dy, a.dy),
         Operand({"weight", or_undefined(weight)}, d.scale, a.scale),
         Operand({"bias", or_undefined(bias)}, d.bias, a.bias),
         Operand({"residual", or_undefined(residual)}, d.residual, a.residual),
         Operand({"y", or_undefined(y)}, d.y, a.y),
         Operand({"mean", mean}, d.saved_mean, a.saved_mean),
         Operand({"inv_std", inv_std}, d.saved_inv_std, a.saved_inv_std),
         Operand({"sums", sums}, d.sums, a.sums), Operand({"dweight", dweight}, d.dscale, a.dscale),
         Operand({"dbias", dbias}, d.dbias, a.dbias));
  return {std::move(sums), std::move(dweight), std::move(dbias)};
}

TORCH_LIBRARY_FRAGMENT(libkernels, library) {
  const std::string affine = "Tensor? weight, Tensor? bias, Tensor? residual";
  const std::string running = "Tensor(a!)? running_mean, Tensor(b!)? running_var";
  const std::string activation = "str activation, float[] coefficients";
  define_without_gradient(library, "batchnorm_inference",
                          c10::str("(Tensor x, ", affine,
                                   ", Tensor mean, Tensor? variance, Tensor? inv_std, float eps, ",
                                   activation, ") -> Tensor"),
                          TORCH_FN(batchnorm_inference));
  define_without_gradient(library, "batchnorm_training",
                          c10::str("(Tensor x, ", affine, ", ", running,
                                   ", Tensor(c!)? num_batches_tracked, float momentum, float eps, ",
                                   activation, ") -> (Tensor, Tensor, Tensor)"),
                          TORCH_FN(batchnorm_training));
  define_without_gradient(
      library, "batchnorm_backward",
      c10::str(
          "(Tensor x, Tensor dy, ", affine,
          ", Tensor? y, Tensor mean, Tensor dispersion, Tensor? sums, bool frozen, float eps, ",
          activation, ", bool[3] output_mask) -> (Tensor, Tensor, Tensor, Tensor)"),
      TORCH_FN(batchnorm_backward));
  define_without_gradient(library, "batchnorm_statistics", "(Tensor x) -> Tensor",
                          TORCH_FN(batchnorm_statistics));
  define_without_gradient(
      library, "batchnorm_merge",
      c10::str("(Tensor parts, ", running, ", float momentum, float eps) -> (Tensor, Tensor)"),
      TORCH_FN(batchnorm_merge));
  define_without_gradient(
      library, "batchnorm_gradient_sums",
      c10::str("(Tensor x, Tensor dy, ", affine, ", Tensor? y, Tensor mean, Tensor inv_std, ",
               activation, ") -> (Tensor, Tensor, Tensor)"),
      TORCH_FN(batchnorm_gradient_sums));
}

}  // namespace libkernels
