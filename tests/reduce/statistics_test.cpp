// The variance and logsumexp, on the values that break their textbook formulas.
#include "tests/support/reduction.hpp"

namespace kernels::tests {
namespace {

/// Each output's elements are `rest`, but for some that are spread evenly among them.
Tensor mostly(DataType type, const Dims& dims, int axis, double rest, const Values& others) {
  Tensor x = filled({type, dims}, rest);
  const Dims& strides = x.descriptor.strides();
  for (int64_t output = 0; output < dims[1 - axis]; ++output) {
    for (int64_t i = 0; i < std::ssize(others); ++i) {
      const int64_t position = (output + i * dims[axis] / std::ssize(others)) % dims[axis];
      x.set(output * strides[1 - axis] + position * strides[axis], others[i]);
    }
  }
  return x;
}

TEST(Variance, TakesItsCorrectionFromTheCount) {
  const Tensor x = row({1, 2, 3, 6});
  expect({.mode = Mode::variance}, x, {.y = {14.0 / 3}, .share = 3e-7, .mean = {3}});
  expect({.mode = Mode::variance, .correction = 0}, x, {.y = {3.5}, .share = 3e-7});
  expect({.mode = Mode::variance, .correction = 3.5}, x, {.y = {28}, .share = 3e-7});
  expect({.mode = Mode::variance, .correction = 5}, x, {{inf}});
  expect({.mode = Mode::variance}, row({7}), {.y = {nan}, .mean = {7}});
  expect({.mode = Mode::variance, .correction = 0}, row({7}), {{0}});
  expect({.mode = Mode::variance}, Tensor(TensorDescriptor(f32, {0})), {.y = {nan}, .mean = {nan}});
  expect({.mode = Mode::variance, .y = TensorDescriptor(f64)}, row({0, 1, 1, 0}, boolean),
         {.y = {1.0 / 3}, .share = 1e-15, .mean = {0.5}});
}

TEST(Variance, KeepsItsBoundWhereTheMeanIsManyDeviations) {
  for (const auto& [dims, axis] : shapes_of_every_traversal()) {
    for (const auto& [type, mean] : {std::pair{f32, 1e4}, {f32, -1e6}, {f64, 1e12}}) {
      const Problem problem(ReductionDescriptor{
          .mode = Mode::variance, .x = {type, dims}, .axes = {axis}, .mean = wanted});
      Tensors inputs = tools::random_inputs(problem);
      Tensor& x = inputs.at("x");
      for (int64_t i = 0; i < x.descriptor.element_count(); ++i) x.set(i, x.at(i) + mean);
      run_checked(problem, inputs);
    }
  }
}

TEST(Variance, SpecialValuesInEveryTraversal) {
  for (const auto& [dims, axis] : shapes_of_every_traversal()) {
    const auto expect_of = [&](double rest, const Values& others, double y, double mean) {
      const int64_t outputs = dims[1 - axis];
      expect({.mode = Mode::variance, .axes = {axis}}, mostly(f32, dims, axis, rest, others),
             {.y = Values(outputs, y), .share = 1e-5, .mean = Values(outputs, mean)});
    };
    const auto size = static_cast<double>(dims[axis]);
    expect_of(0x1.234566p126, {}, 0, 0x1.234566p126);
    expect_of(0, {1e9}, 1e18 / size, 1e9 / size);
    expect_of(0, {0x1p100}, inf, 0x1p100 / size);
    expect_of(1, {inf}, nan, nan);
    expect_of(1, {nan}, nan, nan);
  }
}

TEST(Variance, KeepsTheMeanWhereDeviationsPassTheRange) {
  for (const auto& [dims, axis] : shapes_of_every_traversal()) {
    for (const auto& [type, most] :
         {std::pair{f32, 0x1.Ep127}, {bf16, 0x1.Ep127}, {f64, 0x1.Ep1023}}) {
      const ReductionDescriptor variance{
          .mode = Mode::variance, .y = TensorDescriptor(type == f64 ? f64 : f32), .axes = {axis}};
      const auto size = static_cast<double>(dims[axis]);
      for (const int64_t lows : {int64_t{1}, dims[axis] / 3 + 1}) {
        const double mean = most * (1 - 2 * static_cast<double>(lows) / size);
        expect(variance, mostly(type, dims, axis, most, Values(lows, -most)),
               {.y = Values(dims[1 - axis], inf),
                .share = 1e-5,
                .mean = Values(dims[1 - axis], mean)});
      }
    }
  }
}

TEST(Variance, OptionsOfOtherModesAreRefused) {
  const auto status_of = [](ReductionDescriptor d) {
    d.x = {f32, {2, 3}};
    d.axes = {1};
    return infer(d).status();
  };
  EXPECT_TRUE(refused(status_of({.mode = Mode::avg, .mean = wanted}), invalid, "mean"));
  EXPECT_TRUE(refused(status_of({.mode = Mode::norm2, .correction = 0}), invalid, "correction"));
  EXPECT_TRUE(
      refused(status_of({.mode = Mode::variance, .correction = nan}), invalid, "correction"));
  EXPECT_TRUE(refused(status_of({.mode = Mode::variance, .indices = wanted}), invalid, "indices"));
  for (const TensorDescriptor& mean : {TensorDescriptor(f16), TensorDescriptor(f32, {1, 3})})
    EXPECT_TRUE(refused(status_of({.mode = Mode::variance, .mean = mean}), invalid, "mean"));
}

TEST(LogSumExp, OfOrdinaryValuesAndOfNothing) {
  expect({.mode = Mode::logsumexp}, row({1, 2, 3}), {.y = {3.40760596}, .share = 1e-6});
  expect({.mode = Mode::logsumexp}, row({-7}), {{-7}});
  expect({.mode = Mode::logsumexp}, Tensor(TensorDescriptor(f32, {0})), {{-inf}});
  expect({.mode = Mode::logsumexp, .y = TensorDescriptor(f64)}, filled({u8, {41}}, 0),
         {.y = {std::log(41)}, .share = 1e-15});
}

TEST(LogSumExp, HugeValuesAndInfinitiesInEveryTraversal) {
  for (const auto& [dims, axis] : shapes_of_every_traversal()) {
    for (const DataType type : {f32, f64}) {
      const auto expect_of = [&](double rest, const Values& others, double y) {
        expect({.mode = Mode::logsumexp, .axes = {axis}}, mostly(type, dims, axis, rest, others),
               {.y = Values(dims[1 - axis], y), .share = 1e-6});
      };
      const double most =
          type == f32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
      expect_of(1000, {}, 1000 + std::log(dims[axis]));
      expect_of(-1000, {}, -1000 + std::log(dims[axis]));
      expect_of(-most, {most, most}, most);
      expect_of(-most, {}, -most);
      expect_of(-inf, {5, 5}, 5 + std::log(2));
      expect_of(-inf, {}, -inf);
      expect_of(0, {inf, -inf, inf}, inf);
      expect_of(-inf, {nan}, nan);
      expect_of(inf, {nan}, nan);
    }
  }
}

// Every step raises the shift, or stays just below raising it.
TEST(LogSumExp, KeepsItsBoundOnRisingValues) {
  for (const auto& [dims, axis] : shapes_of_every_traversal()) {
    for (const double slope : {1e-4, 0.01, 1.0}) {
      Tensor x(TensorDescriptor(f32, dims));
      const int64_t count = x.descriptor.element_count();
      for (int64_t i = 0; i < count; ++i) x.set(i, slope * static_cast<double>(i - count));
      run_checked(ReductionDescriptor{.mode = Mode::logsumexp, .x = x.descriptor, .axes = {axis}},
                  {{"x", x}});
    }
  }
}

}  // namespace
}  // namespace kernels::tests
