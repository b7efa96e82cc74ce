// Reductions that only a GPU has the speed for.
#include "tests/support/large.hpp"

namespace kernels::tests {
namespace {

TEST_F(Gpu, TheSumOf2To28OnesIsExact) {
  const ReductionDescriptor d{.mode = ReduceMode::add, .x = {f32, {1 << 28}}, .axes = {0}};
  const DeviceBuffer x(d.x.size_bytes());
  fill(x, 1.0F);
  for (const PlanOptions& options : {PlanOptions{}, PlanOptions{.max_workspace_bytes = 0}}) {
    const DeviceBuffer y(4);
    execute(d, {.x = x.data(), .y = y.data()}, options);
    EXPECT_EQ(fetch<float>(y), 0x1p28F);
  }
}

TEST_F(Gpu, IndicesPast2To31And2To32) {
  for (const int64_t count : {(int64_t{1} << 31) + 8, (int64_t{1} << 32) + 8}) {
    const ReductionDescriptor d{.mode = ReduceMode::max,
                                .x = {f16, {count}},
                                .axes = {0},
                                .indices = TensorDescriptor(i64)};
    const DeviceBuffer x(d.x.size_bytes());
    const DeviceBuffer y(2);
    const DeviceBuffer index(8);
    fill<std::uint16_t>(x, 0);
    fill(x, half_one, count - 1);
    execute(d, {.x = x.data(), .y = y.data(), .indices = index.data()});
    EXPECT_EQ(fetch<std::uint16_t>(y), half_one);
    EXPECT_EQ(fetch<int64_t>(index), count - 1);
  }
}

TEST_F(Gpu, EveryTraversalPast2To32Elements) {
  // Of i8 ones, with a last element of 2.
  const auto expect = [](const Dims& dims, int axis) {
    const ReductionDescriptor d = *infer(ReductionDescriptor{
        .mode = ReduceMode::add, .x = {i8, dims}, .y = TensorDescriptor(i64), .axes = {axis}});
    const DeviceBuffer x(d.x.size_bytes());
    const DeviceBuffer y(d.y.size_bytes());
    fill<std::int8_t>(x, 1);
    fill<std::int8_t>(x, 2, x.size() - 1);
    execute(d, {.x = x.data(), .y = y.data()});
    EXPECT_EQ(fetch<int64_t>(y), dims[axis]) << d;
    EXPECT_EQ(fetch<int64_t>(y, d.y.element_count() - 1), dims[axis] + 1) << d;
  };
  for (const int axis : {0, 1}) {
    expect({65544, 65536}, axis);
    expect({65537, 65537}, axis);
    expect({43'000'000, 101}, axis);
  }
}

}  // namespace
}  // namespace kernels::tests
