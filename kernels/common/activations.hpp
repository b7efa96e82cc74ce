// The activations. The choice among them is a uniform branch.
//
// `gradient(dy, z)` is dy times the derivative at z. On a flat part it selects 0 and does not
// multiply by 0, because dy may be infinite there, as it is for sqrt(y) at y = 0.
#pragma once

#include "kernels/common/activation_params.hpp"
#include "kernels/common/numbers.hpp"

#include <cmath>

namespace kernels::detail {

KERNELS_DEVICE float logistic(float z) {
  return platform::quick_reciprocal(1 + platform::quick_exp(-z));
}

struct Identity {
  static KERNELS_DEVICE float value(float z) { return z; }
  static KERNELS_DEVICE float gradient(float dy, float /*z*/) { return dy; }
};

/// A ReLU with no slope and no upper clip, in a fifth of the general one's instructions.
struct Rectifier {
  float lower;

  KERNELS_DEVICE float value(float z) const {
    if constexpr (platform::has_max_or_nan) return platform::max_or_nan(z, lower);
    return z <= lower ? lower : z;
  }
  KERNELS_DEVICE float gradient(float dy, float z) const { return z <= lower ? 0.0F : dy; }
};

struct Relu {
  float lower;
  float upper;
  float slope;

  KERNELS_DEVICE float value(float z) const {
    // A slope of 0 times -inf would be NaN.
    const float below = slope == 0 ? lower : lower + slope * (z - lower);
    const float above = z > upper ? upper : z;
    return z <= lower ? below : above;
  }

  KERNELS_DEVICE float gradient(float dy, float z) const {
    const float below = slope == 0 ? 0.0F : slope * dy;
    const float above = z > upper ? 0.0F : dy;
    return z <= lower ? below : above;
  }
};

struct Elu {
  float alpha;

  KERNELS_DEVICE float value(float z) const { return z > 0 ? z : alpha * std::expm1(z); }
  KERNELS_DEVICE float gradient(float dy, float z) const {
    const float below = alpha == 0 ? 0.0F : dy * (alpha * platform::quick_exp(z));
    return z > 0 ? dy : below;
  }
};

struct Softplus {
  float beta;

  KERNELS_DEVICE float value(float z) const {
    const float bend = std::log1p(platform::quick_exp(-std::fabs(beta * z))) * (1 / beta);
    return (beta * z > 0 ? z : 0) + bend;
  }
  KERNELS_DEVICE float gradient(float dy, float z) const { return dy * logistic(beta * z); }
};

struct Swish {
  float beta;

  KERNELS_DEVICE float value(float z) const { return z * logistic(beta * z); }
  KERNELS_DEVICE float gradient(float dy, float z) const {
    const float s = logistic(beta * z);
    return dy * std::fma(beta * z * s, 1 - s, s);
  }
};

struct Sigmoid {
  static KERNELS_DEVICE float value(float z) { return logistic(z); }
  static KERNELS_DEVICE float gradient(float dy, float z) {
    const float s = logistic(-std::fabs(z));
    return dy * (s * (1 - s));
  }
};

struct Tanh {
  static KERNELS_DEVICE float value(float z) { return std::tanh(z); }
  static KERNELS_DEVICE float gradient(float dy, float z) {
    return dy * Sigmoid::gradient(4, 2 * z);
  }
};

struct Abs {
  static KERNELS_DEVICE float value(float z) { return std::fabs(z); }
  static KERNELS_DEVICE float gradient(float dy, float z) {
    const float below = z < 0 ? -dy : 0.0F;
    return z > 0 ? dy : below;
  }
};

struct Gelu {
  static KERNELS_DEVICE float below(float z) {
    return std::fma(0.5F, std::erf(z * 0.70710678F), 0.5F);
  }
  static KERNELS_DEVICE float value(float z) { return z * below(z); }
  static KERNELS_DEVICE float gradient(float dy, float z) {
    return dy * std::fma(z * 0.39894228F, platform::quick_exp(-0.5F * z * z), below(z));
  }
};

/// (1 + tanh(u)) / 2 is logistic(2 u), and here 2 u = linear * z + cubic * z^3.
struct GeluTanh {
  static constexpr float linear = 1.59576912F;
  static constexpr float cubic = 0.0713548163F;

  static KERNELS_DEVICE float argument(float z) { return z * std::fma(cubic * z, z, linear); }
  static KERNELS_DEVICE float value(float z) { return z * logistic(argument(z)); }
  static KERNELS_DEVICE float gradient(float dy, float z) {
    const float tail = logistic(-std::fabs(argument(z)));
    // In this order, a tail of 0 gives 0 however large z is.
    const float bell = tail * (1 - tail) * z;
    return dy * (std::fma(bell, linear, z > 0 ? 1 - tail : tail) + bell * z * z * (3 * cubic));
  }
};

struct HardSwish {
  static KERNELS_DEVICE float value(float z) {
    return z <= -3 ? 0 : z * std::fmin(std::fma(z, 1.0F / 6, 0.5F), 1.0F);
  }
  static KERNELS_DEVICE float gradient(float dy, float z) {
    const float above = z >= 3 ? dy : dy * std::fma(z, 1.0F / 3, 0.5F);
    return z <= -3 ? 0 : above;
  }
};

template <class Visit>
KERNELS_DEVICE void with_any_activation(const ActivationParams& params, const Visit& visit) {
  if (params.rectifier) return visit(Rectifier{params.lower});
  switch (params.mode) {
    case ActivationMode::identity: return visit(Identity{});
    case ActivationMode::relu: return visit(Relu{params.lower, params.upper, params.slope});
    case ActivationMode::elu: return visit(Elu{params.factor});
    case ActivationMode::softplus: return visit(Softplus{params.factor});
    case ActivationMode::swish: return visit(Swish{params.factor});
    case ActivationMode::sigmoid: return visit(Sigmoid{});
    case ActivationMode::tanh: return visit(Tanh{});
    case ActivationMode::abs: return visit(Abs{});
    case ActivationMode::gelu: return visit(Gelu{});
    case ActivationMode::gelu_tanh: return visit(GeluTanh{});
    case ActivationMode::hard_swish: return visit(HardSwish{});
  }
}

}  // namespace kernels::detail
