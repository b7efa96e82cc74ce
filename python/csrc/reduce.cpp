// The reduction's operators.
#include "reduce.hpp"

#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <algorithm>
#include <numeric>
#include <tuple>
#include <vector>

namespace libkernels {

using kernels::ReduceMode;

ReduceMode reduce_mode(std::string_view name) {
  if (name == "sum") return ReduceMode::add;
  if (name == "mean") return ReduceMode::avg;
  return name == "prod" ? ReduceMode::mul : parse_argument<ReduceMode>("mode", name);
}

std::vector<int> axes_of(at::OptionalIntArrayRef dims, std::int64_t rank) {
  const std::int64_t count = std::max<std::int64_t>(rank, 1);
  if (!dims || (rank == 0 && dims->empty())) {
    std::vector<int> all(count);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  TORCH_CHECK_VALUE(!dims->empty(), "dims is empty: give None to reduce all");
  std::vector<int> axes;
  for (const std::int64_t dim : *dims) {
    TORCH_CHECK_VALUE(-count <= dim && dim < count, "dims has ", dim, ", but x has ", rank,
                      " dims");
    axes.push_back(static_cast<int>(dim < 0 ? dim + count : dim));
  }
  return axes;
}

namespace {

/// Integers widen to a type that holds the result.
at::ScalarType result_type(const Tensor& x, ReduceMode mode) {
  if (x.is_floating_point() || mode == ReduceMode::min || mode == ReduceMode::max)
    return x.scalar_type();
  const bool has_fraction = mode == ReduceMode::avg || mode == ReduceMode::norm2 ||
                            mode == ReduceMode::logsumexp || mode == ReduceMode::variance;
  return has_fraction ? at::kDouble : at::kLong;
}

/// Both outputs are contiguous.
template <SecondOutput second>
TensorPair run_reduction(const Tensor& x, std::string_view mode, at::OptionalIntArrayRef dims,
                         bool keepdim, std::optional<at::ScalarType> dtype, double correction) {
  kernels::ReductionDescriptor descriptor{
      .mode = reduce_mode(mode), .axes = axes_of(dims, x.dim()), .correction = correction};
  at::SymDimVector kept_sizes;
  at::SymDimVector sizes;
  for (int dim = 0; dim < x.dim(); ++dim) {
    const bool reduced = std::ranges::count(descriptor.axes, dim) != 0;
    kept_sizes.push_back(reduced ? 1 : x.sym_size(dim));
    if (keepdim || !reduced) sizes.push_back(kept_sizes.back());
  }
  const at::ScalarType type = dtype.value_or(result_type(x, descriptor.mode));
  const at::TensorOptions options = at::device(x.device());
  Tensor y = at::empty_symint(sizes, options.dtype(type));
  Tensor indices;
  Tensor mean;
  if (second == SecondOutput::indices) indices = at::empty_symint(sizes, options.dtype(at::kLong));
  if (second == SecondOutput::mean) mean = at::empty_symint(sizes, options.dtype(type));
  const Tensor& second_output = second == SecondOutput::indices ? indices : mean;
  if (x.is_meta()) return {y, second_output};

  if (x.dim() == 0) kept_sizes.push_back(1);
  const Reinterpretation kept{C10_AS_INTARRAYREF_SLOW(kept_sizes)};
  kernels::ReductionArguments arguments;
  launch(descriptor, arguments,
         Operand({"x", x, x.dim() == 0 ? std::optional(kept) : std::nullopt}, descriptor.x,
                 arguments.x),
         Operand({"y", y, kept}, descriptor.y, arguments.y),
         Operand({"indices", indices, kept}, descriptor.indices, arguments.indices),
         Operand({"mean", mean, kept}, descriptor.mean, arguments.mean));
  return {std::move(y), second_output};
}

Tensor reduce(const Tensor& x, std::string_view mode, at::OptionalIntArrayRef dims, bool keepdim,
              std::optional<at::ScalarType> dtype, double correction) {
  return std::get<0>(run_reduction<SecondOutput::none>(x, mode, dims, keepdim, dtype, correction));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(libkernels, library) {
  const auto define = [&](const std::string& name, const char* outputs, auto kernel) {
    const char* arguments =
        "(Tensor x, str mode, int[]? dims, bool keepdim, ScalarType? dtype, float correction) -> ";
    library.def((name + arguments + outputs).c_str(), {at::Tag::pt2_compliant_tag});
    library.impl(name.c_str(), c10::DispatchKey::CompositeExplicitAutograd, kernel);
  };
  define("reduce", "Tensor", TORCH_FN(reduce));
  define("reduce_with_indices", "(Tensor, Tensor)", TORCH_FN(run_reduction<SecondOutput::indices>));
  define("reduce_with_mean", "(Tensor, Tensor)", TORCH_FN(run_reduction<SecondOutput::mean>));
}

}  // namespace libkernels
