// Each operation turns the options into a problem on random data, or into the jobs on a file.
#pragma once

#include "tools/driver/conversion.hpp"
#include "tools/driver/options.hpp"

#include <stdexcept>

namespace kernels::driver {

Problem reduce(const Options& options, const TensorDescriptor& x);
Conversion reduce(const Options& options, const Reader& input);

Problem batchnorm(const Options& options, const TensorDescriptor& x);
Conversion batchnorm(const Options& options, const Reader& input);

Problem quantize(const Options& options, const TensorDescriptor& x);
Conversion quantize(const Options& options, const Reader& input);

/// `y` is the tensor to restore.
Problem dequantize(const Options& options, const TensorDescriptor& y);
Conversion dequantize(const Options& options, const Reader& input);

/// `Source` is the tensor of random data, or the file.
template <class Source>
auto prepare(const Options& options, const Source& source) {
  switch (options.command) {
    case Command::reduce: return reduce(options, source);
    case Command::batchnorm: return batchnorm(options, source);
    case Command::quantize: return quantize(options, source);
    case Command::dequantize: return dequantize(options, source);
    case Command::replay: break;
  }
  throw std::logic_error("replay has no problem of its own");
}

inline Problem random_problem(const Options& options) {
  const TensorDescriptor x(options.type, options.dims, options.layout);
  return prepare(options, x);
}

/// The inputs that the flags give.
Tensors given_inputs(const Options& options);

/// Refuses a file that `quantize` wrote, whose bytes mean nothing as numbers.
void require_unquantized(const Reader& input);

}  // namespace kernels::driver
