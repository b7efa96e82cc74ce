// `batch_norm_act`: batchnorm, a residual add and an activation as one node of the autograd graph.
#include "backward.hpp"
#include "batchnorm.hpp"
#include "batchnorm_settings.hpp"
#include "operators.hpp"

#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/csrc/autograd/custom_function.h>

#include <cmath>

namespace libkernels {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

template <class Function>
using Handle = c10::TypedOperatorHandle<Function>;

struct Operators {
  Handle<decltype(batchnorm_inference)> inference =
      find_operator<decltype(batchnorm_inference)>("libkernels::batchnorm_inference");
  Handle<decltype(batchnorm_training)> training =
      find_operator<decltype(batchnorm_training)>("libkernels::batchnorm_training");
  Handle<decltype(batchnorm_backward)> backward =
      find_operator<decltype(batchnorm_backward)>("libkernels::batchnorm_backward");
  Handle<decltype(batchnorm_statistics)> statistics =
      find_operator<decltype(batchnorm_statistics)>("libkernels::batchnorm_statistics");
  Handle<decltype(batchnorm_merge)> merge =
      find_operator<decltype(batchnorm_merge)>("libkernels::batchnorm_merge");
  Handle<decltype(batchnorm_gradient_sums)> gradient_sums =
      find_operator<decltype(batchnorm_gradient_sums)>("libkernels::batchnorm_gradient_sums");

  /// These two are defined in _collectives.py, and take a process group's name.
  using AllGather = Tensor(const Tensor&, double, std::string_view);
  using AllReduce = Tensor(const Tensor&, const Tensor&, const Tensor&, std::string_view);
  Handle<AllGather> all_gather = find_operator<AllGather>("libkernels::all_gather_statistics");
  Handle<AllReduce> all_reduce = find_operator<AllReduce>("libkernels::all_reduce_sums");
};

const Operators& operators() {
  static const Operators found;
  return found;
}

struct Normalized {
  Tensor y;
  Tensor mean;
  Tensor dispersion;
  Tensor parts{};
};

Normalized normalize(const Tensor& x, const MaybeTensor& weight, const MaybeTensor& bias,
                     const MaybeTensor& residual, const Settings& settings) {
  const auto& [running_mean, running_var, num_batches_tracked, training, momentum, eps, activation,
               coefficients, group] = settings;
  const Operators& ops = operators();
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  if (!training) {
    return {ops.inference.call(x, weight, bias, residual, *running_mean, running_var, std::nullopt,
                               eps, activation, coefficients),
            *running_mean, *running_var};
  }
  if (group.empty()) {
    return std::make_from_tuple<Normalized>(
        ops.training.call(x, weight, bias, residual, running_mean, running_var, num_batches_tracked,
                          momentum, eps, activation, coefficients));
  }
  const Tensor parts = ops.all_gather.call(ops.statistics.call(x), eps, group);
  const auto [mean, inv_std] = ops.merge.call(parts, running_mean, running_var, momentum, eps);
  return {ops.inference.call(x, weight, bias, residual, mean, std::nullopt, inv_std, eps,
                             activation, coefficients),
          mean, inv_std, parts};
}

/// `wanted` says which of the four gradients are needed.
Gradients fused_backward(const SavedForBackward& saved, const Tensor& dy,
                         std::array<bool, 4> wanted, std::string_view group) {
  const auto& [saved_x, weight, bias, residual, y, mean, dispersion, parts, frozen, eps, activation,
               coefficients] = saved;
  const Operators& ops = operators();
  // With gradients on, the operators' autograd kernels are what refuses a second derivative.
  std::optional<at::AutoDispatchBelowADInplaceOrView> below_autograd;
  if (!at::GradMode::is_enabled()) below_autograd.emplace();

  // Where x was not saved, no gradient depends on it, and any tensor of its shape stands in.
  const Tensor& x = saved_x.defined() ? saved_x : y.defined() ? y : dy;
  const bool dresidual_is_dy = activation == "identity";
  const std::array mask{wanted[1] && group.empty(), wanted[2] && group.empty(),
                        wanted[3] && !dresidual_is_dy};
  Tensor sums;
  Gradients own;
  if (!group.empty()) {
    std::tie(sums, own[1], own[2]) = ops.gradient_sums.call(x, dy, weight, bias, residual, y, mean,
                                                            dispersion, activation, coefficients);
    // Only dx depends on the other processes, and SyncBatchNorm does not wait for them without it.
    if (wanted[0]) sums = ops.all_reduce.call(sums, dispersion, parts, group);
  }
  const auto [dx, dweight, dbias, dresidual] =
      ops.backward.call(x, dy, weight, bias, residual, y, mean, dispersion, sums, frozen, eps,
                        activation, coefficients, mask);
  return {dx, mask[0] ? dweight : own[1], mask[1] ? dbias : own[2],
          dresidual_is_dy ? dy : dresidual};
}

bool requires_grad(const MaybeTensor& tensor) { return or_undefined(tensor).requires_grad(); }

bool is_batched_by_vmap(const Tensor& tensor) {
  return tensor.key_set().has_any(
      c10::DispatchKeySet{c10::DispatchKey::Batched, c10::DispatchKey::FuncTorchBatched});
}

}  // namespace

