// The reduction's operators.
#include "launch.hpp"
#include "operators.hpp"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <numeric>
#include <tuple>
#include <vector>

namespace libkernels {
namespace {

using kernels::ReduceMode;

/// Integers widen as in NumPy.
at::ScalarType result_type(const Tensor& x, ReduceMode mode) {
  if (x.is_floating_point() || mode == ReduceMode::min || mode == ReduceMode::max)
    return x.scalar_type();
  return mode == ReduceMode::avg || mode == ReduceMode::norm2 ? at::kDouble : at::kLong;
}

/// Rank 0 counts as rank 1.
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

/// Gives y, and the indices if they are asked for. Both are contiguous.
std::tuple<Tensor, Tensor> run_reduction(const Tensor& x, std::string_view mode,
                                         at::OptionalIntArrayRef dims, bool keepdim,
                                         std::optional<at::ScalarType> dtype, bool with_indices) {
  kernels::ReductionDescriptor descriptor{.mode = parse_argument<ReduceMode>("mode", mode),
                                          .axes = axes_of(dims, x.dim())};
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
  Tensor indices = with_indices ? at::empty_symint(sizes, options.dtype(at::kLong)) : Tensor();
  if (x.is_meta()) return {y, indices};

  if (x.dim() == 0) kept_sizes.push_back(1);
  const Reinterpretation kept{C10_AS_INTARRAYREF_SLOW(kept_sizes)};
  kernels::ReductionArguments arguments;
  launch(descriptor, arguments,
         Operand({"x", x, x.dim() == 0 ? std::optional(kept) : std::nullopt}, descriptor.x,
                 arguments.x),
         Operand({"y", y, kept}, descriptor.y, arguments.y),
         Operand({"indices", indices, kept}, descriptor.indices, arguments.indices));
  return {std::move(y), std::move(indices)};
}

Tensor reduce(const Tensor& x, std::string_view mode, at::OptionalIntArrayRef dims, bool keepdim,
              std::optional<at::ScalarType> dtype) {
  return std::get<0>(run_reduction(x, mode, dims, keepdim, dtype, /*with_indices=*/false));
}

std::tuple<Tensor, Tensor> reduce_with_indices(const Tensor& x, std::string_view mode,
                                               at::OptionalIntArrayRef dims, bool keepdim,
                                               std::optional<at::ScalarType> dtype) {
  return run_reduction(x, mode, dims, keepdim, dtype, /*with_indices=*/true);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(libkernels, library) {
  const std::string arguments =
      "(Tensor x, str mode, int[]? dims, bool keepdim, ScalarType? dtype)";
  define_without_gradient(library, "reduce", arguments + " -> Tensor", TORCH_FN(reduce));
  define_without_gradient(library, "reduce_with_indices", arguments + " -> (Tensor, Tensor)",
                          TORCH_FN(reduce_with_indices));
}

}  // namespace libkernels
