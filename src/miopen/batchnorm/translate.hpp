// From MIOpen's batchnorm calls to the library's descriptors.
#pragma once

#include <kernels/batchnorm.hpp>

#include "src/miopen/shape.hpp"

#include <cstdint>

namespace kernels::miopen {

/// The arguments of a call that say what it computes.
struct LayerArguments {
  miopenBatchNormMode_t mode;
  miopenTensorDescriptor_t x;
  /// y, or going backward, dx.
  miopenTensorDescriptor_t output;
  /// Going forward, x again.
  miopenTensorDescriptor_t dy;
  /// These two describe their gradients too.
  miopenTensorDescriptor_t scale;
  miopenTensorDescriptor_t bias;
  /// These two describe the running, the saved and the given statistics alike.
  miopenTensorDescriptor_t mean;
  miopenTensorDescriptor_t variance;
  double epsilon;
};

/// What those arguments point to, as a plan's key: equal layers have equal bytes.
struct Layer {
  Shape x;
  Shape output;
  Shape dy;
  miopenDataType_t scale;
  miopenDataType_t bias;
  miopenDataType_t mean;
  miopenDataType_t variance;
  std::uint64_t epsilon_bits;
  miopenBatchNormMode_t mode;
  bool has_saved = false;
  bool has_running = false;
  bool has_dscale = false;
  bool has_dbias = false;

  bool operator==(const Layer&) const = default;
};

/// It has none of the optional tensors yet.
Layer layer_of(const LayerArguments& arguments);

/// For the three descriptors of batchnorm.hpp.
template <class Descriptor>
Descriptor descriptor_of(const Layer& layer);

/// The dims of a parameter or a statistic.
Dims parameter_dims(const Shape& x, miopenBatchNormMode_t mode);

}  // namespace kernels::miopen
