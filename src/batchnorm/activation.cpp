#include "src/batchnorm/activation.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

namespace kernels::detail::batchnorm {
namespace {

constexpr float no_clip = std::numeric_limits<float>::infinity();

/// The nearest value of a type, with ties to even.
float as_stored(float value, DataType type) {
  if (type == DataType::f32 || !std::isfinite(value) || value == 0) return value;
  const bool half = type == DataType::f16;
  const int last_place = std::max(std::ilogb(value), half ? -14 : -126) - (half ? 10 : 7);
  const float rounded = std::ldexp(std::nearbyint(std::ldexp(value, -last_place)), last_place);
  return half && std::fabs(rounded) > 65504 ? std::copysign(no_clip, value) : rounded;
}

/// The greatest f32 that is stored as at most `limit`, by bisection.
float greatest_stored_within(float limit, DataType type) {
  if (type == DataType::f32 || limit == no_clip) return limit;
  // The floats in rising order, with 0 as the 0th.
  const auto nth = [](std::int32_t n) {
    return n < 0 ? -std::bit_cast<float>(-n) : std::bit_cast<float>(n);
  };
  auto beyond = std::bit_cast<std::int32_t>(no_clip);
  std::int32_t within = -beyond;
  while (within + 1 < beyond) {
    const std::int32_t middle = std::midpoint(within, beyond);
    (as_stored(nth(middle), type) <= limit ? within : beyond) = middle;
  }
  return nth(within);
}

}  // namespace

ActivationParams activation_params_of(const Activation& activation) {
  if (activation.mode == ActivationMode::identity) return {};
  ActivationParams params{.mode = activation.mode,
                          .lower = activation.lower.value_or(0),
                          .upper = activation.upper.value_or(no_clip),
                          .slope = activation.slope.value_or(0),
                          .factor = activation.alpha.value_or(activation.beta.value_or(1))};
  params.rectifier =
      params.mode == ActivationMode::relu && params.slope == 0 && params.upper == no_clip;
  return params;
}

ActivationParams over_output(ActivationParams params, DataType type) {
  if (params.upper != no_clip)
    params.upper = std::nextafter(as_stored(params.upper, type), -no_clip);
  params.lower = std::min(as_stored(params.lower, type), params.upper);
  return params;
}

ActivationParams over_unrounded_input(ActivationParams params, DataType type) {
  // The identity passes its gradient on even at a z of -inf, and nothing is at or below NaN.
  if (params.mode == ActivationMode::identity)
    params.lower = std::numeric_limits<float>::quiet_NaN();
  if (params.mode != ActivationMode::relu) return params;
  const ActivationParams stored = over_output(params, type);
  params.upper = greatest_stored_within(stored.upper, type);
  if (params.slope == 0) params.lower = greatest_stored_within(stored.lower, type);
  return params;
}

}  // namespace kernels::detail::batchnorm
