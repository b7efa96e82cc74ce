// What a call needs of handles and descriptors. Each library supplies these functions: own_*.cpp
// for objects that it made, and borrowed.cpp for MIOpen's. No argument is null.
#pragma once

#include <kernels/plan.hpp>

#include "src/miopen/shape.hpp"

#include <functional>

namespace kernels::miopen {

struct Settings {
  miopenReduceTensorOp_t operation = MIOPEN_REDUCE_TENSOR_ADD;
  miopenDataType_t compute_type = miopenFloat;
  miopenNanPropagation_t nan = MIOPEN_NOT_PROPAGATE_NAN;
  miopenReduceTensorIndices_t indices = MIOPEN_REDUCE_TENSOR_NO_INDICES;
  miopenIndicesType_t indices_type = MIOPEN_32BIT_INDICES;

  bool operator==(const Settings&) const = default;
};

Shape shape_of(miopenTensorDescriptor_t tensor);
Settings settings_of(miopenReduceTensorDescriptor_t reduction);

/// Calls `work(stream)` with the handle's device current.
void on_device_of(miopenHandle_t handle, const std::function<void(Stream)>& work);
/// Likewise, and times it if the handle asks for that.
void run_on(miopenHandle_t handle, const std::function<void(Stream)>& work);

/// The address of a function in MIOpen itself. Null where it lacks that, or we stand alone.
void* find_in_miopen(const char* name);

template <class Function>
Function* miopens_own(const char* name) {
  return reinterpret_cast<Function*>(find_in_miopen(name));
}

}  // namespace kernels::miopen
