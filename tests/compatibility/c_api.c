/* The two C ABIs: every function with its signature, and every constant with its number.
 * examples/c_api.c and tests/package/miopen/client.c compute with them. */
#include <kernels/kernels.h>
#include <miopen/miopen.h>
#include <stdio.h>

#if KERNELS_VERSION < 200 || KERNELS_VERSION % 100 != KERNELS_VERSION_PATCH
#error "KERNELS_VERSION must be one number that #if can compare"
#endif

static int failures = 0;

static void expect(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "%s has changed\n", what);
  ++failures;
}

static void expect_count(int first, const int* numbers, size_t count, const char* names) {
  for (size_t i = 0; i < count; ++i) expect(numbers[i] == first + (int)i, names);
}

/* Another signature does not compile, and a missing symbol does not link. */
#define SIGNATURE(result, name, ...)                       \
  do {                                                     \
    result (*volatile const function)(__VA_ARGS__) = name; \
    expect(function != NULL, #name);                       \
  } while (0)

#define COUNT_FROM(first, ...)                                                \
  do {                                                                        \
    const int numbers[] = {__VA_ARGS__};                                      \
    expect_count(first, numbers, sizeof numbers / sizeof(int), #__VA_ARGS__); \
  } while (0)

static void use_kernels(void) {
  expect(sizeof(kernels_status) == 4 && sizeof(kernels_type) == 4, "the size of a constant");
  COUNT_FROM(0, KERNELS_SUCCESS, KERNELS_ATTRIBUTE_NOT_SET, KERNELS_INVALID_VALUE,
             KERNELS_NOT_SUPPORTED, KERNELS_DEVICE_ERROR, KERNELS_WRONG_STATE,
             KERNELS_OUT_OF_MEMORY, KERNELS_INTERNAL_ERROR);
  COUNT_FROM(0, KERNELS_INT64, KERNELS_DOUBLE, KERNELS_CHAR);

  SIGNATURE(const char*, kernels_last_error, void);
  SIGNATURE(kernels_status, kernels_descriptor_create, const char*, kernels_descriptor**);
  SIGNATURE(void, kernels_descriptor_destroy, kernels_descriptor*);
  SIGNATURE(kernels_status, kernels_descriptor_set, kernels_descriptor*, const char*, kernels_type,
            size_t, const void*);
  SIGNATURE(kernels_status, kernels_descriptor_finalize, kernels_descriptor*);
  SIGNATURE(kernels_status, kernels_descriptor_get, const kernels_descriptor*, const char*,
            kernels_type, size_t, size_t*, void*);
  SIGNATURE(kernels_status, kernels_descriptor_to_json, const kernels_descriptor*, size_t, size_t*,
            char*);
  SIGNATURE(kernels_status, kernels_descriptor_from_json, const char*, kernels_descriptor**);
  SIGNATURE(kernels_status, kernels_plan_create, const kernels_descriptor*,
            const kernels_descriptor*, kernels_plan**);
  SIGNATURE(void, kernels_plan_destroy, kernels_plan*);
  SIGNATURE(kernels_status, kernels_plan_descriptor, const kernels_plan*, kernels_descriptor**);
  SIGNATURE(kernels_status, kernels_plan_workspace_bytes, const kernels_plan*, size_t*);
  SIGNATURE(kernels_status, kernels_plan_execute, const kernels_plan*, size_t, const int64_t*,
            void* const*, void*, size_t, void*);
}

static void use_miopen(void) {
  COUNT_FROM(0, miopenStatusSuccess, miopenStatusNotInitialized, miopenStatusInvalidValue,
             miopenStatusBadParm, miopenStatusAllocFailed, miopenStatusInternalError,
             miopenStatusNotImplemented, miopenStatusUnknownError, miopenStatusUnsupportedOp,
             miopenStatusGpuOperationsSkipped, miopenStatusVersionMismatch);
  COUNT_FROM(0, miopenHalf, miopenFloat, miopenInt32, miopenInt8);
  COUNT_FROM(5, miopenBFloat16, miopenDouble, miopenFloat8_fnuz, miopenBFloat8_fnuz, miopenInt64);
  COUNT_FROM(0, miopenTensorNCHW, miopenTensorNHWC, miopenTensorCHWN, miopenTensorNCHWc4,
             miopenTensorNCHWc8, miopenTensorCHWNc4, miopenTensorCHWNc8, miopenTensorNCDHW,
             miopenTensorNDHWC);
  COUNT_FROM(0, MIOPEN_REDUCE_TENSOR_ADD, MIOPEN_REDUCE_TENSOR_MUL, MIOPEN_REDUCE_TENSOR_MIN,
             MIOPEN_REDUCE_TENSOR_MAX, MIOPEN_REDUCE_TENSOR_AMAX, MIOPEN_REDUCE_TENSOR_AVG,
             MIOPEN_REDUCE_TENSOR_NORM1, MIOPEN_REDUCE_TENSOR_NORM2,
             MIOPEN_REDUCE_TENSOR_MUL_NO_ZEROS);
  COUNT_FROM(0, MIOPEN_NOT_PROPAGATE_NAN, MIOPEN_PROPAGATE_NAN);
  COUNT_FROM(0, MIOPEN_REDUCE_TENSOR_NO_INDICES, MIOPEN_REDUCE_TENSOR_FLATTENED_INDICES);
  COUNT_FROM(0, MIOPEN_32BIT_INDICES, MIOPEN_64BIT_INDICES, MIOPEN_16BIT_INDICES,
             MIOPEN_8BIT_INDICES);
  COUNT_FROM(0, miopenBNPerActivation, miopenBNSpatial);
  COUNT_FROM(7, miopenFloat8, miopenBFloat8);

  SIGNATURE(const char*, miopenGetErrorString, miopenStatus_t);
  SIGNATURE(miopenStatus_t, miopenGetVersion, size_t*, size_t*, size_t*);
  SIGNATURE(miopenStatus_t, miopenCreate, miopenHandle_t*);
  SIGNATURE(miopenStatus_t, miopenCreateWithStream, miopenHandle_t*, miopenAcceleratorQueue_t);
  SIGNATURE(miopenStatus_t, miopenDestroy, miopenHandle_t);
  SIGNATURE(miopenStatus_t, miopenSetStream, miopenHandle_t, miopenAcceleratorQueue_t);
  SIGNATURE(miopenStatus_t, miopenGetStream, miopenHandle_t, miopenAcceleratorQueue_t*);
  SIGNATURE(miopenStatus_t, miopenEnableProfiling, miopenHandle_t, bool);
  SIGNATURE(miopenStatus_t, miopenGetKernelTime, miopenHandle_t, float*);
  SIGNATURE(miopenStatus_t, miopenCreateTensorDescriptor, miopenTensorDescriptor_t*);
  SIGNATURE(miopenStatus_t, miopenDestroyTensorDescriptor, miopenTensorDescriptor_t);
  SIGNATURE(miopenStatus_t, miopenSetTensorDescriptor, miopenTensorDescriptor_t, miopenDataType_t,
            int, const int*, const int*);
  SIGNATURE(miopenStatus_t, miopenSetTensorDescriptorV2, miopenTensorDescriptor_t, miopenDataType_t,
            int, const size_t*, const size_t*);
  SIGNATURE(miopenStatus_t, miopenSet4dTensorDescriptor, miopenTensorDescriptor_t, miopenDataType_t,
            int, int, int, int);
  SIGNATURE(miopenStatus_t, miopenSet4dTensorDescriptorEx, miopenTensorDescriptor_t,
            miopenDataType_t, int, int, int, int, int, int, int, int);
  SIGNATURE(miopenStatus_t, miopenSetNdTensorDescriptorWithLayout, miopenTensorDescriptor_t,
            miopenDataType_t, miopenTensorLayout_t, const int*, int);
  SIGNATURE(miopenStatus_t, miopenGetTensorDescriptorSize, miopenTensorDescriptor_t, int*);
  SIGNATURE(miopenStatus_t, miopenGetTensorDescriptor, miopenTensorDescriptor_t, miopenDataType_t*,
            int*, int*);
  SIGNATURE(miopenStatus_t, miopenGet4dTensorDescriptor, miopenTensorDescriptor_t,
            miopenDataType_t*, int*, int*, int*, int*, int*, int*, int*, int*);
  SIGNATURE(miopenStatus_t, miopenGetTensorNumBytes, miopenTensorDescriptor_t, size_t*);
  SIGNATURE(miopenStatus_t, miopenCreateReduceTensorDescriptor, miopenReduceTensorDescriptor_t*);
  SIGNATURE(miopenStatus_t, miopenDestroyReduceTensorDescriptor, miopenReduceTensorDescriptor_t);
  SIGNATURE(miopenStatus_t, miopenSetReduceTensorDescriptor, miopenReduceTensorDescriptor_t,
            miopenReduceTensorOp_t, miopenDataType_t, miopenNanPropagation_t,
            miopenReduceTensorIndices_t, miopenIndicesType_t);
  SIGNATURE(miopenStatus_t, miopenGetReduceTensorDescriptor, miopenReduceTensorDescriptor_t,
            miopenReduceTensorOp_t*, miopenDataType_t*, miopenNanPropagation_t*,
            miopenReduceTensorIndices_t*, miopenIndicesType_t*);
  SIGNATURE(miopenStatus_t, miopenGetReductionIndicesSize, miopenHandle_t,
            miopenReduceTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t,
            size_t*);
  SIGNATURE(miopenStatus_t, miopenGetReductionWorkspaceSize, miopenHandle_t,
            miopenReduceTensorDescriptor_t, miopenTensorDescriptor_t, miopenTensorDescriptor_t,
            size_t*);
  SIGNATURE(miopenStatus_t, miopenReduceTensor, miopenHandle_t, miopenReduceTensorDescriptor_t,
            void*, size_t, void*, size_t, const void*, miopenTensorDescriptor_t, const void*,
            const void*, miopenTensorDescriptor_t, void*);
  SIGNATURE(miopenStatus_t, miopenDeriveBNTensorDescriptor, miopenTensorDescriptor_t,
            miopenTensorDescriptor_t, miopenBatchNormMode_t);
  SIGNATURE(miopenStatus_t, miopenBatchNormalizationForwardTraining, miopenHandle_t,
            miopenBatchNormMode_t, void*, void*, miopenTensorDescriptor_t, const void*,
            miopenTensorDescriptor_t, void*, miopenTensorDescriptor_t, void*, void*, double, void*,
            void*, double, void*, void*);
  SIGNATURE(miopenStatus_t, miopenBatchNormalizationForwardInference, miopenHandle_t,
            miopenBatchNormMode_t, void*, void*, miopenTensorDescriptor_t, const void*,
            miopenTensorDescriptor_t, void*, miopenTensorDescriptor_t, void*, void*, void*, void*,
            double);
  SIGNATURE(miopenStatus_t, miopenBatchNormalizationBackward, miopenHandle_t, miopenBatchNormMode_t,
            const void*, const void*, const void*, const void*, miopenTensorDescriptor_t,
            const void*, miopenTensorDescriptor_t, const void*, miopenTensorDescriptor_t, void*,
            miopenTensorDescriptor_t, const void*, void*, void*, double, const void*, const void*);
  SIGNATURE(miopenStatus_t, miopenBatchNormalizationForwardTraining_V2, miopenHandle_t,
            miopenBatchNormMode_t, void*, void*, miopenTensorDescriptor_t, const void*,
            miopenTensorDescriptor_t, void*, miopenTensorDescriptor_t, miopenTensorDescriptor_t,
            miopenTensorDescriptor_t, miopenTensorDescriptor_t, void*, void*, double, void*, void*,
            double, void*, void*);
  SIGNATURE(miopenStatus_t, miopenBatchNormalizationForwardInference_V2, miopenHandle_t,
            miopenBatchNormMode_t, void*, void*, miopenTensorDescriptor_t, const void*,
            miopenTensorDescriptor_t, void*, miopenTensorDescriptor_t, miopenTensorDescriptor_t,
            miopenTensorDescriptor_t, miopenTensorDescriptor_t, void*, void*, void*, void*, double);
  SIGNATURE(miopenStatus_t, miopenBatchNormalizationBackward_V2, miopenHandle_t,
            miopenBatchNormMode_t, const void*, const void*, const void*, const void*,
            miopenTensorDescriptor_t, const void*, miopenTensorDescriptor_t, const void*,
            miopenTensorDescriptor_t, void*, miopenTensorDescriptor_t, miopenTensorDescriptor_t,
            miopenTensorDescriptor_t, miopenTensorDescriptor_t, const void*, void*, void*, double,
            const void*, const void*);
}

int main(void) {
  use_kernels();
  use_miopen();
  return failures != 0;
}
