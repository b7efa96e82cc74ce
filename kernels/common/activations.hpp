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

/// c[0] + c[1] x + c[2] x^2 + ..., by Horner's rule.
template <class... Higher>
KERNELS_DEVICE float polynomial(float x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return constant;
  } else {
    return std::fma(polynomial(x, higher...), x, constant);
  }
}

// The standard library's expm1, log1p and erf serve any argument to the last bit, and take longer
// than the memory does. These three are for the arguments that the activations have.

/// e^z - 1 for z <= 0. Near 0, where the difference would cancel, it takes Taylor's series.
KERNELS_DEVICE float expm1_of_negative(float z) {
  const float series = z * polynomial(z, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120);
  const float difference = platform::quick_exp(z) - 1;
  return z > -0.125F ? series : difference;
}

/// ln(1 + x) for x from 0 to 1. The polynomial is a minimax fit, within 0.3 epsilons of it.
KERNELS_DEVICE float log1p_of_fraction(float x) {
  return x * polynomial(x, 1.0F, -0.49999648F, 0.333213226F, -0.248571633F, 0.191536534F,
                        -0.137537988F, 0.079204491F, -0.0300657631F, 0.00536481659F);
}

/// The chance that a standard normal is below z. The polynomial is a minimax fit of ln erfc(|z| /
/// sqrt 2), which adds at most 0.3 epsilons of 1, and goes on falling where the tail is below that.
KERNELS_DEVICE float normal_cdf(float z) {
  const float x = std::fabs(z);
  const float tail =
      0.5F * platform::quick_exp(x * polynomial(x, -0.797887223F, -0.318276518F, -0.0364719467F,
                                                0.00503937529F, -0.00021897204F, -7.28059062e-05F,
                                                1.46798155e-05F, -8.70948894e-07F));
  return z > 0 ? 1 - tail : tail;
}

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

  KERNELS_DEVICE float value(float z) const {
    const float below = alpha * expm1_of_negative(z);
    return z > 0 ? z : below;
  }
  KERNELS_DEVICE float gradient(float dy, float z) const {
    const float below = alpha == 0 ? 0.0F : dy * (alpha * platform::quick_exp(z));
    return z > 0 ? dy : below;
  }
};

struct Softplus {
  float beta;

  KERNELS_DEVICE float value(float z) const {
    const float bend = log1p_of_fraction(platform::quick_exp(-std::fabs(beta * z))) * (1 / beta);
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
  static KERNELS_DEVICE float value(float z) {
    // Near 0, where the difference would cancel, it takes Taylor's series.
    const float series =
        z * polynomial(z * z, 1.0F, -1.0F / 3, 2.0F / 15, -17.0F / 315, 62.0F / 2835);
    const float difference = std::fma(-2.0F, logistic(-2 * z), 1.0F);
    return std::fabs(z) < 0.25F ? series : difference;
  }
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
  static KERNELS_DEVICE float value(float z) { return z * normal_cdf(z); }
  static KERNELS_DEVICE float gradient(float dy, float z) {
    return dy * std::fma(z * 0.39894228F, platform::quick_exp(-0.5F * z * z), normal_cdf(z));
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
    case ActivationMode::identity: return;  // It is a rectifier.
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
