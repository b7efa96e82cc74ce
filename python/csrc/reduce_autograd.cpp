// The reduction's gradients. They are written in PyTorch's operators, so they can be compiled and
// differentiated again.
#include "operators.hpp"
#include "reduce.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/result_type.h>
#include <ATen/ops/where.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <numeric>

namespace libkernels {
namespace {

using kernels::ReduceMode;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

template <SecondOutput second>
using OutputsOf = std::conditional_t<second == SecondOutput::none, Tensor, TensorPair>;

template <SecondOutput second>
const auto& reduce_operator() {
  static const auto found = find_operator<Reduce<OutputsOf<second>>>(
      second == SecondOutput::none      ? "libkernels::reduce"
      : second == SecondOutput::indices ? "libkernels::reduce_with_indices"
                                        : "libkernels::reduce_with_mean");
  return found;
}

/// x's sizes and the reduced axes. Rank 0 counts as rank 1.
class ReducedShape {
 public:
  ReducedShape(std::vector<c10::SymInt> sizes, std::vector<std::int64_t> axes)
      : sizes_(std::move(sizes)), axes_(std::move(axes)) {
    if (sizes_.empty()) sizes_.emplace_back(1);
    std::ranges::sort(axes_);
  }

  const std::vector<c10::SymInt>& sizes() const { return sizes_; }
  const std::vector<std::int64_t>& axes() const { return axes_; }

  c10::SymInt reduce_size() const {
    c10::SymInt size = 1;
    for (const std::int64_t axis : axes_) size *= sizes_[axis];
    return size;
  }

  /// An output, with extent 1 on the reduced axes. An undefined one stays so.
  Tensor unsqueezed(const Tensor& output) const {
    if (!output.defined()) return output;
    std::vector<c10::SymInt> kept = sizes_;
    for (const std::int64_t axis : axes_) kept[axis] = 1;
    return output.reshape_symint(kept);
  }

  /// Each element's row-major position within the reduced axes.
  Tensor positions(at::Device device) const {
    std::vector<c10::SymInt> reduced(sizes_.size(), 1);
    for (const std::int64_t axis : axes_) reduced[axis] = sizes_[axis];
    return at::arange(reduce_size(), at::device(device).dtype(at::kLong)).view_symint(reduced);
  }

 private:
  std::vector<c10::SymInt> sizes_;
  std::vector<std::int64_t> axes_;
};

/// For each element, the product of the others. It divides by nothing, so zeros need no care.
Tensor product_of_others(const Tensor& x, const ReducedShape& shape) {
  std::vector<std::int64_t> last(shape.axes().size());
  std::iota(last.begin(), last.end(), x.dim() - std::ssize(last));
  // A running product can leave the range of x's type where the whole does not.
  const Tensor moved = x.to(at::kDouble).movedim(shape.axes(), last);
  const auto product_before = [](const Tensor& rows) {
    return at::constant_pad_nd(rows, {1, 0}, 1).slice(-1, 0, -1).cumprod(-1);
  };
  const Tensor rows = moved.flatten(last.front());
  const Tensor others = product_before(rows) * product_before(rows.flip(-1)).flip(-1);
  return others.reshape_as(moved).movedim(last, shape.axes());
}

/// Equal winners share the gradient, as in torch.amax.
Tensor shared_among(const Tensor& winners, const Tensor& dy, const ReducedShape& shape) {
  return dy / winners.sum(shape.axes(), /*keepdim=*/true) * winners;
}

/// What the backward pass has. All tensors have x's rank, and those that it does not need are
/// undefined.
struct SavedReduction {
  ReduceMode mode;
  ReducedShape shape;
  double correction;
  Tensor x;
  Tensor y;
  Tensor indices;

  Tensor reduced(std::string_view name, at::ScalarType dtype) const {
    return reduce_operator<SecondOutput::none>().call(x, name, shape.axes(), /*keepdim=*/true,
                                                      dtype, /*correction=*/1);
  }
};

Tensor input_gradient(const SavedReduction& saved, const Tensor& dy) {
  const auto& [mode, shape, correction, x, y, indices] = saved;
  if (indices.defined()) {
    const Tensor dx = at::where(shape.positions(dy.device()) == indices, dy, 0);
    return mode == ReduceMode::amax ? dx * x.sgn() : dx;
  }
  switch (mode) {
    case ReduceMode::avg: return dy / shape.reduce_size();
    case ReduceMode::mul: return dy * product_of_others(x, shape);
    case ReduceMode::mul_no_zeros:
      return (dy * product_of_others(x.masked_fill(x == 0, 1), shape)).masked_fill(x == 0, 0);
    case ReduceMode::min:
    case ReduceMode::max: return shared_among(x == y, dy, shape);
    case ReduceMode::amax: return shared_among(x.abs() == y, dy, shape) * x.sgn();
    case ReduceMode::norm1: return dy * x.sgn();
    case ReduceMode::norm2: return dy * (x / y.masked_fill(y == 0, 1));
    case ReduceMode::sum_squares: return dy * 2 * x;
    case ReduceMode::logsumexp: return dy * (x - y).exp();
    case ReduceMode::variance: {
      const Tensor count = dy.new_full({}, shape.reduce_size(), at::kDouble);
      return dy * (2 / (count - correction).clamp_min(0)) *
             (x - saved.reduced("avg", at::result_type(x, dy)));
    }
    case ReduceMode::unset:
    case ReduceMode::add: break;
  }
  return dy;
}

struct ReduceCall {
  std::string_view mode;
  at::OptionalIntArrayRef dims;
  bool keepdim;
  std::optional<at::ScalarType> dtype;
  double correction;

