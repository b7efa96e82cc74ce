#pragma once

#include <gtest/gtest.h>
#include <kernels/kernels.hpp>

#include "tools/harness/check.hpp"
#include "tools/harness/device.hpp"
#include "tools/harness/random.hpp"
#include "tools/harness/timing.hpp"

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <limits>
#include <sstream>
#include <string>
#include <vector>

namespace kernels::tests {

using enum DataType;
using std::int64_t;
using tools::Bytes;
using tools::Placement;
using tools::Problem;
using tools::Random;
using tools::reverse_of;
using tools::Tensor;
using tools::Tensors;
using Values = std::vector<double>;

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();

inline constexpr StatusCode not_set = StatusCode::attribute_not_set;
inline constexpr StatusCode invalid = StatusCode::invalid_value;
inline constexpr StatusCode unsupported = StatusCode::not_supported;

/// Asks for an optional tensor, and leaves its type and shape to be inferred.
inline const TensorDescriptor wanted;

/// What only a GPU has the speed for. CTest labels each suite whose name ends like this one's.
class Gpu : public testing::Test {
 protected:
  void SetUp() override {
    if (tools::emulated) GTEST_SKIP() << "This test needs a GPU.";
  }
};

/// Runs the kernels inside guard bands, and holds them to the reference.
inline Tensors run_checked(const Problem& problem, const Tensors& inputs,
                           const Placement& placement = {}) {
  Tensors outputs = run(problem, inputs, placement);
  EXPECT_EQ(check(problem, inputs, outputs).mismatch, "") << problem.statement() << "\n"
                                                          << problem.schedule();
  return outputs;
}

/// The outputs of the kernels and of the reference, to hold both to values worked out on paper.
inline std::vector<Tensors> both(const Problem& problem, const Tensors& inputs,
                                 const Placement& placement = {}) {
  return {run_checked(problem, inputs, placement), problem.reference(inputs)};
}

/// `share` allows for the digits that the expected values leave out.
inline testing::AssertionResult holds(const Tensor& tensor, const Values& expected,
                                      double share = 0) {
  const Values actual = tensor.values();
  if (actual.size() != expected.size())
    return testing::AssertionFailure() << "it has " << actual.size() << " values";
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const bool near = std::isfinite(expected[i]) &&
                      std::fabs(actual[i] - expected[i]) <= share * std::fabs(expected[i]);
    if (near || actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i])))
      continue;
    return testing::AssertionFailure()
           << "value " << i << " is " << actual[i] << ", not " << expected[i];
  }
  return testing::AssertionSuccess();
}

inline testing::AssertionResult same_bits(const Tensors& actual, const Tensors& expected) {
  for (const auto& [name, tensor] : expected) {
    if (actual.at(name).bytes != tensor.bytes)
      return testing::AssertionFailure() << name << " differs";
  }
  return testing::AssertionSuccess();
}

inline testing::AssertionResult refused(const Status& status, StatusCode code,
                                        const std::string& field) {
  if (status.code() == code && status.message().find(field) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the status is " << status;
}

/// Whether describe() has these words.
inline testing::AssertionResult scheduled_as(const Problem& problem, const std::string& words) {
  const std::string schedule = problem.schedule();
  return testing::AssertionResult(schedule.find(words) != std::string::npos) << schedule;
}

inline std::string contents_of(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

inline Tensor filled(const TensorDescriptor& shape, double value) {
  Tensor tensor(shape);
  tensor.elements().for_all(
      [&](int64_t /*position*/, const auto& offsets) { tensor.set(offsets[0], value); });
  return tensor;
}

/// Stops at the first seed that fails. KERNELS_TEST_SEED moves on to other problems.
inline void for_seeds(std::uint64_t count, const std::function<void(Random&)>& body) {
  const char* given = std::getenv("KERNELS_TEST_SEED");
  const std::uint64_t first = given == nullptr ? 0 : std::stoull(given);
  for (std::uint64_t seed = first; seed < first + count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("KERNELS_TEST_SEED=" + std::to_string(seed));
    Random random(seed);
    body(random);
  }
}

/// Extents around the sizes of packs, wavefronts and blocks, with about `most` elements at most.
inline Dims random_dims(Random& random, int rank, int64_t most) {
  Dims dims(static_cast<std::size_t>(rank));
  for (const int d : random.permutation(rank)) {
    const int64_t extent = random.pick(
        {random.between(1, 4), random.between(1, 40), 8 * random.between(1, 16),
         (int64_t{16} << random.between(0, 7)) + random.between(-1, 1), random.between(1, most)});
    dims[d] = extent <= most ? extent : random.between(1, most);
    most /= dims[d];
  }
  return dims;
}

/// Row-major, permuted, or permuted with gaps.
inline Dims random_strides(Random& random, const Dims& dims) {
  if (random.one_in(3)) return TensorDescriptor(f32, dims).strides();
  Dims gaps(dims.size());
  if (random.one_in(3)) {
    for (int64_t& gap : gaps) gap = random.pick({0, 0, 1, 3, 8});
  }
  Dims strides = tools::strides_in(dims, random.permutation(static_cast<int>(dims.size())), gaps);
  const int step = random.one_in(12) ? random.pick({2, 3, 17}) : 1;
  for (int64_t& stride : strides) stride *= step;
  return strides;
}

/// Half of the time, every pointer gets an alignment of its own.
inline Placement random_placement(Random& random, const Problem& problem) {
  Placement placement{.shifts = {{"workspace", static_cast<int>(random.between(0, 15))}}};
  if (random.one_in(2)) return placement;
  const bool alike = random.one_in(2);
  const auto common = static_cast<int>(random.between(1, 7));
  for (const tools::Operand& operand : problem.operands()) {
    placement.shifts[operand.name] = alike ? common : static_cast<int>(random.between(0, 7));
  }
  return placement;
}

inline PlanOptions random_options(Random& random) {
  if (!random.one_in(4)) return {};
  return {.max_workspace_bytes = random.pick<std::size_t>({0, 100, 5000})};
}

/// Replaces a few values with ones that need care.
inline void sprinkle(Random& random, Tensor& tensor, std::initializer_list<double> values) {
  const int64_t count = std::ssize(tensor.bytes) * 8 / bits_of(tensor.descriptor.data_type());
  for (int64_t left = count == 0 ? 0 : random.pick<int64_t>({1, 4, count / 3}); left > 0; --left) {
    tensor.set(random.between(0, count - 1), random.pick(values));
  }
}

}  // namespace kernels::tests
