// Runs, checks, times and reports problems.
#pragma once

#include "tools/harness/problem.hpp"

#include <optional>
#include <string>

namespace kernels::driver {

using tools::Problem;
using tools::Tensor;
using tools::Tensors;

void introduce_device();
/// As a document of one line.
void print_json(const Operation& operation);
/// Its type and dims.
std::string summary_of(const TensorDescriptor& tensor);

/// The outputs, if they are right.
std::optional<Tensors> examine(const Problem& problem, const Tensors& inputs);
/// Whether the result was right.
bool run_on_random_data(const Problem& problem, const Tensors& given);

}  // namespace kernels::driver
