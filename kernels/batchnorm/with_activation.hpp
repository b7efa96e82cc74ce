// Picks a kernel's activation: at compile time in the fast paths, and otherwise by a uniform
// branch.
#pragma once

#include "kernels/batchnorm/launch.hpp"
#include "kernels/common/activations.hpp"

namespace kernels::detail::batchnorm {

template <Specialization specialization, class Visit>
KERNELS_DEVICE void with_activation(const ActivationParams& params, const Visit& visit) {
  if constexpr (specialization == Specialization::swish_aligned) {
    visit(Swish{params.factor});
  } else if constexpr (is_fast_path(specialization)) {
    visit(Rectifier{params.lower});
  } else {
    with_any_activation(params, visit);
  }
}

/// Calls `visit(step, with)` for each of a fragment's steps, where `with(use)` calls
/// `use(activation)`. The branch on the activation is taken once for the fragment. It is taken in
/// each step on AMD, where a branch takes no vector instruction.
template <Specialization specialization, class Fragment, class Visit>
KERNELS_DEVICE void for_each_activated(const ActivationParams& params, const Fragment& fragment,
                                       const Visit& visit) {
  if constexpr (!platform::may_have_async_copy) {
    fragment.for_each_step([&](int step) KERNELS_INLINE_LAMBDA {
      visit(step, [&](const auto& use)
                      KERNELS_INLINE_LAMBDA { with_activation<specialization>(params, use); });
    });
  } else {
    with_activation<specialization>(params, [&](const auto& activation) KERNELS_INLINE_LAMBDA {
      fragment.for_each_step([&](int step) KERNELS_INLINE_LAMBDA {
        visit(step, [&](const auto& use) KERNELS_INLINE_LAMBDA { use(activation); });
      });
    });
  }
}

}  // namespace kernels::detail::batchnorm
