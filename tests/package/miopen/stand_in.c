/* Stands in for MIOpen: it owns the handles and descriptors, and its own reduction fails. Like
 * an older MIOpen, it has no _V2 batchnorm. */
#include "stand_in.h"

#include <stdlib.h>

enum { HIGHEST_RANK = 8, OURS = 0x5EA1ED };

struct miopenHandle {
  long mark;
  hipStream_t stream;
};

struct miopenTensorDescriptor {
  size_t strides[HIGHEST_RANK];
  size_t dims[HIGHEST_RANK];
  int rank;
  miopenDataType_t type;
};

struct miopenReduceTensorDescriptor {
  miopenIndicesType_t indices_type;
  miopenReduceTensorIndices_t indices;
  miopenNanPropagation_t nan;
  miopenDataType_t compute_type;
  miopenReduceTensorOp_t operation;
};

static miopenStatus_t allocated(const void* object) {
  return object != NULL ? miopenStatusSuccess : miopenStatusAllocFailed;
}

static miopenStatus_t release(void* object) {
  free(object);
  return miopenStatusSuccess;
}

miopenStatus_t miopenCreate(miopenHandle_t* handle) {
  *handle = calloc(1, sizeof **handle);
  if (*handle != NULL) (*handle)->mark = OURS;
  return allocated(*handle);
}

miopenStatus_t miopenDestroy(miopenHandle_t handle) { return release(handle); }

miopenStatus_t miopenSetStream(miopenHandle_t handle, hipStream_t stream) {
  handle->stream = stream;
  return miopenStatusSuccess;
}

miopenStatus_t miopenGetStream(miopenHandle_t handle, hipStream_t* stream) {
  *stream = handle->stream;
  return miopenStatusSuccess;
}

miopenStatus_t miopenCreateTensorDescriptor(miopenTensorDescriptor_t* tensor) {
  return allocated(*tensor = calloc(1, sizeof **tensor));
}

miopenStatus_t miopenDestroyTensorDescriptor(miopenTensorDescriptor_t tensor) {
  return release(tensor);
}

miopenStatus_t miopenSetTensorDescriptor(miopenTensorDescriptor_t tensor, miopenDataType_t type,
                                         int rank, const int* dims, const int* strides) {
  size_t packed = 1;
  tensor->type = type;
  tensor->rank = rank;
  for (int d = rank - 1; d >= 0; --d) {
    tensor->dims[d] = (size_t)dims[d];
    tensor->strides[d] = strides != NULL ? (size_t)strides[d] : packed;
    packed *= tensor->dims[d];
  }
  return miopenStatusSuccess;
}

miopenStatus_t miopenSetTensorDescriptorV2(miopenTensorDescriptor_t tensor, miopenDataType_t type,
                                           int rank, const size_t* dims, const size_t* strides) {
  tensor->type = type;
  tensor->rank = rank;
  for (int d = 0; d < rank; ++d) {
    tensor->dims[d] = dims[d];
    tensor->strides[d] = strides[d];
  }
  return miopenStatusSuccess;
}

miopenStatus_t miopenGetTensorDescriptorSize(miopenTensorDescriptor_t tensor, int* rank) {
  *rank = tensor->rank;
  return miopenStatusSuccess;
}

miopenStatus_t miopenGetTensorDescriptor(miopenTensorDescriptor_t tensor, miopenDataType_t* type,
                                         int* dims, int* strides) {
  *type = tensor->type;
  for (int d = 0; d < tensor->rank; ++d) {
    dims[d] = (int)tensor->dims[d];
    strides[d] = (int)tensor->strides[d];
  }
  return miopenStatusSuccess;
}

static size_t span_of(miopenTensorDescriptor_t tensor) {
  size_t span = 1;
  for (int d = 0; d < tensor->rank; ++d) span += (tensor->dims[d] - 1) * tensor->strides[d];
  return span;
}

miopenStatus_t miopenGetTensorNumBytes(miopenTensorDescriptor_t tensor, size_t* bytes) {
  *bytes = span_of(tensor) * (tensor->type == miopenDouble ? sizeof(double) : sizeof(float));
  return miopenStatusSuccess;
}

