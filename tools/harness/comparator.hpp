// Compares one output with what the reference gave.
#pragma once

#include "tools/harness/tensor.hpp"

#include <atomic>
#include <mutex>
#include <string>

namespace kernels::tools {

struct Verdict {
  /// Where a result is wrong, and how. Empty when all are right.
  std::string mismatch;
  /// The greatest distance from the reference, the store's rounding included.
  double greatest_error = 0;

  bool ok() const { return mismatch.empty(); }
  void include(const Verdict& other);
};

/// Every byte must agree, gaps included.
Verdict compare_bytes(const std::string& name, const Tensor& actual, const Tensor& expected);

/// Memory between a tensor's elements must be as it was.
Verdict compare_gaps(const std::string& name, const Tensor& actual, const Tensor& before);

/// The sums of the squares of the original values, and of the errors.
struct Energies {
  double signal = 0;
  double noise = 0;
};
/// `restored` is row-major.
Energies energies(const Tensor& original, const Tensor& restored);

/// Takes the elements of two tensors with equal strides, from any number of threads.
class Comparator {
 public:
  Comparator(std::string name, const Tensor& actual, const Tensor& expected);

  /// An element is right if some value within `bound` of the expected one is stored as it. So the
  /// store gets no tolerance of its own, and overflow and saturation need no special rule.
  void examine(int64_t offset, double bound);

  Verdict verdict() const { return {mismatch_, greatest_error_}; }

 private:
  std::string name_;
  const Tensor& actual_;
  const Tensor& expected_;
  std::atomic<double> greatest_error_ = 0;
  std::once_flag reported_;
  std::string mismatch_;
};

}  // namespace kernels::tools
