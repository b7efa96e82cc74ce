// The partial results of one channel, and how they merge. The forward pass's is a WelfordState.
#pragma once

#include "kernels/batchnorm/launch.hpp"
#include "kernels/common/sums.hpp"
#include "kernels/common/welford.hpp"

namespace kernels::detail::batchnorm {

/// The backward pass's partial. g is dy times the activation's derivative.
struct alignas(8) GradientSums {
  float g;
  /// The sum of g * (x - mean).
  float g_deviation;
};

static_assert(sizeof(WelfordState<float>) == partial_bytes(Pass::fold_statistics));
static_assert(sizeof(GradientSums) == partial_bytes(Pass::fold_gradients));

/// A thread flushes its f32 sums after this many steps, which bounds each chain of roundings.
inline constexpr int flush_steps = 32;

/// Whether a thread flushes after the fragment that begins at this step.
constexpr bool flushes_after(int first_step) {
  return (first_step + loads_per_thread) % flush_steps == 0;
}

template <int Count>
KERNELS_DEVICE GradientSums merged(const GradientSums (&parts)[Count]) {
  return {tree_sum<Count>([&](int i) { return parts[i].g; }),
          tree_sum<Count>([&](int i) { return parts[i].g_deviation; })};
}

template <class Partial>
KERNELS_DEVICE Partial merged_pair(const Partial& a, const Partial& b) {
  const Partial both[] = {a, b};
  return merged(both);
}

}  // namespace kernels::detail::batchnorm
