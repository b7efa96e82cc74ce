/* A program that knows only MIOpen's names, with the habits of real callers. With KEEPS_MIOPEN it
 * also calls a function that MIOpen alone has. */
#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <math.h>
#include <miopen/miopen.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef KEEPS_MIOPEN
#include "stand_in.h"
#endif

#define CHECK(holds) ((holds) ? (void)0 : fail(#holds, __LINE__))
#define OK(call) CHECK((call) == 0)

/* Rows this long are split among blocks, which takes a workspace. */
enum { DEPTH = 1 << 19 };

static const float one = 1;
static const float zero = 0;

__attribute__((noreturn)) static void fail(const char* text, int line) {
  fprintf(stderr, "line %d: failed: %s\n", line, text);
  exit(1);
}

/* It holds `data`, or without any, NaNs. */
static void* on_device(const void* data, size_t bytes) {
  void* pointer = NULL;
  if (bytes == 0) return NULL;
  OK(hipMalloc(&pointer, bytes));
  OK(data ? hipMemcpy(pointer, data, bytes, hipMemcpyHostToDevice)
          : hipMemset(pointer, 0xFF, bytes));
  OK(hipDeviceSynchronize());
  return pointer;
}

static void fetch(void* to, const void* from, size_t bytes) {
  OK(hipDeviceSynchronize());
  OK(hipMemcpy(to, from, bytes, hipMemcpyDeviceToHost));
}

static bool holds_pair(const void* pointer, float first, float second) {
  float values[2];
  fetch(values, pointer, sizeof values);
  return values[0] == first && values[1] == second;
}

/* Two rows: of ones with a 5 at position 1000, and of twos. */
static void* long_rows(void) {
  static float rows[2 * DEPTH];
  for (int i = 0; i < 2 * DEPTH; ++i) rows[i] = i < DEPTH ? 1 : 2;
  rows[1000] = 5;
  return on_device(rows, sizeof rows);
}

typedef struct {
  miopenReduceTensorDescriptor_t reduction;
  miopenTensorDescriptor_t a;
  miopenTensorDescriptor_t c;
} Call;

static Call create(int operation, int rank, const int* a_dims, const int* c_dims) {
  Call call;
  OK(miopenCreateReduceTensorDescriptor(&call.reduction));
  OK(miopenCreateTensorDescriptor(&call.a));
  OK(miopenCreateTensorDescriptor(&call.c));
  OK(miopenSetReduceTensorDescriptor(call.reduction, (miopenReduceTensorOp_t)operation, miopenFloat,
                                     MIOPEN_PROPAGATE_NAN, MIOPEN_REDUCE_TENSOR_FLATTENED_INDICES,
                                     MIOPEN_32BIT_INDICES));
  OK(miopenSetTensorDescriptor(call.a, miopenFloat, rank, a_dims, NULL));
  OK(miopenSetTensorDescriptor(call.c, miopenFloat, rank, c_dims, NULL));
  return call;
}

static Call create_over_rows(int operation, int length) {
  return create(operation, 3, (int[]){2, length, 1}, (int[]){2, 1, 1});
}

static void destroy(Call call) {
  OK(miopenDestroyTensorDescriptor(call.c));
  OK(miopenDestroyTensorDescriptor(call.a));
  OK(miopenDestroyReduceTensorDescriptor(call.reduction));
}

static size_t workspace_size(miopenHandle_t handle, Call call) {
  size_t bytes = 0;
  OK(miopenGetReductionWorkspaceSize(handle, call.reduction, call.a, call.c, &bytes));
  return bytes;
}

/* With descriptors of its own, an output of NaNs, and no workspace where the size is 0. */
static void reduce_once(miopenHandle_t handle, Call call, const void* a, float first,
                        float second) {
  size_t indices_bytes = 1;
  OK(miopenGetReductionIndicesSize(handle, call.reduction, call.a, call.c, &indices_bytes));
  CHECK(indices_bytes == 0);
  const size_t bytes = workspace_size(handle, call);
  void* workspace = on_device(NULL, bytes);
  void* c = on_device(NULL, 2 * sizeof(float));
  OK(miopenReduceTensor(handle, call.reduction, NULL, 0, workspace, bytes, &one, call.a, a, &zero,
                        call.c, c));
  CHECK(holds_pair(c, first, second));
  destroy(call);
  OK(hipFree(c));
  OK(hipFree(workspace));
}

