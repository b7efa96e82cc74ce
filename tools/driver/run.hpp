// Runs, checks, times and reports problems.
#pragma once

#include "tools/harness/problem.hpp"

#include <optional>
#include <string>

namespace kernels::driver {

using tools::Problem;
using tools::Tensor;
using tools::Tensors;

inline constexpr const char* unprinted = "cannot write the standard output";

/// Throws BadInput where the standard output cannot be written.
void flush_report();
void introduce_device();
/// As a document of one line.
void print_json(const Operation& operation);
/// Its type and dims.
std::string summary_of(const TensorDescriptor& tensor);

/// Of a quantization, in decibels. It is infinite where the values are exact.
double signal_to_noise(const QuantizeDescriptor& d, const Tensors& inputs, const Tensors& outputs);
std::string noise_in_words(double decibels);

/// The outputs, if they are right. It prints only a wrong result.
std::optional<Tensors> run_quietly(const Problem& problem, const Tensors& inputs);
/// The outputs, if they are right. It prints the kernels, the error and the time.
std::optional<Tensors> examine(const Problem& problem, const Tensors& inputs);
/// Whether the result was right.
bool run_on_random_data(const Problem& problem, const Tensors& given);

}  // namespace kernels::driver
