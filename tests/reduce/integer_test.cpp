// Reductions of integers and masks.
#include "src/reference/values.hpp"
#include "tests/support/reduction.hpp"

#include <algorithm>

namespace kernels::tests {
namespace {

using Integers = std::vector<int64_t>;

constexpr int64_t least = std::numeric_limits<int64_t>::min();
constexpr int64_t greatest = std::numeric_limits<int64_t>::max();
const TensorDescriptor as_i64(i64);

/// A double cannot hold these values.
void expect_i64(Mode mode, const Integers& values, int64_t y, int64_t index = -1) {
  Tensor x(TensorDescriptor(i64, {std::ssize(values)}));
  for (int64_t i = 0; i < std::ssize(values); ++i) reference::write(x.bytes.data(), i, values[i]);
  ReductionDescriptor d{.mode = mode, .x = x.descriptor, .y = as_i64, .axes = {0}};
  if (index >= 0) d.indices = wanted;
  SCOPED_TRACE(to_string(d));
  for (const Tensors& out : both(d, {{"x", x}})) {
    EXPECT_EQ(reference::read<int64_t>(out.at("y").bytes.data(), 0), y);
    if (d.indices) {
      EXPECT_EQ(out.at("indices").at(0), index);
    }
  }
}

TEST(IntegerReduction, EveryBitOfI64Counts) {
  constexpr int64_t big = (int64_t{1} << 60) + 1;
  expect_i64(Mode::add, {big, big, 1}, 2 * big + 1);
  expect_i64(Mode::norm1, {big, -big, -1}, 2 * big + 1);
  expect_i64(Mode::mul, {big, -3}, -3 * big);
  expect_i64(Mode::mul_no_zeros, {big, 0, 3}, 3 * big);
  expect_i64(Mode::sum_squares, {3'000'000'001, -2}, 9'000'000'006'000'000'005);
  expect_i64(Mode::max, {big, big + 1, big}, big + 1, 1);
  expect_i64(Mode::min, {big, big - 1, big}, big - 1, 1);
  expect_i64(Mode::amax, {big, -big - 1}, big + 1, 1);
  expect_i64(Mode::max, {least, least}, least, 0);
  expect_i64(Mode::min, {greatest, greatest}, greatest, 0);
}

TEST(IntegerReduction, ResultsWrapPast64Bits) {
  expect_i64(Mode::add, {greatest, 1}, least);
  expect_i64(Mode::add, {greatest, greatest, least, least}, -2);
  expect_i64(Mode::norm1, {least, 5}, least + 5);
  expect_i64(Mode::mul, Integers(64, 2), 0);
  expect_i64(Mode::mul, {greatest, 3}, greatest - 2);
  expect_i64(Mode::sum_squares, {int64_t{1} << 32, 3}, 9);
}

TEST(IntegerReduction, TheLeastIntegerHasTheGreatestMagnitude) {
  expect_i64(Mode::amax, {greatest, least}, greatest, 1);
  expect({.mode = Mode::amax, .y = as_i64}, row({2147483647, -2147483648}, i32),
         {{2147483648}, {1}});
  expect({.mode = Mode::amax, .y = TensorDescriptor(i32)}, row({-128, 127}, i8), {{128}, {0}});
}

TEST(IntegerReduction, NothingWrapsInF64OrIntoANarrowerY) {
  const Tensor twos = filled({i32, {70}}, 2);
  expect({.mode = Mode::mul, .y = TensorDescriptor(i32)}, twos, {{2147483647}});
  expect({.mode = Mode::mul, .y = TensorDescriptor(f64)}, twos, {{0x1p70}});
  expect({.mode = Mode::mul, .y = as_i64, .compute_type = f64}, twos, {{0x1p63}});
  expect({.mode = Mode::sum_squares, .y = TensorDescriptor(i32)}, filled({i32, {4}}, -0x1p31),
         {{2147483647}});
  expect({.mode = Mode::avg, .y = TensorDescriptor(f64)}, filled({i64, {8}}, 0x1p62), {{0x1p62}});
}

TEST(IntegerReduction, StoresAreRoundedAndSaturated) {
  expect({.mode = Mode::add, .y = as_i64}, row({2147483647, 2147483647, 1}, i32), {{4294967295}});
  expect({.mode = Mode::add, .y = TensorDescriptor(i8)}, row({100, 100}, i8), {{127}});
  expect({.mode = Mode::add, .y = TensorDescriptor(u8)}, row({-100, 1}, i8), {{0}});
  expect({.mode = Mode::avg, .y = TensorDescriptor(f64)}, row({0, 1, 0, 1}, i32), {{0.5}});
  expect({.mode = Mode::avg, .y = TensorDescriptor(i32)}, Tensor({i32, {2, 2}}, {1, 2, 2, 3}),
         {{2, 2}});
}

TEST(IntegerReduction, ExtremesOfNothingAreTheLimitsOfY) {
  const auto none = [](DataType type) { return Tensor(TensorDescriptor(type, {1, 0})); };
  expect({.mode = Mode::max}, none(i8), {{-128}, {0}});
  expect({.mode = Mode::min}, none(u8), {{255}});
  expect({.mode = Mode::max, .y = as_i64}, none(u8), {{-0x1p63}});
  expect({.mode = Mode::min, .y = TensorDescriptor(f32)}, none(i64), {{inf}});
  expect({.mode = Mode::amax, .y = as_i64}, none(i32), {{0}});
  expect({.mode = Mode::max}, none(boolean), {{0}});
  expect({.mode = Mode::min}, none(boolean), {{1}});
}

// Each output has one element that differs from the rest, at a position of its own.
TEST(IntegerReduction, OneByteDecidesInEveryTraversal) {
  for (const auto& [dims, axis] : shapes_of_every_traversal()) {
    const int64_t outputs = dims[1 - axis];
    const auto size = static_cast<double>(dims[axis]);
    Values positions;
    for (int64_t i = 0; i < outputs; ++i)
      positions.push_back(static_cast<double>((dims[axis] - 1 + i * 37) % dims[axis]));
    const auto expect_of = [&](Mode mode, DataType type, int rest, int odd, double y) {
      Tensor x(TensorDescriptor(type, dims));
      std::ranges::fill(x.bytes, rest);
      const Dims& strides = x.descriptor.strides();
      for (int64_t i = 0; i < outputs; ++i)
        x.bytes[i * strides[1 - axis] + static_cast<int64_t>(positions[i]) * strides[axis]] = odd;
      const ReductionDescriptor d{.mode = mode, .y = as_i64, .axes = {axis}};
      expect(d, x, {Values(outputs, y)});
      if (mode == Mode::min || mode == Mode::max || mode == Mode::amax)
        expect(d, x, {Values(outputs, y), positions});
    };
    expect_of(Mode::max, boolean, 0, 1, 1);
    expect_of(Mode::min, boolean, 1, 0, 0);
    // Any byte but 0 is true.
    expect_of(Mode::add, boolean, 0xFF, 0, size - 1);
    expect_of(Mode::max, boolean, 0, 0x80, 1);
    expect_of(Mode::add, u8, 255, 0, 255 * (size - 1));
    expect_of(Mode::min, u8, 255, 127, 127);
    expect_of(Mode::add, i8, -128, 127, 127 - 128 * (size - 1));
    expect_of(Mode::norm1, i8, -128, 127, 127 + 128 * (size - 1));
    expect_of(Mode::max, i8, -128, -127, -127);
    expect_of(Mode::min, i8, 127, -1, -1);
    expect_of(Mode::amax, i8, 127, -128, 128);
  }
}

TEST(IntegerReduction, ComputeTypeFollowsTheModeAndY) {
  const auto planned = [](Mode mode, DataType x, DataType y, DataType compute_type = unset) {
    return make_plan(ReductionDescriptor{.mode = mode,
                                         .x = {x, {4}},
                                         .y = TensorDescriptor(y),
                                         .axes = {0},
                                         .compute_type = compute_type});
  };
  EXPECT_EQ(planned(Mode::add, boolean, i32)->descriptor().compute_type, i64);
  EXPECT_EQ(planned(Mode::mul, i32, i64, f32)->descriptor().compute_type, i64);
  EXPECT_EQ(planned(Mode::mul, i32, i32)->descriptor().compute_type, f64);
  EXPECT_EQ(planned(Mode::avg, i32, i64)->descriptor().compute_type, f64);
  EXPECT_TRUE(refused(planned(Mode::add, f32, i64, i64).status(), unsupported, "compute_type"));
  EXPECT_TRUE(refused(planned(Mode::avg, i32, i64, i64).status(), unsupported, "compute_type"));
  EXPECT_TRUE(
      refused(planned(Mode::max, i8, boolean).status(), unsupported, "y has the type bool"));
}

}  // namespace
}  // namespace kernels::tests