struct BatchNormAct : torch::autograd::Function<BatchNormAct> {
  static Tensor forward(AutogradContext* context, const Tensor& x, const MaybeTensor& weight,
                        const MaybeTensor& bias, const MaybeTensor& residual,
                        const Settings& settings, bool records_graph) {
    auto [y, mean, dispersion, parts] = normalize(x, weight, bias, residual, settings);

    // PyTorch's ReLU saves y, and so do most layers after it. So y stands in for the residual, and
    // for x under frozen statistics.
    const bool is_identity = settings.activation == "identity";
    const bool is_relu = settings.activation == "relu" && settings.coefficients.empty();
    const bool needs_x = settings.training || requires_grad(weight) || requires_grad(bias) ||
                         !(is_identity || is_relu);
    const bool needs_y = is_relu && (residual || !settings.training);
    // Any other activation is recomputed from the running statistics, which a training step may
    // change before the backward pass.
    if (!settings.training && !is_identity && !is_relu && records_graph) {
      mean = mean.clone();
      dispersion = dispersion.clone();
    }
    context->set_materialize_grads(false);
    context->save_for_backward({needs_x ? x : Tensor(), or_undefined(weight), or_undefined(bias),
                                is_identity || is_relu ? Tensor() : or_undefined(residual),
                                needs_y ? y : Tensor(), mean, dispersion, parts});
    auto& data = context->saved_data;
    data["frozen"] = !settings.training;
    data["eps"] = settings.eps;
    data["activation"] = settings.activation;
    data["coefficients"] = settings.coefficients;
    data["group"] = settings.training ? settings.group : "";
    data["wanted"] = std::array{x.requires_grad(), requires_grad(weight), requires_grad(bias),
                                requires_grad(residual)};
    return y;
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    // One for each argument of `forward`.
    variable_list input_gradients(6);
    const Tensor& dy = output_gradients[0];
    if (!dy.defined()) return input_gradients;

    const variable_list tensors = context->get_saved_variables();
    auto& data = context->saved_data;
    const SavedForBackward saved{.x = tensors[0],
                                 .weight = tensors[1],
                                 .bias = tensors[2],
                                 .residual = tensors[3],
                                 .y = tensors[4],
                                 .mean = tensors[5],
                                 .dispersion = tensors[6],
                                 .parts = tensors[7],
                                 .frozen = data["frozen"].toBool(),
                                 .eps = data["eps"].toDouble(),
                                 .activation = data["activation"].toStringView(),
                                 .coefficients = data["coefficients"].toDoubleVector()};
    const std::string_view group = data["group"].toStringView();
    const auto wanted = data["wanted"].to<std::array<bool, 4>>();

    const bool needs_pytorch =
        group.empty() && (at::GradMode::is_enabled() || is_batched_by_vmap(dy));
    Gradients gradients =
        needs_pytorch ? composite_backward(saved, dy) : fused_backward(saved, dy, wanted, group);

    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (wanted[i]) input_gradients[i] = std::move(gradients[i]);
    }
    return input_gradients;
  }
};

namespace {

/// Gives nothing, and has changed nothing, where PyTorch's own operators have to run. That is
/// decided here, as reading the tensors' attributes from Python costs more than the launch.
/// `must_match_pytorch` is for a call that stands in for PyTorch's layer in a fused model.
MaybeTensor batch_norm_act(const Tensor& x, const MaybeTensor& running_mean,
                           const MaybeTensor& running_var, const MaybeTensor& weight,
                           const MaybeTensor& bias, bool training, double momentum, double eps,
                           const MaybeTensor& num_batches_tracked, std::string_view group,
                           const MaybeTensor& residual, std::string_view activation,
                           Coefficients coefficients, bool must_match_pytorch) {
  Settings settings{running_mean, running_var, num_batches_tracked, training, momentum,
                    eps,          activation,  coefficients,        group};
  if (!kernels_take(x, weight, bias, settings)) return std::nullopt;
  if (must_match_pytorch && !kernels_match_pytorch(x, settings)) return std::nullopt;
  TORCH_CHECK_VALUE(std::isfinite(eps), "eps is ", eps, ", but must be finite");
  // This comes first, as a checkpoint's recomputation may stop inside `apply`.
  if (num_batches_tracked && !kernel_can_count(x, settings)) {
    num_batches_tracked->add_(1);
    settings.num_batches_tracked.reset();
  }
  const bool records_graph =
      at::GradMode::is_enabled() && (x.requires_grad() || requires_grad(weight) ||
                                     requires_grad(bias) || requires_grad(residual));
  return BatchNormAct::apply(x, weight, bias, residual, settings, records_graph);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(libkernels, library) {
  // The first eight arguments are those of torch.nn.functional.batch_norm.
  library.def(
      "batch_norm_act(Tensor x, Tensor(a!)? running_mean, Tensor(b!)? running_var, Tensor? weight, "
      "Tensor? bias, bool training, float momentum, float eps, Tensor(c!)? num_batches_tracked, "
      "str group, Tensor? residual, "
      "str activation, float[] coefficients, bool must_match_pytorch) -> Tensor?",
      {at::Tag::pt2_compliant_tag});
  library.impl("batch_norm_act", c10::DispatchKey::CompositeImplicitAutograd,
               TORCH_FN(batch_norm_act));
}

}  // namespace libkernels