static void as_onnxruntime(miopenHandle_t handle) {
  const float values[] = {-1, 3, 5, 7, 1, 2, 3, 4};
  void* a = on_device(values, sizeof values);
  reduce_once(handle, create_over_rows(MIOPEN_REDUCE_TENSOR_AVG, 4), a, 3.5F, 2.5F);
  reduce_once(handle,
              create(MIOPEN_REDUCE_TENSOR_ADD, 8, (int[]){2, 1, 1, 1, 2, 1, 1, 2},
                     (int[]){1, 1, 1, 1, 2, 1, 1, 1}),
              a, 5, 19);
  reduce_once(handle, create_over_rows(MIOPEN_REDUCE_TENSOR_NORM1, 1), a, 1, 3);
  reduce_once(handle, create(MIOPEN_REDUCE_TENSOR_ADD, 1, (int[]){2}, (int[]){2}), a, -1, 3);
  OK(hipFree(a));

  /* MAX with indices, in the smaller workspace of ADD. */
  const Call sum = create_over_rows(MIOPEN_REDUCE_TENSOR_ADD, DEPTH);
  const Call max = create_over_rows(MIOPEN_REDUCE_TENSOR_MAX, DEPTH);
  const size_t bytes = workspace_size(handle, sum);
  CHECK(bytes < workspace_size(handle, max));
  int32_t at[2];
  a = long_rows();
  void* workspace = on_device(NULL, bytes);
  void* indices = on_device(NULL, sizeof at);
  void* c = on_device(NULL, 2 * sizeof(float));
  OK(miopenReduceTensor(handle, max.reduction, indices, sizeof at, workspace, bytes, &one, max.a, a,
                        &zero, max.c, c));
  fetch(at, indices, sizeof at);
  CHECK(holds_pair(c, 5, 2) && at[0] == 1000 && at[1] == 0);
  destroy(sum);
  destroy(max);
  OK(hipFree(a) || hipFree(workspace) || hipFree(indices) || hipFree(c));
}

static void as_onednn(miopenHandle_t handle) {
  /* The sums of the even and of the odd elements, as doubles with a gap between them. */
  const int a_dims[] = {2, DEPTH};
  const int c_dims[] = {2, 1};
  const Call call = create(MIOPEN_REDUCE_TENSOR_ADD, 2, a_dims, c_dims);
  OK(miopenSetTensorDescriptor(call.a, miopenFloat, 2, a_dims, (int[]){1, 2}));
  OK(miopenSetTensorDescriptor(call.c, miopenDouble, 2, c_dims, (int[]){2, 1}));
  miopenHandle_t other = NULL;
  OK(miopenCreate(&other));
  const size_t bytes = workspace_size(other, call);
  OK(miopenDestroy(other));
  CHECK(bytes > 0);

  double sums[3];
  void* a = long_rows();
  char* workspace = on_device(NULL, bytes + 3);
  void* c = on_device(NULL, sizeof sums);
  OK(miopenReduceTensor(handle, call.reduction, NULL, 0, workspace + 3, bytes, &one, call.a, a,
                        &zero, call.c, c));
  fetch(sums, c, sizeof sums);
  CHECK(sums[0] == 1.5 * DEPTH + 4 && isnan(sums[1]) && sums[2] == 1.5 * DEPTH);
  destroy(call);
  OK(hipFree(a) || hipFree(workspace) || hipFree(c));
}

static void as_flexflow(miopenHandle_t handle) {
  const Call call = create_over_rows(MIOPEN_REDUCE_TENSOR_ADD, DEPTH);
  void* a = long_rows();
  void* c = on_device((float[]){10, 10}, 2 * sizeof(float));
  const float alphas[] = {1, 1, -1};
  for (int i = 0; i < 3; ++i) {
    hipStream_t stream = NULL;
    OK(hipStreamCreate(&stream));
    OK(miopenSetStream(handle, stream));
    /* The size is whatever it has for everything, and may come without a pointer. */
    OK(miopenReduceTensor(handle, call.reduction, NULL, 0, NULL, (size_t)i << 30, &alphas[i],
                          call.a, a, &one, call.c, c));
    OK(hipStreamSynchronize(stream));
    OK(miopenSetStream(handle, NULL));
    OK(hipStreamDestroy(stream));
  }
  CHECK(holds_pair(c, DEPTH + 14, 2 * DEPTH + 10));
#ifdef KEEPS_MIOPEN
  OK(miopenSetTensor(handle, call.c, c, &one));
  CHECK(holds_pair(c, 1, 1));
#endif
  destroy(call);
  OK(hipFree(a) || hipFree(c));
}

