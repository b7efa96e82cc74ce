#include "backward.hpp"
#include "batchnorm.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/batch_norm.h>
#include <ATen/ops/elu.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/hardswish.h>
#include <ATen/ops/hardtanh.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/threshold_backward.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/autograd.h>

#include <cmath>

namespace libkernels {
namespace {

Tensor activate(const Tensor& z, const kernels::Activation& activation) {
  using kernels::ActivationMode;
  switch (activation.mode) {
    case ActivationMode::relu: {
      const float lower = activation.lower.value_or(0);
      const float upper = activation.upper.value_or(INFINITY);
      const float slope = activation.slope.value_or(0);
      if (slope == 0) return at::hardtanh(z, lower, upper);
      return at::hardtanh(at::leaky_relu(z - lower, slope) + lower, -INFINITY, upper);
    }
    case ActivationMode::elu: return at::elu(z, activation.alpha.value_or(1));
    case ActivationMode::softplus: return at::softplus(z, activation.beta.value_or(1));
    case ActivationMode::swish: return z * (z * activation.beta.value_or(1)).sigmoid();
    case ActivationMode::sigmoid: return z.sigmoid();
    case ActivationMode::tanh: return z.tanh();
    case ActivationMode::abs: return z.abs();
    case ActivationMode::gelu: return at::gelu(z);
    case ActivationMode::gelu_tanh: return at::gelu(z, "tanh");
    case ActivationMode::hard_swish: return at::hardswish(z);
    case ActivationMode::identity: break;
  }
  return z;
}

/// A tensor to differentiate by. It is a view, so that a gradient stops there even where one input
/// was computed from another, as when a layer is called twice.
Tensor variable(const Tensor& input) {
  return input.requires_grad() ? input.view_as(input) : input.detach().requires_grad_();
}

}  // namespace

Gradients composite_backward(const SavedForBackward& saved, const Tensor& dy) {
  const bool create_graph = at::GradMode::is_enabled();
  const at::AutoGradMode record(true);
  const auto grad = [&](const Tensor& output, const std::vector<Tensor>& inputs,
                        const Tensor& seed) {
    return torch::autograd::grad({output}, inputs, {seed}, /*retain_graph=*/true, create_graph);
  };

  // Where x was not saved, no gradient depends on it.
  const Tensor x = variable(saved.x.defined() ? saved.x : at::zeros(dy.sizes(), dy.options()));
  const Tensor& like = saved.bias.defined() ? saved.bias : saved.mean;
  const Tensor weight =
      variable(saved.weight.defined() ? saved.weight : at::ones(like.sizes(), like.options()));
  const Tensor bias = variable(saved.bias.defined() ? saved.bias : at::zeros_like(weight));
  const Tensor normalized =
      at::batch_norm(x, weight, bias, saved.frozen ? saved.mean : Tensor(),
                     saved.frozen ? saved.dispersion : Tensor(), /*training=*/!saved.frozen,
                     /*momentum=*/0, saved.eps, /*cudnn_enabled=*/false);

  Tensor dz;
  if (saved.y.defined()) {
    dz = at::threshold_backward(dy, saved.y, 0);
  } else {
    const Tensor z = saved.residual.defined() ? normalized + saved.residual : normalized;
    dz = grad(activate(z, activation_of(saved.activation, saved.coefficients)), {z}, dy)[0];
  }
  const std::vector<Tensor> gradients = grad(normalized, {x, weight, bias}, dz);
  return {gradients[0], gradients[1], gradients[2], dz};
}

}  // namespace libkernels
