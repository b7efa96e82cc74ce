// Reductions whose results are known, most of which have broken another library.
#include "tests/support/reduction.hpp"
#include "src/reference/values.hpp"

#include <numeric>

namespace kernels::tests {
namespace {

TEST(Reduction, EachModeOfASmallMatrix) {
  const Tensor x({f32, {2, 4}}, {3, -4, 0, 12, 1, 2, -2, 4});
  expect({.mode = Mode::add}, x, {{11, 5}});
  expect({.mode = Mode::avg}, x, {{2.75, 1.25}});
  expect({.mode = Mode::mul}, x, {{0, -16}});
  expect({.mode = Mode::mul_no_zeros}, x, {{-144, -16}});
  expect({.mode = Mode::min}, x, {{-4, -2}, {1, 2}});
  expect({.mode = Mode::max}, x, {{12, 4}, {3, 3}});
  expect({.mode = Mode::amax, .axes = {0}}, x, {{3, 4, 2, 12}, {0, 0, 1, 0}});
  expect({.mode = Mode::norm1}, x, {{19, 9}});
  expect({.mode = Mode::norm2}, x, {{13, 5}});
  expect({.mode = Mode::sum_squares}, x, {{169, 25}});
  expect({.mode = Mode::add, .axes = {0, 1}}, x, {{16}});
}

TEST(Reduction, HalfPrecisionAverageDoesNotOverflow) {
  expect({.mode = Mode::avg}, filled({f16, {1, 1 << 20}}, 60000), {{60000}});
}

TEST(Reduction, MaximumOfNegativeInfinity) {
  expect({.mode = Mode::max}, filled({f32, {4, 12}}, -inf), {Values(4, -inf), Values(4, 0)});
}

TEST(Reduction, ANanWithAnyPayloadRoundsToANan) {
  for (const std::uint32_t bits : {0x7FFFFFFFU, 0xFFFFFFFFU, 0x7F800001U, 0xFF80FFFFU}) {
    Tensor x = row({0});
    reference::write(x.bytes.data(), 0, bits);
    for (const DataType type : {f16, bf16})
      expect({.mode = Mode::max, .y = TensorDescriptor(type)}, x, {{nan}});
  }
}

TEST(Reduction, TheMaximumOfNegativeZerosIsNegative) {
  for (const DataType type : {f16, bf16, f32}) {
    const Tensor x = filled({type, {64, 64}}, -0.0);
    for (const int axis : {0, 1}) {
      const ReductionDescriptor d{.mode = Mode::max, .x = x.descriptor, .axes = {axis}};
      for (const Tensors& out : both(d, {{"x", x}})) {
        for (int64_t i = 0; i < 64; ++i) EXPECT_TRUE(std::signbit(out.at("y").at(i))) << i;
      }
    }
  }
}

TEST(Reduction, NanPropagatesOrIsIgnored) {
  expect({.mode = Mode::max}, row({nan, nan, nan, 42}), {{nan}, {0}});
  expect({.mode = Mode::min}, row({1, nan, 0, nan}), {{nan}, {1}});
  expect({.mode = Mode::max, .nan = NanPolicy::ignore}, row({nan, nan, nan, 42}), {{42}, {3}});
  expect({.mode = Mode::max, .nan = NanPolicy::ignore}, row({nan, -inf}), {{-inf}, {1}});
  expect({.mode = Mode::min, .nan = NanPolicy::ignore}, row({nan, nan}), {{inf}, {0}});
  expect({.mode = Mode::amax, .nan = NanPolicy::ignore}, row({nan, nan}), {{0}, {0}});
  expect({.mode = Mode::add, .nan = NanPolicy::ignore}, row({1, nan}), {{nan}});
}

TEST(Reduction, TiesTakeTheLowestIndex) {
  expect({.mode = Mode::max}, row({2, 3, 0, 3, 3}), {{3}, {1}});
  expect({.mode = Mode::max}, filled({f32, {1 << 20}}, 7), {{7}, {0}});
  expect({.mode = Mode::amax}, row({-3, 3}), {{3}, {0}});
  expect({.mode = Mode::max}, row({-0.0, 0.0}), {{0}, {0}});
  expect({.mode = Mode::min}, row({0.0, -0.0}), {{0}, {0}});
}

TEST(Reduction, IndicesAreRowMajorWhateverTheStrides) {
  const Tensor column_major({f32, {2, 3}, {1, 2}}, {0, 0, 5, 5, 0, 0});
  expect({.mode = Mode::max, .axes = {1, 0}}, column_major, {{5}, {2}});
}

TEST(Reduction, NormsOfOneElement) {
  for (const Mode mode : {Mode::norm1, Mode::norm2, Mode::amax}) {
    expect({.mode = mode, .axes = {2}}, Tensor({f32, {1, 1, 1}}, {-1}), {{1}});
  }
}

TEST(Reduction, Norm2NeitherOverflowsNorUnderflows) {
  expect({.mode = Mode::norm2}, row({3e20, 4e20}), {.y = {5e20}, .share = 2e-7});
  expect({.mode = Mode::norm2}, row({3e-30, 4e-30}), {.y = {5e-30}, .share = 2e-7});
  expect({.mode = Mode::norm2}, row({0x3p-149, 0x4p-149}), {{0x5p-149}});
  expect({.mode = Mode::norm2}, row({0x3p125, 0x4p125}), {{0x5p125}});
  expect({.mode = Mode::norm2}, row({600, 800}, f16), {{1000}});
  expect({.mode = Mode::norm2}, row({0x3p1000, 0x4p1000}, f64), {{0x5p1000}});
  expect({.mode = Mode::norm2}, row({1, -inf}), {{inf}});
}

TEST(Reduction, ProductDoesNotOverflowOnTheWay) {
  expect({.mode = Mode::mul}, row({0x1p100, 0x1p100, 0x1p-100, 0x3p-100}), {{3}});
  expect({.mode = Mode::mul}, row({0x1p1000, 0x1p1000, 0x1p-1070, 0x3p-930}, f64), {{3}});
}

TEST(Reduction, SpecialValuesSurviveTheMergesOfPeriodicTiles) {
  // Three columns of `rest`, but for some values in rows that are 7001 apart.
  const auto columns = [](double rest, const Values& values) {
    Tensor x = filled({f32, {30'001, 3}}, rest);
    for (int64_t i = 0; i < std::ssize(values); ++i)
      x.set((30'000 - i / 3 * 7001) * 3 + i % 3, values[i]);
    const ReductionDescriptor d{.mode = Mode::add, .x = x.descriptor, .axes = {0}};
    EXPECT_TRUE(Problem(d).schedule().starts_with("periodic"));
    return x;
  };
  const std::vector<int> axes = {0};
  expect({.mode = Mode::norm2, .axes = axes},
         columns(0, {0x3p120, 0x3p-140, 3, 0x4p120, 0x4p-140, 4}), {{0x5p120, 0x5p-140, 5}});
  expect({.mode = Mode::norm2, .axes = axes}, columns(0x1p-149, {}), {Values(3, 173 * 0x1p-149)});
  expect({.mode = Mode::mul, .axes = axes},
         columns(1, {0x1p100, 0, 2, 0x1p100, 5, 2, 0x1p-100, 5, 2, 0x3p-100}), {{3, 0, 8}});
  expect({.mode = Mode::max, .axes = axes}, columns(-inf, {nan, 1, -inf, nan, 1}),
         {{nan, 1, -inf}, {22'999, 22'999, 0}});
  expect({.mode = Mode::max, .axes = axes, .nan = NanPolicy::ignore}, columns(nan, {-inf, 1}),
         {{-inf, 1, -inf}, {30'000, 30'000, 0}});
}

TEST(Reduction, ColumnsFindTheFirstOfEqualsAndOfSpecialValues) {
  // Each column is `rest`, but for its rows 5 and 22.
  const Values rests = {-inf, nan, nan, 1, 1, -0.0, inf, -inf};
  const Values fifth = {-inf, nan, -inf, 2, nan, 0, inf, inf};
  const Values later = {-inf, nan, -inf, 2, 3, 0, nan, 7};
  Tensor x = filled({f32, {27, 8}}, 0);
  for (int64_t i = 0; i < x.descriptor.element_count(); ++i)
    x.set(i, (i / 8 == 5 ? fifth : i / 8 == 22 ? later : rests)[i % 8]);
  const ReductionDescriptor d{.mode = Mode::max, .x = x.descriptor, .axes = {0}};
  EXPECT_TRUE(Problem(d).schedule().starts_with("columns"));

  expect(d, x, {{-inf, nan, nan, 2, nan, 0, nan, inf}, {0, 0, 0, 5, 5, 0, 22, 5}});
  expect({.mode = Mode::max, .axes = {0}, .nan = NanPolicy::ignore}, x,
         {{-inf, -inf, -inf, 2, 3, 0, inf, inf}, {0, 0, 5, 5, 22, 0, 0, 5}});
}

// Batches are padded with 0, which is a greater magnitude than nothing.
TEST(Reduction, PaddingIsNeverTheGreatestMagnitude) {
  const ReductionDescriptor d{.mode = Mode::amax, .axes = {0}, .nan = NanPolicy::ignore};
  for (const Dims& dims : {Dims{27, 8}, Dims{3, 1024}, Dims{30'001, 3}}) {
    Tensor x = filled({f32, dims}, nan);
    Expected expected{Values(dims[1], 0), Values(dims[1], 0)};
    expect(d, x, expected);

    x.set(dims[0] * dims[1] - 1, 0);
    expected.indices.back() = static_cast<double>(dims[0] - 1);
    expect(d, x, expected);
  }
}

// Threads take the elements of such rows in different orders.
TEST(Reduction, TiesInRowsOfAPowerOfTwo) {
  for (const DataType type : {i8, bf16, f32}) {
    constexpr int64_t rows = 600;
    const int64_t length = type == f32 ? 16 : 32;
    Tensor x = filled({type, {rows, length}}, 1);
    Values firsts;
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t first = row % (length - 1);
      for (int64_t i = first; i < length; ++i) x.set(row * length + i, 2);
      firsts.push_back(static_cast<double>(first));
    }
    const ReductionDescriptor d{.mode = Mode::max, .x = x.descriptor, .axes = {1}};
    EXPECT_TRUE(Problem(d).schedule().starts_with("small"));
    expect(d, x, {Values(rows, 2), firsts});
  }
}

TEST(Reduction, OfNothing) {
  const Tensor none(TensorDescriptor(f32, {1, 0}));
  expect({.mode = Mode::add}, none, {{0}});
  expect({.mode = Mode::avg}, none, {{nan}});
  expect({.mode = Mode::mul}, none, {{1}});
  expect({.mode = Mode::mul_no_zeros}, none, {{1}});
  expect({.mode = Mode::max}, none, {{-inf}, {0}});
  expect({.mode = Mode::min}, none, {{inf}, {0}});
  for (const Mode mode : {Mode::amax, Mode::norm1, Mode::norm2, Mode::sum_squares})
    expect({.mode = mode}, none, {{0}});
  expect({.mode = Mode::add}, Tensor(TensorDescriptor(f32, {0, 5})), {{}});
}

TEST(Reduction, OddRowsAtAnUnalignedPointer) {
  // The guard bands on both sides are NaN.
  expect({.mode = Mode::add}, filled({f16, {3, 33}}, 1), {Values(3, 33)}, {.shifts = {{"x", 1}}});
}

TEST(Reduction, WorkspaceOfExactlyTheStatedSize) {
  Values ramp(100003);
  std::iota(ramp.begin(), ramp.end(), 0);
  const Tensor x = row(ramp, f64);
  expect({.mode = Mode::max}, x, {{100002}, {100002}}, {.shifts = {{"workspace", 1}}});

  const Problem problem(ReductionDescriptor{
      .mode = Mode::max, .x = x.descriptor, .axes = {0}, .indices = TensorDescriptor()});
  const tools::DeviceTensors tensors(problem, {{"x", x}});
  Workspace workspace = tensors.workspace();
  ASSERT_GT(workspace.bytes, 0U);
  --workspace.bytes;
  EXPECT_TRUE(refused(problem.execute(tensors.pointers(), workspace, nullptr),
                      StatusCode::invalid_value, "workspace.bytes"));
  EXPECT_EQ(tensors.outputs().at("y").bytes, Bytes(8, tools::poison));
}

TEST(Reduction, AlphaAndBeta) {
  const ReductionDescriptor d{.mode = Mode::add, .x = {f32, {2}}, .axes = {0}};
  for (const Tensors& out :
       both({d, {.alpha = 2, .beta = -1}}, {{"x", row({1, 2})}, {"y", row({10})}})) {
    EXPECT_TRUE(holds(out.at("y"), {-4}));
  }
  for (const Tensors& out :
       both({d, {.alpha = 2, .beta = 0}}, {{"x", row({1, 2})}, {"y", row({nan})}})) {
    EXPECT_TRUE(holds(out.at("y"), {6}));
  }
}

TEST(Reduction, StoresRoundOnceToNearestEven) {
  const ReductionDescriptor to_half{.mode = Mode::max, .y = TensorDescriptor(f16)};
  expect(to_half, Tensor({f64, {5, 1}}, {2049, 2051, 2049 + 0x1p-30, 65520, 0x1.8p-24}),
         {{2048, 2052, 2050, inf, 0x1p-23}});
  expect({.mode = Mode::max, .y = TensorDescriptor(bf16)}, Tensor({f32, {2, 1}}, {257, 259}),
         {{256, 260}});
}

TEST(Reduction, LongSumsKeepTheirErrorBoundWithoutWorkspace) {
  // Added one by one in f32, each tenth would be rounded the same way.
  for (const Dims& dims : {Dims{1 << 19, 8}, Dims{1 << 22, 1}, Dims{1 << 20, 3}}) {
    const Tensor x = filled({f32, dims}, 0.1);
    const Problem problem(ReductionDescriptor{.mode = Mode::add, .x = x.descriptor, .axes = {0}},
                          {}, {.max_workspace_bytes = 0});
    EXPECT_EQ(problem.workspace_bytes(), 0U);
    run_checked(problem, {{"x", x}});
  }
}

TEST(Reduction, LongSumsOfDoublesKeepWhatEachAdditionRoundsAway) {
  // After the 1, even a fragment of the others is less than half of the sum's last place.
  Tensor x = filled({f64, {1 << 21}}, 0x1p-59);
  x.set(0, 1);
  const Problem problem(ReductionDescriptor{.mode = Mode::add, .x = x.descriptor, .axes = {0}}, {},
                        {.max_workspace_bytes = 0});
  EXPECT_NEAR(tools::run(problem, {{"x", x}}).at("y").at(0), 1 + 0x1p-38, 0x1p-50);
}

}  // namespace
}  // namespace kernels::tests
