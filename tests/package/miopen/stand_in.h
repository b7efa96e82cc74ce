/* One of the functions that a program would keep MIOpen for. */
#pragma once

#include <miopen/miopen.h>

/* Fills a packed tensor of floats. */
miopenStatus_t miopenSetTensor(miopenHandle_t handle, miopenTensorDescriptor_t tensor, void* y,
                               const void* value);
