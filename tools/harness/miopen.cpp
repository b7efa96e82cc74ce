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

void create(miopenTensorDescriptor_t* made, const TensorDescriptor& tensor) {
  std::array<int, max_rank> dims{};
  std::array<int, max_rank> strides{};
  std::ranges::copy(tensor.dims(), dims.begin());
  std::ranges::copy(tensor.strides(), strides.begin());
  check_miopen(miopenCreateTensorDescriptor(made));
  check_miopen(miopenSetTensorDescriptor(*made, type_of(tensor.data_type()), tensor.rank(),
                                         dims.data(), strides.data()));
}

}  // namespace

void check_miopen(miopenStatus_t status) {
  if (status != miopenStatusSuccess) throw std::runtime_error(miopenGetErrorString(status));
}

MiopenHandle::MiopenHandle() { check_miopen(miopenCreate(address())); }

MiopenCall::MiopenCall(const Problem& reduction) {
  const Call<ReductionDescriptor>& call = *reduction.as<ReductionDescriptor>();
  const ReductionDescriptor& d = call.descriptor();
  scalars_ = call.scalars;
  doubles_ = d.x.data_type() == DataType::f64;
  indices_bytes_ = d.indices ? d.indices->size_bytes() : 0;
  create(a_.address(), d.x);
  create(c_.address(), d.y);
  check_miopen(miopenCreateReduceTensorDescriptor(reduction_.address()));

  check_miopen(miopenSetReduceTensorDescriptor(
      reduction_.get(), static_cast<miopenReduceTensorOp_t>(kernels::miopen::number_of(d.mode)),
      type_of(d.compute_type),
      d.nan == NanPolicy::propagate ? MIOPEN_PROPAGATE_NAN : MIOPEN_NOT_PROPAGATE_NAN,
      d.indices ? MIOPEN_REDUCE_TENSOR_FLATTENED_INDICES : MIOPEN_REDUCE_TENSOR_NO_INDICES,
      d.indices && d.indices->data_type() == DataType::i64 ? MIOPEN_64BIT_INDICES
                                                           : MIOPEN_32BIT_INDICES));
}

miopenStatus_t MiopenCall::run(miopenHandle_t handle, const Pointers& pointers,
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

}  // namespace kernels::tools
