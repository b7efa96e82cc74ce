// Batchnorm's operators, one for each of the library's operations. None has a gradient:
// autograd.cpp joins them into one that has.
#pragma once

#include "launch.hpp"

#include <array>
#include <string_view>
#include <tuple>

namespace libkernels {

/// An activation travels as its mode's name and these: none for the mode's defaults, or else
/// {lower, upper, slope} for relu, {alpha} for elu, and {beta} for softplus and swish.
using Coefficients = at::ArrayRef<double>;

kernels::Activation activation_of(std::string_view mode, Coefficients coefficients);

/// Takes one of `variance` and `inv_std`.
Tensor batchnorm_inference(const Tensor& x, const MaybeTensor& weight, const MaybeTensor& bias,
                           const MaybeTensor& residual, const Tensor& mean,
                           const MaybeTensor& variance, const MaybeTensor& inv_std, double eps,
                           std::string_view activation, Coefficients coefficients);

/// Gives y, the mean and inv_std.
std::tuple<Tensor, Tensor, Tensor> batchnorm_training(
    const Tensor& x, const MaybeTensor& weight, const MaybeTensor& bias,
    const MaybeTensor& residual, const MaybeTensor& running_mean, const MaybeTensor& running_var,
    const MaybeTensor& num_batches_tracked, double momentum, double eps,
    std::string_view activation, Coefficients coefficients);

/// Gives the gradients of x, the weight, the bias and the residual. The last three are undefined
/// unless `output_mask` asks for them. `dispersion` is inv_std, or the variance if `frozen`.
std::tuple<Tensor, Tensor, Tensor, Tensor> batchnorm_backward(
    const Tensor& x, const Tensor& dy, const MaybeTensor& weight, const MaybeTensor& bias,
    const MaybeTensor& residual, const MaybeTensor& y, const Tensor& mean, const Tensor& dispersion,
    const MaybeTensor& sums, bool frozen, double eps, std::string_view activation,
    Coefficients coefficients, std::array<bool, 3> output_mask);

// The rest are the steps for a batch that is spread over several processes.

Tensor batchnorm_statistics(const Tensor& x);

/// Gives the mean and inv_std.
std::tuple<Tensor, Tensor> batchnorm_merge(const Tensor& parts, const MaybeTensor& running_mean,
                                           const MaybeTensor& running_var, double momentum,
                                           double eps);

/// Gives this process's part of the sums, and its gradients of the weight and the bias.
std::tuple<Tensor, Tensor, Tensor> batchnorm_gradient_sums(
    const Tensor& x, const Tensor& dy, const MaybeTensor& weight, const MaybeTensor& bias,
    const MaybeTensor& residual, const MaybeTensor& y, const Tensor& mean, const Tensor& inv_std,
    std::string_view activation, Coefficients coefficients);

}  // namespace libkernels