typedef miopenStatus_t Reduce(miopenHandle_t, miopenReduceTensorDescriptor_t, void*, size_t, void*,
                              size_t, const void*, miopenTensorDescriptor_t, const void*,
                              const void*, miopenTensorDescriptor_t, void*);

static void as_a_translation_layer(miopenHandle_t handle) {
  enum { CUDNN_MUL_NO_ZEROS = 8 };
  Reduce* reduce = NULL;
  *(void**)&reduce = dlsym(RTLD_DEFAULT, "miopenReduceTensor");
  CHECK(reduce != NULL);
  const Call call = create_over_rows(CUDNN_MUL_NO_ZEROS, 3);
  const float values[] = {2, 0, -4, 0, 0, 0};
  void* a = on_device(values, sizeof values);
  void* c = on_device(NULL, 2 * sizeof(float));
  OK(reduce(handle, call.reduction, NULL, 0, NULL, 0, &one, call.a, a, &zero, call.c, c));
  CHECK(holds_pair(c, -8, 1));
  destroy(call);
  OK(hipFree(a) || hipFree(c));
}

/* MIOpen's getters give 32 bits of a stride. The reduction must use all of it, or refuse. */
static void with_a_vast_stride(miopenHandle_t handle) {
  const Call call = create_over_rows(MIOPEN_REDUCE_TENSOR_ADD, 2);
  size_t bytes = 0;
  OK(miopenSetTensorDescriptorV2(call.a, miopenFloat, 3, (size_t[]){2, 2, 1},
                                 (size_t[]){3000000000, 1, 1}));
  OK(miopenGetReductionWorkspaceSize(handle, call.reduction, call.a, call.c, &bytes));
  OK(miopenSetTensorDescriptorV2(call.a, miopenFloat, 3, (size_t[]){2, 2, 1},
                                 (size_t[]){5000000000, 1, 1}));
  const miopenStatus_t status =
      miopenGetReductionWorkspaceSize(handle, call.reduction, call.a, call.c, &bytes);
#ifdef KEEPS_MIOPEN
  CHECK(status == miopenStatusNotImplemented);
#else
  OK(status);
#endif
  destroy(call);
}

/* Over one channel, with a scale and a bias of 1 and an epsilon of 3. */
static miopenStatus_t train(miopenHandle_t handle, int samples, const void* x, void* y) {
  float alpha = 1;
  float beta = 0;
  /* Its A and C describe x and the parameters. */
  const Call call =
      create(MIOPEN_REDUCE_TENSOR_ADD, 4, (int[]){samples, 1, 1, 1}, (int[]){1, 1, 1, 1});
  void* ones = on_device(&one, sizeof one);
  const miopenStatus_t status = miopenBatchNormalizationForwardTraining(
      handle, miopenBNSpatial, &alpha, &beta, call.a, x, call.a, y, call.c, ones, ones, 0.1, NULL,
      NULL, 3, NULL, NULL);
  destroy(call);
  OK(hipFree(ones));
  return status;
}

static void as_pytorch(miopenHandle_t handle) {
  float values[2];
  void* x = on_device((float[]){4, 6}, sizeof values);
  void* y = on_device(NULL, sizeof values);
  OK(train(handle, 2, x, y));
  fetch(values, y, sizeof values);
  CHECK(values[0] > 0.4999F && values[0] < 0.5001F && values[1] > 1.4999F && values[1] < 1.5001F);
#ifdef KEEPS_MIOPEN
  CHECK(train(handle, 1, x, y) == miopenStatusGpuOperationsSkipped);
#else
  CHECK(train(handle, 1, x, y) == miopenStatusNotImplemented);
#endif
  OK(hipFree(x) || hipFree(y));
}

int run_client(void) {
  miopenHandle_t handle = NULL;
  OK(miopenCreate(&handle));
  as_onnxruntime(handle);
  as_onednn(handle);
  as_flexflow(handle);
  as_a_translation_layer(handle);
  with_a_vast_stride(handle);
  as_pytorch(handle);
  OK(miopenDestroy(handle));
  puts("every habit is served");
  return 0;
}
