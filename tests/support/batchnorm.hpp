// The layers of a network, which the tests of batchnorm's paths vary.
#pragma once

#include "src/batchnorm/tuning.hpp"
#include "tests/support/tuning.hpp"

namespace kernels::tests {

using BatchnormTuning = ScopedTuning<detail::batchnorm::Tuning>;

/// A tuning under which small problems are split, and their blocks wait if they may.
inline const char* const always_split =
    "unsplit_cached_percent=0,short_tile_steps=1,max_unsplit_steps=1,max_unsplit_steps_when_busy=1,"
    "second_pass_percent=0,min_register_cached_packs=64,fast_several_blocks=2,"
    "max_input_per_cached=1024,small_percent=0,min_register_steps=1000000";

/// A tuning under which any single pass has stages in registers, if there is such a kernel.
inline const char* const prefer_register_stages =
    "small_percent=0,min_register_steps=0,min_register_unit_steps=0,fill_percent=0";

inline constexpr Activation relu{.mode = ActivationMode::relu};
inline constexpr Activation swish{.mode = ActivationMode::swish};
inline const TensorDescriptor one_channel(f32, {1});

inline BatchnormInferenceDescriptor inference_of(const TensorDescriptor& x,
                                                 const Activation& activation = relu) {
  const TensorDescriptor given(f32);
  return {.x = x,
          .scale = given,
          .bias = given,
          .mean = given,
          .variance = given,
          .activation = activation};
}

inline BatchnormTrainingDescriptor training_of(const TensorDescriptor& x,
                                               const Activation& activation = relu) {
  return {.x = x,
          .scale = wanted,
          .bias = wanted,
          .saved_mean = wanted,
          .saved_inv_std = wanted,
          .activation = activation};
}

inline BatchnormBackwardDescriptor backward_of(const TensorDescriptor& x,
                                               const Activation& activation = relu) {
  return {.x = x,
          .scale = wanted,
          .bias = wanted,
          .saved_mean = wanted,
          .saved_inv_std = wanted,
          .dscale = wanted,
          .dbias = wanted,
          .activation = activation};
}

}  // namespace kernels::tests
