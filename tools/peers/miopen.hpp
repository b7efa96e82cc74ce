// MIOpen itself. The benchmarks have our own functions of the same names, so MIOpen is opened apart
// from them, and its functions are looked up by name.
#pragma once

#include <dlfcn.h>
#include <miopen/miopen.h>

#include <kernels/kernels.hpp>

#include <memory>
#include <string>
#include <vector>

/// Calls one of MIOpen's functions, and throws Error unless it succeeds.
#define KERNELS_MIOPEN(function, ...) \
  ::kernels::tools::miopen::check(KERNELS_IN_MIOPEN(function)(__VA_ARGS__), #function)
#define KERNELS_IN_MIOPEN(function) ::kernels::tools::miopen::found<decltype(function)>(#function)
/// A shared pointer to a new miopen##Object.
#define KERNELS_NEW_MIOPEN(Object)                                          \
  ::kernels::tools::miopen::create(KERNELS_IN_MIOPEN(miopenCreate##Object), \
                                   KERNELS_IN_MIOPEN(miopenDestroy##Object))

namespace kernels::tools::miopen {

/// Null where it is not installed.
inline void* library() {
  static void* const opened = dlopen(KERNELS_MIOPEN_LIBRARY, RTLD_NOW | RTLD_LOCAL);
  return opened;
}

template <class Function>
Function* found(const char* name) {
  void* address = dlsym(library(), name);
  if (address == nullptr)
    throw Error({StatusCode::not_supported, std::string("MIOpen lacks ") + name});
  return reinterpret_cast<Function*>(address);
}

inline void check(miopenStatus_t status, const char* function) {
  if (status == miopenStatusSuccess) return;
  throw Error({StatusCode::not_supported, std::string(function) + " answers " +
                                              KERNELS_IN_MIOPEN(miopenGetErrorString)(status)});
}

template <class Object>
std::shared_ptr<Object> create(miopenStatus_t (*make)(Object**),
                               miopenStatus_t (*destroy)(Object*)) {
  Object* object = nullptr;
  check(make(&object), "creating a descriptor");
  return {object, destroy};
}

/// The process's one handle, set to a stream.
inline miopenHandle_t handle(hipStream_t stream = nullptr) {
  // Never destroyed: at exit the runtime may be gone first.
  static const auto* const shared =
      new auto(create(KERNELS_IN_MIOPEN(miopenCreate), KERNELS_IN_MIOPEN(miopenDestroy)));
  KERNELS_MIOPEN(miopenSetStream, shared->get(), stream);
  return shared->get();
}

inline auto describe(const TensorDescriptor& tensor) {
  std::vector<int> dims(tensor.dims().begin(), tensor.dims().end());
  std::vector<int> strides(tensor.strides().begin(), tensor.strides().end());
  miopenDataType_t type = miopenFloat;
  if (tensor.data_type() == DataType::f16) type = miopenHalf;
  if (tensor.data_type() == DataType::bf16) type = miopenBFloat16;
  if (tensor.data_type() == DataType::f64) type = miopenDouble;

  auto described = KERNELS_NEW_MIOPEN(TensorDescriptor);
  KERNELS_MIOPEN(miopenSetTensorDescriptor, described.get(), type, tensor.rank(), dims.data(),
                 strides.data());
  return described;
}

}  // namespace kernels::tools::miopen
