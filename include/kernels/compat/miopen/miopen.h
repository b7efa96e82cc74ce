/* The part of MIOpen's C API that reductions and batchnorms need, as libkernels_miopen.so provides
 * it. The names and numbers are MIOpen's. docs/miopen.md lists where the behaviour differs. */
#ifndef KERNELS_COMPAT_MIOPEN_H
#define KERNELS_COMPAT_MIOPEN_H

#include <hip/hip_runtime_api.h>
#include <stdbool.h>
#include <stddef.h>

#define MIOPEN_API_VERSION_REDUCE_TENSOR 1

#pragma GCC visibility push(default)
#ifdef __cplusplus
extern "C" {
#endif
/* NOLINTBEGIN(modernize-use-using): this is C */

typedef struct miopenHandle* miopenHandle_t;
typedef struct miopenTensorDescriptor* miopenTensorDescriptor_t;
typedef struct miopenReduceTensorDescriptor* miopenReduceTensorDescriptor_t;
typedef hipStream_t miopenAcceleratorQueue_t;

typedef enum {
  miopenStatusSuccess = 0,
  miopenStatusNotInitialized = 1,
  miopenStatusInvalidValue = 2,
  miopenStatusBadParm = 3,
  miopenStatusAllocFailed = 4,
  miopenStatusInternalError = 5,
  miopenStatusNotImplemented = 6,
  miopenStatusUnknownError = 7,
  miopenStatusUnsupportedOp = 8,
  miopenStatusGpuOperationsSkipped = 9,
  miopenStatusVersionMismatch = 10,
} miopenStatus_t;

typedef enum {
  miopenHalf = 0,
  miopenFloat = 1,
  miopenInt32 = 2,
  miopenInt8 = 3,
  miopenBFloat16 = 5,
  miopenDouble = 6,
  miopenFloat8_fnuz = 7,
  miopenBFloat8_fnuz = 8,
  miopenInt64 = 9,
  /* The names in earlier MIOpens. */
  miopenFloat8 = miopenFloat8_fnuz,
  miopenBFloat8 = miopenBFloat8_fnuz,
} miopenDataType_t;

typedef enum {
  miopenTensorNCHW = 0,
  miopenTensorNHWC = 1,
  miopenTensorCHWN = 2,
  miopenTensorNCHWc4 = 3,
  miopenTensorNCHWc8 = 4,
  miopenTensorCHWNc4 = 5,
  miopenTensorCHWNc8 = 6,
  miopenTensorNCDHW = 7,
  miopenTensorNDHWC = 8,
} miopenTensorLayout_t;

typedef enum {
  MIOPEN_REDUCE_TENSOR_ADD = 0,
  MIOPEN_REDUCE_TENSOR_MUL = 1,
  MIOPEN_REDUCE_TENSOR_MIN = 2,
  MIOPEN_REDUCE_TENSOR_MAX = 3,
  MIOPEN_REDUCE_TENSOR_AMAX = 4,
  MIOPEN_REDUCE_TENSOR_AVG = 5,
  MIOPEN_REDUCE_TENSOR_NORM1 = 6,
  MIOPEN_REDUCE_TENSOR_NORM2 = 7,
  /* cuDNN's number. MIOpen has no such operation. */
  MIOPEN_REDUCE_TENSOR_MUL_NO_ZEROS = 8,
} miopenReduceTensorOp_t;

typedef enum {
  MIOPEN_NOT_PROPAGATE_NAN = 0,
  MIOPEN_PROPAGATE_NAN = 1,
} miopenNanPropagation_t;

typedef enum {
  MIOPEN_REDUCE_TENSOR_NO_INDICES = 0,
  MIOPEN_REDUCE_TENSOR_FLATTENED_INDICES = 1,
} miopenReduceTensorIndices_t;

typedef enum {
  MIOPEN_32BIT_INDICES = 0,
  MIOPEN_64BIT_INDICES = 1,
  MIOPEN_16BIT_INDICES = 2,
  MIOPEN_8BIT_INDICES = 3,
} miopenIndicesType_t;

typedef enum {
  miopenBNPerActivation = 0,
  miopenBNSpatial = 1,
} miopenBatchNormMode_t;

const char* miopenGetErrorString(miopenStatus_t status);
/* The version of MIOpen whose API this is. Null pointers are passed over. */
miopenStatus_t miopenGetVersion(size_t* major, size_t* minor, size_t* patch);

/* A handle belongs to the device that is current when it is made, and to one thread at a time. */
miopenStatus_t miopenCreate(miopenHandle_t* handle);
miopenStatus_t miopenCreateWithStream(miopenHandle_t* handle, miopenAcceleratorQueue_t stream);
miopenStatus_t miopenDestroy(miopenHandle_t handle);
miopenStatus_t miopenSetStream(miopenHandle_t handle, miopenAcceleratorQueue_t stream);
miopenStatus_t miopenGetStream(miopenHandle_t handle, miopenAcceleratorQueue_t* stream);
/* While profiling is on, each call waits for its kernels, and records their time. */
miopenStatus_t miopenEnableProfiling(miopenHandle_t handle, bool enable);
miopenStatus_t miopenGetKernelTime(miopenHandle_t handle, float* milliseconds);

miopenStatus_t miopenCreateTensorDescriptor(miopenTensorDescriptor_t* tensor);
miopenStatus_t miopenDestroyTensorDescriptor(miopenTensorDescriptor_t tensor);
/* Null strides mean row-major. */
miopenStatus_t miopenSetTensorDescriptor(miopenTensorDescriptor_t tensor, miopenDataType_t type,
                                         int rank, const int* dims, const int* strides);
miopenStatus_t miopenSetTensorDescriptorV2(miopenTensorDescriptor_t tensor, miopenDataType_t type,
                                           int rank, const size_t* dims, const size_t* strides);
miopenStatus_t miopenSet4dTensorDescriptor(miopenTensorDescriptor_t tensor, miopenDataType_t type,
                                           int n, int c, int h, int w);
miopenStatus_t miopenSet4dTensorDescriptorEx(miopenTensorDescriptor_t tensor, miopenDataType_t type,
                                             int n, int c, int h, int w, int n_stride, int c_stride,
                                             int h_stride, int w_stride);
/* The dims are N, C, (D,) H, W in every layout. */
miopenStatus_t miopenSetNdTensorDescriptorWithLayout(miopenTensorDescriptor_t tensor,
                                                     miopenDataType_t type,
                                                     miopenTensorLayout_t layout, const int* dims,
                                                     int rank);
miopenStatus_t miopenGetTensorDescriptorSize(miopenTensorDescriptor_t tensor, int* rank);
/* Null pointers are passed over. */
miopenStatus_t miopenGetTensorDescriptor(miopenTensorDescriptor_t tensor, miopenDataType_t* type,
                                         int* dims, int* strides);
miopenStatus_t miopenGet4dTensorDescriptor(miopenTensorDescriptor_t tensor, miopenDataType_t* type,
                                           int* n, int* c, int* h, int* w, int* n_stride,
                                           int* c_stride, int* h_stride, int* w_stride);
miopenStatus_t miopenGetTensorNumBytes(miopenTensorDescriptor_t tensor, size_t* bytes);

miopenStatus_t miopenCreateReduceTensorDescriptor(miopenReduceTensorDescriptor_t* reduction);
miopenStatus_t miopenDestroyReduceTensorDescriptor(miopenReduceTensorDescriptor_t reduction);
miopenStatus_t miopenSetReduceTensorDescriptor(miopenReduceTensorDescriptor_t reduction,
                                               miopenReduceTensorOp_t operation,
                                               miopenDataType_t compute_type,
                                               miopenNanPropagation_t nan,
                                               miopenReduceTensorIndices_t indices,
                                               miopenIndicesType_t indices_type);
miopenStatus_t miopenGetReduceTensorDescriptor(miopenReduceTensorDescriptor_t reduction,
                                               miopenReduceTensorOp_t* operation,
                                               miopenDataType_t* compute_type,
                                               miopenNanPropagation_t* nan,
                                               miopenReduceTensorIndices_t* indices,
                                               miopenIndicesType_t* indices_type);

/* 0, unless flattened indices are asked of MIN, MAX or AMAX. They are stored with C's strides. */
miopenStatus_t miopenGetReductionIndicesSize(miopenHandle_t handle,
                                             miopenReduceTensorDescriptor_t reduction,
                                             miopenTensorDescriptor_t a_tensor,
                                             miopenTensorDescriptor_t c_tensor, size_t* bytes);
/* What the fastest schedule needs, which may be 0. Any less works too. */
miopenStatus_t miopenGetReductionWorkspaceSize(miopenHandle_t handle,
                                               miopenReduceTensorDescriptor_t reduction,
                                               miopenTensorDescriptor_t a_tensor,
                                               miopenTensorDescriptor_t c_tensor, size_t* bytes);
/* C = alpha * reduce(A) + beta * C, over the dims where C's length is 1. alpha and beta point to
 * doubles on the host if A is of doubles, and otherwise to floats. */
miopenStatus_t miopenReduceTensor(miopenHandle_t handle, miopenReduceTensorDescriptor_t reduction,
                                  void* indices, size_t indices_bytes, void* workspace,
                                  size_t workspace_bytes, const void* alpha,
                                  miopenTensorDescriptor_t a_tensor, const void* a,
                                  const void* beta, miopenTensorDescriptor_t c_tensor, void* c);

/* Floats, with x's rank: one for each channel, or for each element of a sample. */
miopenStatus_t miopenDeriveBNTensorDescriptor(miopenTensorDescriptor_t parameter_tensor,
                                              miopenTensorDescriptor_t x_tensor,
                                              miopenBatchNormMode_t mode);

/* In the batchnorm calls, each alpha points to the float 1 on the host, and each beta to 0. A pair
 * of statistics is passed over where one of its pointers is null. The _V2 forms take four
 * descriptors in place of the one for all parameters and statistics. */

/* running = (1 - momentum) * running + momentum * batch, where the batch's variance is unbiased.
 * saved_inv_std = 1 / sqrt(biased variance + epsilon). */
miopenStatus_t miopenBatchNormalizationForwardTraining(
    miopenHandle_t handle, miopenBatchNormMode_t mode, void* alpha, void* beta,
    miopenTensorDescriptor_t x_tensor, const void* x, miopenTensorDescriptor_t y_tensor, void* y,
    miopenTensorDescriptor_t parameter_tensor, void* scale, void* bias, double momentum,
    void* running_mean, void* running_variance, double epsilon, void* saved_mean,
    void* saved_inv_std);
miopenStatus_t miopenBatchNormalizationForwardTraining_V2(
    miopenHandle_t handle, miopenBatchNormMode_t mode, void* alpha, void* beta,
    miopenTensorDescriptor_t x_tensor, const void* x, miopenTensorDescriptor_t y_tensor, void* y,
    miopenTensorDescriptor_t scale_tensor, miopenTensorDescriptor_t bias_tensor,
    miopenTensorDescriptor_t mean_tensor, miopenTensorDescriptor_t variance_tensor, void* scale,
    void* bias, double momentum, void* running_mean, void* running_variance, double epsilon,
    void* saved_mean, void* saved_inv_std);

/* Without a mean and a variance, it takes the batch's. */
miopenStatus_t miopenBatchNormalizationForwardInference(
    miopenHandle_t handle, miopenBatchNormMode_t mode, void* alpha, void* beta,
    miopenTensorDescriptor_t x_tensor, const void* x, miopenTensorDescriptor_t y_tensor, void* y,
    miopenTensorDescriptor_t parameter_tensor, void* scale, void* bias, void* mean, void* variance,
    double epsilon);
miopenStatus_t miopenBatchNormalizationForwardInference_V2(
    miopenHandle_t handle, miopenBatchNormMode_t mode, void* alpha, void* beta,
    miopenTensorDescriptor_t x_tensor, const void* x, miopenTensorDescriptor_t y_tensor, void* y,
    miopenTensorDescriptor_t scale_tensor, miopenTensorDescriptor_t bias_tensor,
    miopenTensorDescriptor_t mean_tensor, miopenTensorDescriptor_t variance_tensor, void* scale,
    void* bias, void* mean, void* variance, double epsilon);

/* Without the saved statistics, it computes them again. dscale and dbias may be null. */
miopenStatus_t miopenBatchNormalizationBackward(
    miopenHandle_t handle, miopenBatchNormMode_t mode, const void* data_alpha,
    const void* data_beta, const void* parameter_alpha, const void* parameter_beta,
    miopenTensorDescriptor_t x_tensor, const void* x, miopenTensorDescriptor_t dy_tensor,
    const void* dy, miopenTensorDescriptor_t dx_tensor, void* dx,
    miopenTensorDescriptor_t parameter_tensor, const void* scale, void* dscale, void* dbias,
    double epsilon, const void* saved_mean, const void* saved_inv_std);
miopenStatus_t miopenBatchNormalizationBackward_V2(
    miopenHandle_t handle, miopenBatchNormMode_t mode, const void* data_alpha,
    const void* data_beta, const void* parameter_alpha, const void* parameter_beta,
    miopenTensorDescriptor_t x_tensor, const void* x, miopenTensorDescriptor_t dy_tensor,
    const void* dy, miopenTensorDescriptor_t dx_tensor, void* dx,
    miopenTensorDescriptor_t scale_tensor, miopenTensorDescriptor_t bias_tensor,
    miopenTensorDescriptor_t mean_tensor, miopenTensorDescriptor_t variance_tensor,
    const void* scale, void* dscale, void* dbias, double epsilon, const void* saved_mean,
    const void* saved_inv_std);

/* NOLINTEND(modernize-use-using) */
#ifdef __cplusplus
}
#endif
#pragma GCC visibility pop

#endif
