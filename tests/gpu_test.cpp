// What only a GPU has the speed for, and the comparison with the libraries found beside ours.
#include "tests/quantization_support.hpp"
#include "tools/peers/peer.hpp"

#include <iostream>
#include <map>

namespace kernels::tests {
namespace {

using tools::DeviceBuffer;

template <class T>
T fetch(const DeviceBuffer& buffer, std::size_t index = 0) {
  T value;
  EXPECT_EQ(hipMemcpy(&value, buffer.data() + index * sizeof(T), sizeof(T), hipMemcpyDeviceToHost),
            hipSuccess);
  return value;
}

/// Sets the elements from `first` on, by copies of doubling size.
template <class T>
void fill(const DeviceBuffer& buffer, T value, std::size_t first = 0) {
  std::uint8_t* start = buffer.data() + first * sizeof(T);
  const std::size_t bytes = buffer.size() - first * sizeof(T);
  ASSERT_EQ(hipMemcpy(start, &value, sizeof(T), hipMemcpyHostToDevice), hipSuccess);
  for (std::size_t done = sizeof(T); done < bytes; done *= 2) {
    ASSERT_EQ(hipMemcpy(start + done, start, std::min(done, bytes - done), hipMemcpyDeviceToDevice),
              hipSuccess);
  }
}

template <class Descriptor>
void execute(const Descriptor& d, const typename Descriptor::Arguments& arguments,
             const PlanOptions& options = {}) {
  const Plan<Descriptor> plan = make_plan(d, options).value();
  const DeviceBuffer workspace(plan.workspace_bytes());
  plan.execute(arguments, {workspace.data(), workspace.size()}).throw_if_error();
  ASSERT_EQ(hipDeviceSynchronize(), hipSuccess);
}

constexpr std::uint16_t half_one = 0x3C00;
constexpr std::uint16_t half_three = 0x4200;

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

TEST_F(Gpu, EveryBatchnormPhasePast2To32Elements) {
  for (const TensorDescriptor& shape :
       {TensorDescriptor(f16, {2, 2049, 1024, 1024}),
        TensorDescriptor(f16, {2, 24, 9473, 9473}, Layout::channels_last)}) {
    SCOPED_TRACE(shape);
    const auto count = static_cast<std::size_t>(shape.element_count());
    const auto channels = static_cast<std::size_t>(shape.dims()[1]);
    const TensorDescriptor statistic(f32);
    const DeviceBuffer x(2 * count);
    const DeviceBuffer other(2 * count);
    const DeviceBuffer mean(channels * sizeof(float));
    const DeviceBuffer inv_std(mean.size());
    const DeviceBuffer dbias(mean.size());
    fill(x, half_one);
    fill(x, half_three, count / 2);
    const auto expect_normalized = [&](const DeviceBuffer& y) {
      EXPECT_EQ(fetch<std::uint16_t>(y, count / 2 - 1), half_one | 0x8000);
      EXPECT_EQ(fetch<std::uint16_t>(y, count - 1), half_one);
    };

    execute(
        BatchnormTrainingDescriptor{
            .x = shape, .saved_mean = statistic, .saved_inv_std = statistic},
        {.x = x.data(),
         .y = other.data(),
         .saved_mean = mean.data(),
         .saved_inv_std = inv_std.data()});
    EXPECT_FLOAT_EQ(fetch<float>(mean, channels - 1), 2);
    expect_normalized(other);

    // Only the last element has a gradient, which its channel's means hardly change.
    fill<std::uint16_t>(other, 0);
    fill(other, half_three, count - 1);
    execute(BatchnormBackwardDescriptor{.x = shape,
                                        .dy = shape,
                                        .saved_mean = statistic,
                                        .saved_inv_std = statistic,
                                        .dbias = statistic},
            {.x = x.data(),
             .dy = other.data(),
             .dx = other.data(),
             .saved_mean = mean.data(),
             .saved_inv_std = inv_std.data(),
             .dbias = dbias.data()});
    EXPECT_EQ(fetch<float>(dbias), 0);
    EXPECT_EQ(fetch<float>(dbias, channels - 1), 3);
    EXPECT_EQ(fetch<std::uint16_t>(other, count - 1), half_three);

    execute(BatchnormInferenceDescriptor{.x = shape, .mean = statistic, .inv_std = statistic},
            {.x = x.data(), .y = x.data(), .mean = mean.data(), .inv_std = inv_std.data()});
    expect_normalized(x);
  }
}

TEST_F(Gpu, EveryQuantizationKernelPast2To32Elements) {
  for (const BlockShape& block : {BlockShape{}, BlockShape{.axis = 0}, BlockShape{.size = 24}}) {
    const QuantizeDescriptor d = *infer(QuantizeDescriptor{
        .format = BlockFormat::mxfp4, .x = {f16, {65544, 65536}}, .block = block});
    const auto last = static_cast<std::size_t>(d.x.element_count() - 1);
    const DeviceBuffer values(d.x.size_bytes());
    const DeviceBuffer codes(d.y.size_bytes());
    const DeviceBuffer scales(d.scale.size_bytes());
    fill(values, half_one);
    fill(values, half_three, last);
    execute(d, {.x = values.data(), .y = codes.data(), .scale = scales.data()});
    EXPECT_EQ(fetch<std::uint8_t>(scales), 125) << d;
    EXPECT_EQ(fetch<std::uint8_t>(scales, scales.size() - 1), 126) << d;
    // In column blocks, the element before the last has the smaller scale.
    EXPECT_EQ(fetch<std::uint8_t>(codes, codes.size() - 1), block.axis == 0 ? 0x76 : 0x74) << d;

    fill<std::uint16_t>(values, 0);
    execute(reverse_of(d), {.x = codes.data(), .scale = scales.data(), .y = values.data()});
    EXPECT_EQ(fetch<std::uint16_t>(values), half_one) << d;
    EXPECT_EQ(fetch<std::uint16_t>(values, last), half_three) << d;
  }
}

ReductionDescriptor random_shared_problem(Random& random) {
  using Mode = ReduceMode;
  const auto rank = static_cast<int>(random.between(1, 5));
  const Dims dims = random_dims(random, rank, 50'000);
  ReductionDescriptor d{
      .mode = random.pick({Mode::add, Mode::mul, Mode::min, Mode::max, Mode::amax, Mode::avg,
                           Mode::norm1, Mode::norm2, Mode::mul_no_zeros}),
      .x = {random.pick({f16, f32, f32, f64}), dims}};
  Dims kept = dims;
  for (int axis = 0; axis < rank; ++axis) {
    if (axis < rank - 1 ? !random.one_in(3) : !d.axes.empty() && random.one_in(2)) continue;
    d.axes.push_back(axis);
    kept[axis] = 1;
  }
  d.y = {d.x.data_type(), kept};
  if ((d.mode == Mode::min || d.mode == Mode::max || d.mode == Mode::amax) && random.one_in(2)) {
    d.indices = TensorDescriptor(i32, kept);
  } else if (random.one_in(2)) {
    d.x.set_stride(tools::strides_in(dims, random.permutation(rank)));
  }
  return d;
}

TEST_F(Gpu, ReductionsAgreeWithThePeers) {
  std::map<std::string, int> compared;
  for_seeds(400, [&](Random& random) {
    const Problem problem(random_shared_problem(random), {.alpha = random.pick({1.0, 1.0, -0.5}),
                                                          .beta = random.pick({0.0, 0.0, 1.0})});
    const Tensors inputs = tools::random_inputs(problem, random.bits());
    // Both are held to the same values, within the same bounds.
    run_checked(problem, inputs);
    for (const tools::Peer& peer : tools::peers()) {
      if (!peer.covers(problem)) continue;
      const tools::DeviceTensors tensors(problem, inputs);
      try {
        peer.prepare(problem, tensors)(tensors, nullptr);
      } catch (const Error& error) {
        if (error.status().code() != StatusCode::not_supported) throw;
        continue;
      }
      ++compared[peer.name];
      EXPECT_EQ(check(problem, inputs, tensors.outputs()).mismatch, "")
          << peer.name << ": " << problem.statement();
    }
  });
  EXPECT_FALSE(compared.empty());
  for (const auto& [name, count] : compared)
    std::cout << name << " took " << count << " problems\n";
}

}  // namespace
}  // namespace kernels::tests
