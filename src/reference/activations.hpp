// The activations by their textbook formulas.
#pragma once

#include <kernels/batchnorm.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace kernels::reference {

struct Activated {
  double value;
  double derivative;
  /// Whether the derivative is 0 by definition, rather than too small to hold.
  bool flat = false;

  double gradient(double dy) const { return flat ? 0 : dy * derivative; }
};

inline Activated relu(const Activation& activation, double z) {
  const double lower = activation.lower.value_or(0);
  const double slope = activation.slope.value_or(0);
  if (z <= lower) return {slope == 0 ? lower : lower + slope * (z - lower), slope};
  if (activation.upper && z > *activation.upper) return {*activation.upper, 0};
  return {z, 1};
}

/// z times a gate of z.
inline Activated gated(double z, const Activated& gate) {
  return {z * gate.value, gate.value + z * gate.derivative};
}

inline Activated sigmoid(double z, double beta = 1) {
  const double value = 1 / (1 + std::exp(-beta * z));
  return {value, beta * value / (1 + std::exp(beta * z))};
}

inline Activated gelu_tanh(double z) {
  constexpr double cubic = 0.044715;
  const double root = std::sqrt(2 / std::numbers::pi);
  const double t = std::tanh(root * (z + cubic * z * z * z));
  return gated(z, {(1 + t) / 2, (1 - t * t) / 2 * root * (1 + 3 * cubic * z * z)});
}

inline Activated activate(const Activation& activation, double z) {
  const double alpha = activation.alpha.value_or(1);
  const double beta = activation.beta.value_or(1);
  switch (activation.mode) {
    case ActivationMode::identity: break;
    case ActivationMode::relu: return relu(activation, z);
    case ActivationMode::elu:
      return z > 0 ? Activated{z, 1}
                   : Activated{alpha * std::expm1(z), alpha * std::exp(z), alpha == 0};
    case ActivationMode::softplus:
      // From 40 on, the 1 is below the last place of a double.
      return {beta * z > 40 ? z : std::log1p(std::exp(beta * z)) / beta, sigmoid(z, beta).value};
    case ActivationMode::swish: return gated(z, sigmoid(z, beta));
    case ActivationMode::sigmoid: return sigmoid(z);
    case ActivationMode::tanh: return {std::tanh(z), 1 / std::pow(std::cosh(z), 2)};
    case ActivationMode::abs: return {std::fabs(z), std::copysign(1, z), !(std::fabs(z) > 0)};
    case ActivationMode::gelu:
      return gated(z, {std::erfc(-z / std::numbers::sqrt2) / 2,
                       std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi)});
    case ActivationMode::gelu_tanh: return gelu_tanh(z);
    case ActivationMode::hard_swish:
      if (z <= -3) return {0, 0, true};
      return {z * std::min(z + 3, 6.0) / 6, z >= 3 ? 1 : (2 * z + 3) / 6};
  }
  return {z, 1};
}

}  // namespace kernels::reference
