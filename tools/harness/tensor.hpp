// Tensors in host memory, for the driver, the benchmarks and the tests.
#pragma once

#include <kernels/batchnorm.hpp>
#include <kernels/tensor.hpp>

#include "src/reference/loops.hpp"

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace kernels::tools {

using std::int64_t;
using Bytes = std::vector<std::uint8_t>;

/// What memory holds before anything is written to it. In every floating type it is NaN.
inline constexpr std::uint8_t poison = 0xFF;

struct Tensor {
  Tensor() = default;
  /// Poisoned. The descriptor is complete.
  explicit Tensor(TensorDescriptor shape);
  /// From values in row-major order.
  Tensor(TensorDescriptor shape, const std::vector<double>& values);

  // These four take the types that a reduction takes.
  double at(int64_t offset) const;
  void set(int64_t offset, double value);
  /// In row-major order.
  std::vector<double> values() const;
  /// The same values with another type or other strides.
  Tensor converted(const TensorDescriptor& shape) const;

  /// The offset of every element, with positions in row-major order.
  reference::Space<1> elements() const;

  TensorDescriptor descriptor;
  Bytes bytes;
};

/// A problem's tensors, by their fields' names.
using Tensors = std::map<std::string, Tensor>;
using Pointers = std::map<std::string, void*>;

/// Whether packed elements of a type from f16 to i64 all have a magnitude below `limit`. NaN has
/// not.
bool all_below(double limit, DataType type, const Bytes& bytes);

/// The mean and inv_std of x's channels, as "saved_mean" and "saved_inv_std", by the reference.
Tensors batch_statistics(const Tensor& x, double epsilon,
                         BatchnormMode mode = BatchnormMode::spatial);

}  // namespace kernels::tools