  template <SecondOutput second>
  OutputsOf<second> below_autograd(const Tensor& x) const {
    const at::AutoDispatchBelowADInplaceOrView guard;
    return reduce_operator<second>().call(x, mode, dims, keepdim, dtype, correction);
  }
};

}  // namespace

struct Reduction : torch::autograd::Function<Reduction> {
  static variable_list forward(AutogradContext* context, const Tensor& x, const ReduceCall& call,
                               SecondOutput second) {
    Tensor y;
    Tensor indices;
    Tensor mean;
    switch (second) {
      case SecondOutput::none: y = call.below_autograd<SecondOutput::none>(x); break;
      case SecondOutput::indices:
        std::tie(y, indices) = call.below_autograd<SecondOutput::indices>(x);
        break;
      case SecondOutput::mean: std::tie(y, mean) = call.below_autograd<SecondOutput::mean>(x);
    }

    // As in PyTorch, a tensor that is not saved may change in place before the backward pass.
    using enum ReduceMode;
    const ReduceMode mode = reduce_mode(call.mode);
    const bool is_extreme = mode == min || mode == max;
    const bool needs_x = mode != add && mode != avg && !(is_extreme && indices.defined());
    const bool needs_y =
        !indices.defined() && (is_extreme || mode == amax || mode == norm2 || mode == logsumexp);
    context->set_materialize_grads(false);
    context->save_for_backward({needs_x ? x : Tensor(), needs_y ? y : Tensor(), indices});
    const std::vector<int> axes = axes_of(call.dims, x.dim());
    auto& data = context->saved_data;
    data["mode"] = call.mode;
    data["sizes"] = x.sym_sizes();
    data["axes"] = std::vector<std::int64_t>(axes.begin(), axes.end());
    data["correction"] = call.correction;
    if (second == SecondOutput::none) return {y};
    return {y, indices.defined() ? indices : mean};
  }

  static variable_list backward(AutogradContext* context, const variable_list& output_gradients) {
    auto& data = context->saved_data;
    const std::string_view mode = data["mode"].toStringView();
    const std::vector<c10::SymInt> sizes = data["sizes"].toSymIntVector();
    const ReducedShape shape(sizes, data["axes"].toIntVector());
    const variable_list tensors = context->get_saved_variables();
    const Tensor x = tensors[0].defined() ? tensors[0].reshape_symint(shape.sizes()) : Tensor();
    SavedReduction saved{reduce_mode(mode),
                         shape,
                         data["correction"].toDouble(),
                         x,
                         shape.unsqueezed(tensors[1]),
                         shape.unsqueezed(tensors[2])};
    // A y that was rounded to a narrower type equals none of x's elements.
    if (saved.y.defined() && at::result_type(x, saved.y) != saved.y.scalar_type())
      saved.y = saved.reduced(mode, x.scalar_type());

    Tensor dx;
    if (output_gradients[0].defined())
      dx = input_gradient(saved, shape.unsqueezed(output_gradients[0]));
    if (saved.mode == ReduceMode::variance && output_gradients.size() > 1 &&
        output_gradients[1].defined()) {
      const Tensor through_mean = shape.unsqueezed(output_gradients[1]) / shape.reduce_size();
      dx = dx.defined() ? dx + through_mean : through_mean;
    }
    // One for each argument of `forward`.
    return {dx.defined() ? dx.expand_symint(shape.sizes()).reshape_symint(sizes) : dx, {}, {}};
  }
};

namespace {

template <SecondOutput second>
OutputsOf<second> reduce_with_gradient(const Tensor& x, std::string_view mode,
                                       at::OptionalIntArrayRef dims, bool keepdim,
                                       std::optional<at::ScalarType> dtype, double correction) {
  const ReduceCall call{mode, dims, keepdim, dtype, correction};
  // The node refuses a forward-mode tangent, which would otherwise be dropped.
  if (!(at::GradMode::is_enabled() && x.requires_grad()) && !x._fw_grad(/*level=*/0).defined())
    return call.below_autograd<second>(x);
  const variable_list outputs = Reduction::apply(x, call, second);
  if constexpr (second == SecondOutput::none) {
    return outputs[0];
  } else {
    return {outputs[0], outputs[1]};
  }
}

}  // namespace

TORCH_LIBRARY_IMPL(libkernels, Autograd, library) {
  library.impl("reduce", TORCH_FN(reduce_with_gradient<SecondOutput::none>));
  library.impl("reduce_with_indices", TORCH_FN(reduce_with_gradient<SecondOutput::indices>));
  library.impl("reduce_with_mean", TORCH_FN(reduce_with_gradient<SecondOutput::mean>));
}

}  // namespace libkernels
