// Reductions and descriptors through libkernels_miopen.so.
#include "tests/support/miopen.hpp"
#include "tools/harness/timing.hpp"

#include <numeric>
#include <thread>

namespace kernels::tests {
namespace {

TEST(Miopen, EverySetOfAxesInEveryMode) {
  const Dims dims = tools::emulated ? Dims{4, 3, 28, 9} : Dims{64, 3, 280, 81};
  for (int set = 1; set < 16; ++set) {
    for (int mode = 1; mode <= static_cast<int>(ReduceMode::norm2); ++mode) {
      ReductionDescriptor d{.mode = static_cast<ReduceMode>(mode), .x = {f32, dims}};
      for (const int axis : {0, 1, 2, 3}) {
        if ((set >> axis & 1) != 0) d.axes.push_back(axis);
      }
      if (selects(d.mode)) d.indices = TensorDescriptor(i32);
      const Problem blended(d, {.alpha = 0.5, .beta = 0.5});
      const Tensors inputs = tools::random_inputs(blended);
      run_as_miopen(blended, inputs);
      run_as_miopen(d, {{"x", inputs.at("x")}});
    }
  }
}

TEST(Miopen, RandomProblemsMatchTheReference) {
  for_seeds(400, [](Random& random) {
    const Dims dims = random_dims(random, static_cast<int>(random.between(1, 8)), 20'000);
    Dims reduced = dims;
    ReductionDescriptor d{
        .mode = static_cast<ReduceMode>(random.between(1, 9)),
        .x = {random.pick({f16, bf16, f32, f64, i8, i32, i64}), dims, random_strides(random, dims)},
        .nan = random.pick({NanPolicy::propagate, NanPolicy::ignore}),
        .compute_type = random.pick({f16, f32, f64})};
    for (const int axis : random.permutation(d.x.rank())) {
      if (!d.axes.empty() && random.one_in(2)) continue;
      d.axes.push_back(axis);
      reduced[axis] = 1;
    }
    d.y = {random.pick({d.x.data_type(), f32, f64}), reduced, random_strides(random, reduced)};
    if (selects(d.mode) && random.one_in(2))
      d.indices = TensorDescriptor(d.y).set_data_type(random.pick({i32, i64}));
    const Problem problem(d, {.alpha = random.pick({1.0, -0.25}), .beta = random.pick({0.0, 1.0})},
                          random_options(random));
    Tensors inputs = tools::random_inputs(problem, random.bits());
    if (selects(d.mode) && d.x.data_type() == f32) sprinkle(random, inputs.at("x"), {nan, -inf});
    run_as_miopen(problem, inputs, random_placement(random, problem));
  });
}

Problem problem_of(ReduceMode mode, const TensorDescriptor& x,
                   const ReductionArguments& blend = {}) {
  return {ReductionDescriptor{.mode = mode, .x = x, .axes = {0}}, blend};
}

Tensor result_of(const Problem& problem, const Values& x) {
  return run_as_miopen(problem, {{"x", Tensor(problem.operands()[0].tensor, x)}}).at("y");
}

TEST(Miopen, IsRightWhereMiopenIsNot) {
  // Halfway through, the sum is beyond f16.
  Values up_and_down(1 << 16, 64);
  std::fill(up_and_down.begin() + (1 << 15) + 1, up_and_down.end(), -64);
  EXPECT_TRUE(holds(result_of(problem_of(ReduceMode::add, {f16, {1 << 16}}), up_and_down), {128}));
  EXPECT_TRUE(holds(result_of(problem_of(ReduceMode::max, {f32, {2}}), {-inf, -inf}), {-inf}));
  EXPECT_TRUE(
      holds(result_of(problem_of(ReduceMode::norm2, {f64, {2}}, {.alpha = 0.1}), {3e100, 4e100}),
            {5e99}, 1e-15));
}

/// Two descriptors and a reduction, to set as a test needs.
class MiopenCalls : public testing::Test {
 protected:
  static void shape(miopenTensorDescriptor_t tensor, const std::vector<int>& dims,
                    miopenDataType_t type = miopenFloat, const std::vector<int>& strides = {}) {
    ASSERT_EQ(miopenSetTensorDescriptor(tensor, type, static_cast<int>(dims.size()), dims.data(),
                                        strides.empty() ? nullptr : strides.data()),
              success);
  }

  miopenStatus_t choose(int operation, miopenIndicesType_t type = MIOPEN_32BIT_INDICES) const {
    return miopenSetReduceTensorDescriptor(
        reduction, static_cast<miopenReduceTensorOp_t>(operation), miopenFloat,
        MIOPEN_PROPAGATE_NAN, MIOPEN_REDUCE_TENSOR_FLATTENED_INDICES, type);
  }

  miopenStatus_t query() {
    return miopenGetReductionWorkspaceSize(handle.get(), reduction, a, c, &bytes);
  }

  const MiopenHandle handle;
  const Problem six = problem_of(ReduceMode::add, {f32, {3, 2}});
  const MiopenReduction call{six};
  miopenTensorDescriptor_t a = call.a();
  miopenTensorDescriptor_t c = call.c();
  miopenReduceTensorDescriptor_t reduction = call.reduction();
  const Tensors inputs = {{"x", Tensor({f32, {3, 2}}, {1, 2, 3, 4, 5, 6})}};
  const float one = 1;
  const float zero = 0;
  std::size_t bytes = 0;
};

TEST_F(MiopenCalls, EqualShapesReduceOverNothingAtEveryRank) {
  for (const std::vector<int>& dims : std::vector<std::vector<int>>{
           {5}, {2, 1, 3}, {3, 2, 2, 2, 2, 2, 2, 3}, {2, 2, 1, 2, 2, 2, 2, 2}}) {
    const Dims lengths(dims.begin(), dims.end());
    const TensorDescriptor from(f32, lengths, Layout::channels_last);
    Values values(from.element_count());
    std::iota(values.begin(), values.end(), 1);
    Values negated = values;
    for (double& value : negated) value = -value;
    Tensor y({f64, lengths});
    Tensor indices({i32, lengths});
    const tools::DeviceBuffer x_memory(from.size_bytes());
    const tools::DeviceBuffer y_memory(y.bytes.size());
    const tools::DeviceBuffer index_memory(indices.bytes.size());
    x_memory.upload(Tensor(from, negated).bytes);

    shape(a, dims, miopenFloat, {from.strides().begin(), from.strides().end()});
    shape(c, dims, miopenDouble);
    ASSERT_EQ(choose(MIOPEN_REDUCE_TENSOR_AMAX), success);
    ASSERT_EQ(miopenReduceTensor(handle.get(), reduction, index_memory.data(), index_memory.size(),
                                 nullptr, 0, &one, a, x_memory.data(), &zero, c, y_memory.data()),
              success);
    y.bytes = y_memory.download();
    indices.bytes = index_memory.download();
    EXPECT_TRUE(holds(y, values));
    EXPECT_TRUE(holds(indices, Values(values.size(), 0)));
    EXPECT_TRUE(y_memory.guards_intact() && index_memory.guards_intact());
  }
}

TEST_F(MiopenCalls, TheIndicesSizeCoversAnOutputWithGaps) {
  const auto size = [&] {
    EXPECT_EQ(miopenGetReductionIndicesSize(nullptr, reduction, a, c, &bytes), success);
    return bytes;
  };
  EXPECT_EQ(choose(MIOPEN_REDUCE_TENSOR_AVG), success);
  EXPECT_EQ(size(), 0U);
  EXPECT_EQ(choose(MIOPEN_REDUCE_TENSOR_MIN), success);
  EXPECT_EQ(size(), 8U);
  EXPECT_EQ(choose(MIOPEN_REDUCE_TENSOR_MIN, MIOPEN_64BIT_INDICES), success);
  EXPECT_EQ(size(), 16U);
  shape(c, {1, 2}, miopenFloat, {100, 3});
  EXPECT_EQ(size(), 32U);
}

TEST_F(MiopenCalls, BadCallsGiveAStatusAndWriteNothing) {
  const DeviceTensors tensors(six, inputs);
  void* x = tensors.pointers().at("x");
  void* y = tensors.pointers().at("y");
  for (int null = 0; null < 8; ++null) {
    const auto unless = [&](int position, auto pointer) {
      return null == position ? nullptr : pointer;
    };
    EXPECT_EQ(miopenReduceTensor(unless(0, handle.get()), unless(1, reduction), nullptr, 0, nullptr,
                                 0, unless(2, &one), unless(3, a), unless(4, x), unless(5, &zero),
                                 unless(6, c), unless(7, y)),
              bad_parameter);
  }
  EXPECT_EQ(choose(9), bad_parameter);
  EXPECT_EQ(choose(MIOPEN_REDUCE_TENSOR_MAX), success);
  EXPECT_EQ(miopenReduceTensor(handle.get(), reduction, x, 7, nullptr, 0, &one, a, x, &zero, c, y),
            bad_parameter);
  EXPECT_EQ(
      miopenReduceTensor(handle.get(), reduction, nullptr, 8, nullptr, 0, &one, a, x, &zero, c, y),
      bad_parameter);
  EXPECT_TRUE(holds(tensors.outputs().at("y"), {nan, nan}));

  EXPECT_EQ(miopenGetReductionWorkspaceSize(nullptr, reduction, a, c, &bytes), bad_parameter);
  EXPECT_EQ(miopenGetReductionWorkspaceSize(handle.get(), reduction, a, c, nullptr), bad_parameter);
  for (const std::vector<int>& dims : {std::vector{2}, std::vector{2, 2}}) {
    shape(c, dims);
    EXPECT_EQ(query(), bad_parameter);
  }
  shape(c, {1, 2}, miopenFloat8_fnuz);
  EXPECT_EQ(query(), miopenStatusNotImplemented);
  shape(c, {1, 2});
  EXPECT_EQ(choose(MIOPEN_REDUCE_TENSOR_MAX, MIOPEN_8BIT_INDICES), success);
  EXPECT_EQ(query(), miopenStatusNotImplemented);
  shape(a, std::vector(9, 1));
  EXPECT_EQ(query(), miopenStatusNotImplemented);
}

TEST_F(MiopenCalls, DescriptorsGiveBackWhatWasSet) {
  const auto strides_in = [&](miopenTensorLayout_t layout, std::vector<int> dims) {
    const auto rank = static_cast<int>(dims.size());
    EXPECT_EQ(miopenSetNdTensorDescriptorWithLayout(a, miopenHalf, layout, dims.data(), rank),
              success);
    EXPECT_EQ(miopenGetTensorDescriptor(a, nullptr, nullptr, dims.data()), success);
    return dims;
  };
  EXPECT_EQ(strides_in(miopenTensorNDHWC, {2, 3, 4, 5, 6}), (std::vector{360, 1, 90, 18, 3}));
  EXPECT_EQ(strides_in(miopenTensorNCHW, {2, 3, 4, 5}), (std::vector{60, 20, 5, 1}));
  EXPECT_EQ(strides_in(miopenTensorCHWN, {2, 3, 4, 5}), (std::vector{1, 40, 10, 2}));

  ASSERT_EQ(miopenSet4dTensorDescriptorEx(a, miopenInt8, 1, 2, 3, 4, 100, 50, 10, 2), success);
  std::vector<int> v = {1, 0, 1, 1, 0, 0, 0, 0};
  EXPECT_EQ(miopenSetTensorDescriptor(a, miopenFloat, 2, v.data(), nullptr), bad_parameter);
  EXPECT_EQ(miopenSetTensorDescriptor(a, miopenFloat, 0, v.data(), nullptr),
            miopenStatusInvalidValue);
  EXPECT_EQ(miopenSetTensorDescriptor(a, miopenFloat, 1, nullptr, nullptr),
            miopenStatusInvalidValue);
  EXPECT_EQ(miopenSet4dTensorDescriptor(a, static_cast<miopenDataType_t>(4), 1, 1, 1, 1),
            bad_parameter);
  EXPECT_EQ(miopenSetNdTensorDescriptorWithLayout(a, miopenHalf, miopenTensorNHWC, v.data(), 1),
            bad_parameter);
  miopenDataType_t type = miopenHalf;
  EXPECT_EQ(miopenGet4dTensorDescriptor(a, &type, v.data(), &v[1], &v[2], &v[3], &v[4], &v[5],
                                        &v[6], &v[7]),
            success);
  EXPECT_EQ(v, (std::vector{1, 2, 3, 4, 100, 50, 10, 2}));
  EXPECT_EQ(type, miopenInt8);
  EXPECT_EQ(miopenGetTensorNumBytes(a, &bytes), success);
  EXPECT_EQ(bytes, 77U);

  const std::size_t vast = std::size_t{1} << 33;
  EXPECT_EQ(miopenSetTensorDescriptorV2(a, miopenHalf, 1, &vast, nullptr), success);
  EXPECT_EQ(miopenGetTensorDescriptor(a, nullptr, v.data(), nullptr), bad_parameter);
  shape(c, {1});
  EXPECT_EQ(query(), success);
  EXPECT_STREQ(miopenGetErrorString(bad_parameter), "miopenStatusBadParm");
  EXPECT_STREQ(miopenGetErrorString(static_cast<miopenStatus_t>(11)), "Unknown error status");
}

TEST_F(MiopenCalls, RunsOnTheHandlesStreamAndProfiles) {
  const DeviceTensors tensors(six, inputs);
  const tools::Graph graph([&](hipStream_t stream) {
    EXPECT_EQ(miopenSetStream(handle.get(), stream), success);
    EXPECT_EQ(call.run(handle.get(), tensors.pointers(), {}), success);
  });
  EXPECT_TRUE(holds(tensors.outputs().at("y"), {nan, nan}));
  graph.replay();
  EXPECT_TRUE(holds(tensors.outputs().at("y"), {9, 12}));

  for (const bool profiling : {false, true}) {
    float milliseconds = -1;
    EXPECT_EQ(miopenEnableProfiling(handle.get(), profiling), success);
    EXPECT_EQ(call.run(handle.get(), tensors.pointers(), {}), success);
    EXPECT_EQ(miopenGetKernelTime(handle.get(), &milliseconds), success);
    EXPECT_EQ(milliseconds > 0, profiling);
  }
}

TEST(Miopen, ThreadsRunMoreShapesThanTheirCachesHold) {
  const auto work = [](int64_t columns) {
    for (int64_t turn = 0; turn < 600; ++turn) {
      const int64_t rows = 1 + turn % 300;
      const Problem problem = problem_of(ReduceMode::add, {f32, {rows, columns}});
      EXPECT_TRUE(holds(result_of(problem, Values(rows * columns, 1)), Values(columns, rows)));
    }
  };
  const std::jthread first(work, 2);
  const std::jthread second(work, 3);
}

}  // namespace
}  // namespace kernels::tests
