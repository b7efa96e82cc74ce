// Runs a batchnorm call on its handle. Any exception but LaunchError means that nothing was
// written.
#pragma once

#include "src/miopen/batchnorm/translate.hpp"

namespace kernels::miopen {

/// The runtime refused a kernel, perhaps after it had taken others of the same call.
class LaunchError : public Error {
 public:
  using Error::Error;
};

/// `function` names the call in the log. As in MIOpen, a pair of statistics counts only where both
/// its pointers are given.
void run(const char* function, miopenHandle_t handle, Layer layer,
         BatchnormTrainingArguments arguments);
/// Without statistics, it takes the batch's.
void run(const char* function, miopenHandle_t handle, const Layer& layer,
         const BatchnormInferenceArguments& arguments);
void run(const char* function, miopenHandle_t handle, Layer layer,
         BatchnormBackwardArguments arguments);

}  // namespace kernels::miopen
