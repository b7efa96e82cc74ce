// Runs problems through MIOpen's functions, whichever library answers them.
#pragma once

#include "src/reduce/modes.hpp"
#include "tests/support/batchnorm.hpp"
#include "tools/harness/miopen.hpp"

namespace kernels::tests {

using detail::selects;
using tools::DeviceTensors;
using tools::MiopenBatchnorm;
using tools::MiopenHandle;
using tools::MiopenReduction;
using Form = MiopenBatchnorm::Form;

inline constexpr auto success = miopenStatusSuccess;
inline constexpr auto bad_parameter = miopenStatusBadParm;

inline miopenStatus_t call_miopen(miopenHandle_t handle, const Problem& problem,
                                  const DeviceTensors& tensors, Form form = Form::plain) {
  if (problem.as<ReductionDescriptor>() != nullptr)
    return MiopenReduction(problem).run(handle, tensors.pointers(), tensors.workspace());
  return MiopenBatchnorm(problem, form).run(handle, tensors.pointers());
}

/// Runs a problem within guard bands, and holds it to the reference.
inline Tensors run_as_miopen(const Problem& problem, const Tensors& inputs,
                             const Placement& placement = {}, Form form = Form::plain) {
  const MiopenHandle handle;
  const DeviceTensors tensors(problem, inputs, placement);
  EXPECT_EQ(call_miopen(handle.get(), problem, tensors, form), success) << problem.statement();
  Tensors outputs = tensors.outputs();
  EXPECT_EQ(check(problem, inputs, outputs).mismatch, "") << problem.statement();
  return outputs;
}

/// Each of MIOpen's batchnorm calls, with and without each pair of statistics that it may lack.
inline std::vector<Problem> batchnorm_calls(const TensorDescriptor& x, BatchnormMode mode,
                                            Layout layout) {
  // MIOpen pairs a parameter with a sample by their positions in memory.
  Dims dims = x.dims();
  dims[0] = 1;
  if (mode == BatchnormMode::spatial) std::fill(dims.begin() + 2, dims.end(), 1);
  const TensorDescriptor p(f32, dims, layout);

  std::vector<Problem> problems = {BatchnormInferenceDescriptor{
      .mode = mode, .x = x, .scale = p, .bias = p, .mean = p, .variance = p, .epsilon = 0.01}};
  for (const OptionalTensor& saved : {OptionalTensor(), OptionalTensor(p)}) {
    for (const OptionalTensor& running : {OptionalTensor(), OptionalTensor(p)}) {
      problems.emplace_back(BatchnormTrainingDescriptor{.mode = mode,
                                                        .x = x,
                                                        .scale = p,
                                                        .bias = p,
                                                        .saved_mean = saved,
                                                        .saved_inv_std = saved,
                                                        .running_mean = running,
                                                        .running_variance = running,
                                                        .epsilon = 0.02},
                            BatchnormTrainingArguments{.momentum = 0.25});
    }
    problems.emplace_back(BatchnormBackwardDescriptor{.mode = mode,
                                                      .x = x,
                                                      .dy = x,
                                                      .scale = p,
                                                      .saved_mean = saved,
                                                      .saved_inv_std = saved,
                                                      .dscale = p,
                                                      .dbias = p,
                                                      .epsilon = 0.03});
  }
  return problems;
}

/// Over the three types, both modes and layouts, and the ranks given.
inline void for_each_batchnorm_call(std::initializer_list<Dims> shapes,
                                    const std::function<void(const Problem&)>& visit) {
  for (const Dims& dims : shapes) {
    for (const DataType type : {f32, f16, bf16}) {
      for (const Layout layout : {Layout::packed, Layout::channels_last}) {
        for (const BatchnormMode mode : {BatchnormMode::spatial, BatchnormMode::per_activation}) {
          for (const Problem& problem : batchnorm_calls({type, dims, layout}, mode, layout))
            visit(problem);
        }
      }
    }
  }
}

/// What `work` prints to stderr.
inline std::string stderr_of(const std::function<void()>& work) {
  testing::internal::CaptureStderr();
  EXPECT_NO_THROW(work());
  return testing::internal::GetCapturedStderr();
}

inline int count_of(const std::string& words, const std::string& text) {
  int count = 0;
  for (std::size_t at = text.find(words); at != text.npos; at = text.find(words, at + 1)) ++count;
  return count;
}

}  // namespace kernels::tests
