// Picks each data tensor's kind of access.
#pragma once

#include "kernels/batchnorm/launch.hpp"
#include "src/batchnorm/arrangement.hpp"

namespace kernels::detail::batchnorm {

/// What the strides of a call's data tensors allow, before any tiling is chosen.
struct Regularity {
  /// Whether each tensor's packs lie as a dense tensor's do, as long as no samples are joined.
  bool by_packs = true;
  /// Whether that holds for all but the broadcast ones, so that a tile's rows are aligned in
  /// memory as the tiling has them.
  bool aligned = true;
  /// Whether each is `indexed` at least, so that no thread waits for its loads.
  bool asynchronous = true;
  /// Whether no tensor would lose its packs if samples were joined.
  bool may_join = true;

  void add(const TensorRef& tensor, const Arrangement& data);
};

/// Completes a tensor's pitch, byte stride and kind of access for a launch, whose rows can be
/// several samples. A null pointer counts as aligned.
TensorRef in_rows(TensorRef tensor, const LaunchConfig& config, const Params& params,
                  int element_bytes);

}  // namespace kernels::detail::batchnorm
