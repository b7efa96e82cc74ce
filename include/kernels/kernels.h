/* The C API, in libkernels_c.so. It is C99, and its ABI never breaks.
 *
 * Create a descriptor, set its attributes and finalize it, or read one from JSON. Then plan it, and
 * execute the plan with each tensor's pointer given by its uid. Attributes have the names of the
 * fields in the C++ headers: "mode", "x.dims", "activation.upper".
 *
 * A call that fails changes nothing, except that a descriptor or plan that it was to make is null.
 * Finalized descriptors and plans are safe to share among threads.
 */
#ifndef KERNELS_KERNELS_H
#define KERNELS_KERNELS_H

#include <kernels/version.h>

#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)
#ifdef __cplusplus
extern "C" {
#endif
/* NOLINTBEGIN(modernize-use-using): this is C */

typedef int32_t kernels_status;
enum {
  KERNELS_SUCCESS = 0,
  KERNELS_ATTRIBUTE_NOT_SET = 1, /* A tensor, mode or block size is missing. */
  KERNELS_INVALID_VALUE = 2,     /* A value is null or out of range, or contradicts another. */
  KERNELS_NOT_SUPPORTED = 3,     /* There is no such attribute, or no kernel for the request. */
  KERNELS_DEVICE_ERROR = 4,      /* There is no GPU, or its runtime refused a call. */
  KERNELS_WRONG_STATE = 5,       /* A set after finalize, or any other use before it. */
  KERNELS_OUT_OF_MEMORY = 6,     /* Of the host. */
  KERNELS_INTERNAL_ERROR = 7
};

/* The type of an attribute's elements. */
typedef int32_t kernels_type;
enum {
  KERNELS_INT64 = 0,  /* Whole numbers, and 0 or 1 for flags. */
  KERNELS_DOUBLE = 1, /* Real numbers. */
  KERNELS_CHAR = 2    /* Names, and enumerators by their names: "f16", "relu". */
};

typedef struct kernels_descriptor kernels_descriptor;
typedef struct kernels_plan kernels_plan;

/* Why this thread's latest failed call failed. It is valid until the next one fails. */
const char* kernels_last_error(void);

/* `kind` is that of an operation, such as "reduction" or "quantize", or else "plan_options". */
kernels_status kernels_descriptor_create(const char* kind, kernels_descriptor** descriptor);
/* Takes null too. */
void kernels_descriptor_destroy(kernels_descriptor* descriptor);

/* Copies `count` elements. A count of 0 unsets an optional attribute. A string's count may include
 * its terminator. */
kernels_status kernels_descriptor_set(kernels_descriptor* descriptor, const char* name,
                                      kernels_type type, size_t count, const void* elements);

/* Validates the descriptor, which can then be read but no longer changed. Needs no GPU. */
kernels_status kernels_descriptor_finalize(kernels_descriptor* descriptor);

/* With null `elements` or a `capacity` of 0, gives the count alone. Otherwise copies as many as
 * fit, and gives their count. An unset optional has the count 0. A string counts its terminator,
 * and has one even when it is cut short. `count` may be null where `elements` is not. */
kernels_status kernels_descriptor_get(const kernels_descriptor* descriptor, const char* name,
                                      kernels_type type, size_t capacity, size_t* count,
                                      void* elements);

/* Gives the JSON's size with its terminator, and unless `json` is null or `capacity` is 0, the
 * JSON. It is never cut short: too small a capacity is an error, which still gives the size. */
kernels_status kernels_descriptor_to_json(const kernels_descriptor* descriptor, size_t capacity,
                                          size_t* size, char* json);

/* Reads a terminated string: a document, or one of hipDNN's graphs. The descriptor is finalized. */
kernels_status kernels_descriptor_from_json(const char* json, kernels_descriptor** descriptor);

/* Plans for the current device. Every tensor needs a uid. `options` is null, or a finalized
 * descriptor of the kind "plan_options". The plan outlives both descriptors. */
kernels_status kernels_plan_create(const kernels_descriptor* descriptor,
                                   const kernels_descriptor* options, kernels_plan** plan);
/* Takes null too. */
void kernels_plan_destroy(kernels_plan* plan);

/* A new finalized descriptor, with every output's type, dims and strides inferred. */
kernels_status kernels_plan_descriptor(const kernels_plan* plan, kernels_descriptor** descriptor);
kernels_status kernels_plan_workspace_bytes(const kernels_plan* plan, size_t* bytes);

/* Enqueues the kernels, with the tensor of `uids[i]` at the device pointer `pointers[i]`. `stream`
 * is a hipStream_t, or null for the default one. */
kernels_status kernels_plan_execute(const kernels_plan* plan, size_t count, const int64_t* uids,
                                    void* const* pointers, void* workspace, size_t workspace_bytes,
                                    void* stream);

/* NOLINTEND(modernize-use-using) */
#ifdef __cplusplus
}
#endif
#pragma GCC visibility pop

#endif
