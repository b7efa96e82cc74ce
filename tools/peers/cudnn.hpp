// cuDNN's handles and descriptors, from ours.
#pragma once

#include <cudnn.h>

#include <kernels/kernels.hpp>

#include <memory>
#include <string>
#include <vector>

namespace kernels::tools::cudnn {

inline void check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw Error(
      {StatusCode::not_supported, std::string("cuDNN answers ") + cudnnGetErrorString(status)});
}

template <class Object>
std::shared_ptr<Object> create(cudnnStatus_t (*make)(Object**), cudnnStatus_t (*destroy)(Object*)) {
  Object* object = nullptr;
  check(make(&object));
  return {object, destroy};
}

/// The process's one handle, set to a stream.
inline cudnnHandle_t handle(cudaStream_t stream = nullptr) {
  // Never destroyed: at exit the runtime may be gone first.
  static const auto* const shared = new auto(create(cudnnCreate, cudnnDestroy));
  check(cudnnSetStream(shared->get(), stream));
  return shared->get();
}

inline auto describe(const TensorDescriptor& tensor) {
  std::vector<int> dims(tensor.dims().begin(), tensor.dims().end());
  std::vector<int> strides(tensor.strides().begin(), tensor.strides().end());
  // It wants rank 4 or more.
  while (dims.size() < 4) {
    dims.push_back(1);
    strides.push_back(1);
  }
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  if (tensor.data_type() == DataType::f16) type = CUDNN_DATA_HALF;
  if (tensor.data_type() == DataType::bf16) type = CUDNN_DATA_BFLOAT16;
  if (tensor.data_type() == DataType::f64) type = CUDNN_DATA_DOUBLE;

  auto described = create(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
  check(cudnnSetTensorNdDescriptor(described.get(), type, static_cast<int>(dims.size()),
                                   dims.data(), strides.data()));
  return described;
}

}  // namespace kernels::tools::cudnn
