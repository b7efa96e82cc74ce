// What the forward pass of `batch_norm_act` leaves for the backward pass.
#pragma once

#include "launch.hpp"

#include <array>
#include <string_view>
#include <vector>

namespace libkernels {

/// A tensor that the backward pass does not need is undefined.
struct SavedForBackward {
  Tensor x;
  Tensor weight;
  Tensor bias;
  Tensor residual;
  /// The output of a plain ReLU, in place of x or the residual.
  Tensor y;
  Tensor mean;
  /// inv_std, or the variance if the statistics are frozen.
  Tensor dispersion;
  /// Each process's statistics, if several share the batch.
  Tensor parts;
  bool frozen;
  double eps;
  std::string_view activation;
  std::vector<double> coefficients;
};

/// Those of x, the weight, the bias and the residual.
using Gradients = std::array<Tensor, 4>;

/// The gradients from PyTorch's own operators, which can be differentiated again, and batched by
/// vmap. It computes the forward pass once more.
Gradients composite_backward(const SavedForBackward& saved, const Tensor& dy);

}  // namespace libkernels
