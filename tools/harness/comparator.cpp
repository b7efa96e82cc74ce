#include "tools/harness/comparator.hpp"

#include "src/reference/values.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace kernels::tools {

void Verdict::include(const Verdict& other) {
  if (ok()) mismatch = other.mismatch;
  greatest_error = std::max(greatest_error, other.greatest_error);
}

Verdict compare_bytes(const std::string& name, const Tensor& actual, const Tensor& expected) {
  if (actual.bytes == expected.bytes) return {};
  const auto [got, wanted] =
      std::mismatch(actual.bytes.begin(), actual.bytes.end(), expected.bytes.begin());
  return {fmt::format("byte {} of {} is {:#04x}, but should be {:#04x}", got - actual.bytes.begin(),
                      name, *got, *wanted)};
}

Verdict compare_gaps(const std::string& name, const Tensor& actual, const Tensor& before) {
  const int size = bits_of(actual.descriptor.data_type()) / 8;
  Tensor expected = before;
  actual.elements().for_all([&](int64_t /*position*/, const auto& offsets) {
    std::copy_n(&actual.bytes[offsets[0] * size], size, &expected.bytes[offsets[0] * size]);
  });
  return compare_bytes(name + ", in a gap,", actual, expected);
}

Energies energies(const Tensor& original, const Tensor& restored) {
  Energies sums;
  const reference::Space<1> elements = original.elements();
  elements.for_each(0, elements.size(), [&](int64_t position, const auto& offsets) {
    const double value = original.at(offsets[0]);
    const double error = restored.at(position) - value;
    sums.signal += value * value;
    sums.noise += error * error;
  });
  return sums;
}

Comparator::Comparator(std::string name, const Tensor& actual, const Tensor& expected)
    : name_(std::move(name)), actual_(actual), expected_(expected) {}

void Comparator::examine(int64_t offset, double bound) {
  const double actual = actual_.at(offset);
  const double expected = expected_.at(offset);
  // The bound of a result that is not finite may be NaN.
  if (!std::isfinite(expected) || std::isnan(bound)) bound = 0;

  const double error = std::fabs(actual - expected);
  double greatest = greatest_error_;
  while (std::isfinite(error) && error > greatest &&
         !greatest_error_.compare_exchange_weak(greatest, error)) {
  }

  // Rounding the ends takes most of a check's time, and cannot move them past a stored value.
  if (expected - bound <= actual && actual <= expected + bound) return;
  const DataType type = actual_.descriptor.data_type();
  const double low = reference::rounded_to(type, expected - bound);
  const double high = reference::rounded_to(type, expected + bound);
  if (std::isnan(low) ? std::isnan(actual) : low <= actual && actual <= high) return;
  std::call_once(reported_, [&] {
    mismatch_ = fmt::format("{} at offset {} is {}, but should be {} within {:.3g}", name_, offset,
                            actual, expected, bound);
  });
}

}  // namespace kernels::tools