miopenStatus_t miopenSetTensor(miopenHandle_t handle, miopenTensorDescriptor_t tensor, void* y,
                               const void* value) {
  if (handle->mark != OURS) return miopenStatusBadParm;
  for (size_t i = 0; i < span_of(tensor); ++i) {
    if (hipMemcpy((float*)y + i, value, sizeof(float), hipMemcpyHostToDevice) != hipSuccess)
      return miopenStatusInternalError;
  }
  return miopenStatusSuccess;
}

miopenStatus_t miopenCreateReduceTensorDescriptor(miopenReduceTensorDescriptor_t* reduction) {
  return allocated(*reduction = calloc(1, sizeof **reduction));
}

miopenStatus_t miopenDestroyReduceTensorDescriptor(miopenReduceTensorDescriptor_t reduction) {
  return release(reduction);
}

miopenStatus_t miopenSetReduceTensorDescriptor(miopenReduceTensorDescriptor_t reduction,
                                               miopenReduceTensorOp_t operation,
                                               miopenDataType_t compute_type,
                                               miopenNanPropagation_t nan,
                                               miopenReduceTensorIndices_t indices,
                                               miopenIndicesType_t indices_type) {
  *reduction =
      (struct miopenReduceTensorDescriptor){indices_type, indices, nan, compute_type, operation};
  return miopenStatusSuccess;
}

miopenStatus_t miopenGetReduceTensorDescriptor(miopenReduceTensorDescriptor_t reduction,
                                               miopenReduceTensorOp_t* operation,
                                               miopenDataType_t* compute_type,
                                               miopenNanPropagation_t* nan,
                                               miopenReduceTensorIndices_t* indices,
                                               miopenIndicesType_t* indices_type) {
  *operation = reduction->operation;
  *compute_type = reduction->compute_type;
  *nan = reduction->nan;
  *indices = reduction->indices;
  *indices_type = reduction->indices_type;
  return miopenStatusSuccess;
}

/* NOLINTBEGIN(misc-unused-parameters) */
#pragma GCC diagnostic ignored "-Wunused-parameter"

miopenStatus_t miopenGetReductionIndicesSize(miopenHandle_t handle,
                                             miopenReduceTensorDescriptor_t reduction,
                                             miopenTensorDescriptor_t a, miopenTensorDescriptor_t c,
                                             size_t* bytes) {
  return miopenStatusUnknownError;
}

miopenStatus_t miopenGetReductionWorkspaceSize(miopenHandle_t handle,
                                               miopenReduceTensorDescriptor_t reduction,
                                               miopenTensorDescriptor_t a,
                                               miopenTensorDescriptor_t c, size_t* bytes) {
  return miopenStatusUnknownError;
}

miopenStatus_t miopenReduceTensor(miopenHandle_t handle, miopenReduceTensorDescriptor_t reduction,
                                  void* indices, size_t indices_bytes, void* workspace,
                                  size_t workspace_bytes, const void* alpha,
                                  miopenTensorDescriptor_t a_tensor, const void* a,
                                  const void* beta, miopenTensorDescriptor_t c_tensor, void* c) {
  return miopenStatusUnknownError;
}

miopenStatus_t miopenBatchNormalizationForwardTraining(
    miopenHandle_t handle, miopenBatchNormMode_t mode, void* alpha, void* beta,
    miopenTensorDescriptor_t x_tensor, const void* x, miopenTensorDescriptor_t y_tensor, void* y,
    miopenTensorDescriptor_t parameter_tensor, void* scale, void* bias, double momentum,
    void* running_mean, void* running_variance, double epsilon, void* saved_mean,
    void* saved_inv_std) {
  return handle->mark == OURS && parameter_tensor->rank == 4 && epsilon == 3
             ? miopenStatusGpuOperationsSkipped
             : miopenStatusBadParm;
}

/* NOLINTEND(misc-unused-parameters) */
