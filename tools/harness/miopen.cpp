#include "tools/harness/miopen.hpp"

#include "src/miopen/modes.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>

namespace kernels::tools {
namespace {

miopenDataType_t type_of(DataType type) {
  switch (type) {
    case DataType::f16: return miopenHalf;
    case DataType::bf16: return miopenBFloat16;
    case DataType::f64: return miopenDouble;
    case DataType::i8: return miopenInt8;
    case DataType::i32: return miopenInt32;
    case DataType::i64: return miopenInt64;
    case DataType::f32: return miopenFloat;
    case DataType::unset:
    case DataType::e4m3:
    case DataType::e5m2:
    case DataType::e4m3_fnuz:
    case DataType::e5m2_fnuz:
    case DataType::e2m3:
    case DataType::e3m2:
    case DataType::e2m1:
    case DataType::e8m0:
    case DataType::u8:
    case DataType::boolean: break;
  }
  throw std::invalid_argument("MIOpen has no type " + to_string(type));
}

/// All but what tells the phases apart.
template <class Descriptor>
void describe(MiopenBatchnorm& call, const Descriptor& d, const TensorDescriptor& output) {
  call.mode = d.mode == BatchnormMode::spatial ? miopenBNSpatial : miopenBNPerActivation;
  call.epsilon = d.epsilon;
  call.x.set(d.x);
  call.output.set(output);
}

}  // namespace

void check_miopen(miopenStatus_t status) {
  if (status != miopenStatusSuccess) throw std::runtime_error(miopenGetErrorString(status));
}

MiopenHandle::MiopenHandle() { check_miopen(miopenCreate(address())); }

MiopenTensor::MiopenTensor() { check_miopen(miopenCreateTensorDescriptor(address())); }

MiopenTensor::MiopenTensor(const TensorDescriptor& tensor) : MiopenTensor() { set(tensor); }

void MiopenTensor::set(const TensorDescriptor& tensor) const {
  std::array<int, max_rank> dims{};
  std::array<int, max_rank> strides{};
  std::ranges::copy(tensor.dims(), dims.begin());
  std::ranges::copy(tensor.strides(), strides.begin());
  check_miopen(miopenSetTensorDescriptor(get(), type_of(tensor.data_type()), tensor.rank(),
                                         dims.data(), strides.data()));
}

MiopenReduction::MiopenReduction(const Problem& reduction)
    : MiopenReduction(*reduction.as<ReductionDescriptor>()) {}

MiopenReduction::MiopenReduction(const Call<ReductionDescriptor>& call)
    : a_(call.descriptor().x), c_(call.descriptor().y), scalars_(call.scalars) {
  const ReductionDescriptor& d = call.descriptor();
  doubles_ = d.x.data_type() == DataType::f64;
  indices_bytes_ = d.indices ? d.indices->size_bytes() : 0;
  check_miopen(miopenCreateReduceTensorDescriptor(reduction_.address()));

  check_miopen(miopenSetReduceTensorDescriptor(
      reduction_.get(), static_cast<miopenReduceTensorOp_t>(kernels::miopen::number_of(d.mode)),
      type_of(d.compute_type),
      d.nan == NanPolicy::propagate ? MIOPEN_PROPAGATE_NAN : MIOPEN_NOT_PROPAGATE_NAN,
      d.indices ? MIOPEN_REDUCE_TENSOR_FLATTENED_INDICES : MIOPEN_REDUCE_TENSOR_NO_INDICES,
      d.indices && d.indices->data_type() == DataType::i64 ? MIOPEN_64BIT_INDICES
                                                           : MIOPEN_32BIT_INDICES));
}

miopenStatus_t MiopenReduction::run(miopenHandle_t handle, const Pointers& pointers,
                                    Workspace workspace) const {
  const auto reduce = [&](auto alpha, auto beta) {
    return miopenReduceTensor(handle, reduction(),
                              indices_bytes_ == 0 ? nullptr : pointers.at("indices"),
                              indices_bytes_, workspace.data, workspace.bytes, &alpha, a(),
                              pointers.at("x"), &beta, c(), pointers.at("y"));
  };
  if (doubles_) return reduce(scalars_.alpha, scalars_.beta);
  return reduce(static_cast<float>(scalars_.alpha), static_cast<float>(scalars_.beta));
}

MiopenBatchnorm::MiopenBatchnorm(const Problem& batchnorm, Form call_form) : form(call_form) {
  // The scale stands in for a tensor that the problem lacks.
  const auto describe_parameters = [&](const OptionalTensor& first, const OptionalTensor& second,
                                       const OptionalTensor& means,
                                       const OptionalTensor& variances) {
    if (form == Form::plain)
      return check_miopen(miopenDeriveBNTensorDescriptor(scale.get(), x.get(), mode));
    scale.set(*first);
    bias.set(second.value_or(*first));
    mean.set(means.value_or(*first));
    variance.set(variances.value_or(*first));
  };
  if (const auto* inference = batchnorm.as<BatchnormInferenceDescriptor>()) {
    const BatchnormInferenceDescriptor& d = inference->descriptor();
    describe(*this, d, d.y);
    describe_parameters(d.scale, d.bias, d.mean, d.variance);
  } else if (const auto* training = batchnorm.as<BatchnormTrainingDescriptor>()) {
    const BatchnormTrainingDescriptor& d = training->descriptor();
    phase = Phase::training;
    momentum = training->scalars.momentum;
    describe(*this, d, d.y);
    describe_parameters(d.scale, d.bias, d.saved_mean ? d.saved_mean : d.running_mean,
                        d.saved_inv_std ? d.saved_inv_std : d.running_variance);
  } else {
    const auto& d = batchnorm.as<BatchnormBackwardDescriptor>()->descriptor();
    phase = Phase::backward;
    describe(*this, d, d.dx);
    dy.set(d.dy);
    describe_parameters(d.scale, d.dbias, d.saved_mean, d.saved_inv_std);
  }
}

miopenStatus_t MiopenBatchnorm::run(miopenHandle_t handle, const Pointers& pointers) const {
  const auto at = [&](const char* name) {
    const auto found = pointers.find(name);
    return found == pointers.end() ? nullptr : found->second;
  };
  // The forward functions take these without const.
  float a = alpha;
  float b = beta;
  const auto call = [&](auto inference, auto training, auto backward, auto... parameters) {
    if (phase == Phase::inference) {
      return inference(handle, mode, &a, &b, x.get(), at("x"), output.get(), at("y"), parameters...,
                       at("scale"), at("bias"), at("mean"), at("variance"), epsilon);
    }
    if (phase == Phase::training) {
      return training(handle, mode, &a, &b, x.get(), at("x"), output.get(), at("y"), parameters...,
                      at("scale"), at("bias"), momentum, at("running_mean"), at("running_variance"),
                      epsilon, at("saved_mean"), at("saved_inv_std"));
    }
    return backward(handle, mode, &a, &b, &a, &b, x.get(), at("x"), dy.get(), at("dy"),
                    output.get(), at("dx"), parameters..., at("scale"), at("dscale"), at("dbias"),
                    epsilon, at("saved_mean"), at("saved_inv_std"));
  };
  if (form == Form::plain) {
    return call(miopenBatchNormalizationForwardInference, miopenBatchNormalizationForwardTraining,
                miopenBatchNormalizationBackward, scale.get());
  }
  return call(miopenBatchNormalizationForwardInference_V2,
              miopenBatchNormalizationForwardTraining_V2, miopenBatchNormalizationBackward_V2,
              scale.get(), bias.get(), mean.get(), variance.get());
}

}  // namespace kernels::tools
