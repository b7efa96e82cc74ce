// Problems as MIOpen's callers state them. It compiles with MIOpen's own header, and with ours.
#pragma once

#include <miopen/miopen.h>

#include "tools/harness/graph.hpp"

#include <cstddef>
#include <cstdint>

namespace kernels::tools {

/// Throws unless it is success.
void check_miopen(miopenStatus_t status);

class MiopenHandle : public Owned<miopenHandle_t, miopenDestroy> {
 public:
  MiopenHandle();
};

class MiopenTensor : public Owned<miopenTensorDescriptor_t, miopenDestroyTensorDescriptor> {
 public:
  /// One that is not set.
  MiopenTensor();
  explicit MiopenTensor(const TensorDescriptor& tensor);

  void set(const TensorDescriptor& tensor) const;
};

/// A reduction's descriptors.
class MiopenReduction {
 public:
  /// Any indices of the reduction have y's strides.
  explicit MiopenReduction(const Problem& reduction);

  miopenTensorDescriptor_t a() const { return a_.get(); }
  miopenTensorDescriptor_t c() const { return c_.get(); }
  miopenReduceTensorDescriptor_t reduction() const { return reduction_.get(); }

  miopenStatus_t run(miopenHandle_t handle, const Pointers& pointers, Workspace workspace) const;

 private:
  explicit MiopenReduction(const Call<ReductionDescriptor>& call);

  MiopenTensor a_;
  MiopenTensor c_;
  Owned<miopenReduceTensorDescriptor_t, miopenDestroyReduceTensorDescriptor> reduction_;
  ReductionArguments scalars_;
  bool doubles_;
  std::size_t indices_bytes_;
};

/// A batchnorm's descriptors, and its other arguments, which a test may change.
struct MiopenBatchnorm {
  enum class Phase : std::uint8_t { inference, training, backward };
  /// The plain functions get the descriptor that MIOpen derives, which is of floats.
  enum class Form : std::uint8_t { plain, v2 };

  /// It has a scale, a bias unless it goes backward, and no activation or residual.
  explicit MiopenBatchnorm(const Problem& batchnorm, Form call_form = Form::plain);

  /// A tensor that `pointers` lacks is null.
  miopenStatus_t run(miopenHandle_t handle, const Pointers& pointers) const;

  Form form;
  Phase phase = Phase::inference;
  miopenBatchNormMode_t mode = miopenBNSpatial;
  float alpha = 1;
  float beta = 0;
  double momentum = 0;
  double epsilon = 0;
  MiopenTensor x;
  /// y or dx.
  MiopenTensor output;
  MiopenTensor dy;
  /// In the plain form, it stands for the next three too.
  MiopenTensor scale;
  MiopenTensor bias;
  MiopenTensor mean;
  MiopenTensor variance;
};

}  // namespace kernels::tools
