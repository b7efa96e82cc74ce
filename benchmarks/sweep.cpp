#include "benchmarks/workloads.hpp"
#include "tools/harness/random.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace kernels::benchmarks {
namespace {

using tools::Random;

/// Extents of any size and parity, from 2 up, whose product is at least `elements`.
Dims random_dims(Random& random, int rank, double elements) {
  // Cuts at random places share out the product's bits.
  std::vector<double> cuts = {0, 1};
  for (int d = 1; d < rank; ++d) cuts.push_back(random.uniform());
  std::sort(cuts.begin(), cuts.end());
  Dims dims;
  double product = 1;
  for (int d = 0; d < rank; ++d) {
    dims.push_back(
        std::max<std::int64_t>(2, std::llround(std::pow(elements, cuts[d + 1] - cuts[d]))));
    product *= static_cast<double>(dims.back());
  }
  std::int64_t& longest = *std::max_element(dims.begin(), dims.end());
  longest = std::llround(std::ceil(static_cast<double>(longest) * elements / product));
  return dims;
}

/// The elements of `least_mib` to 128 MiB.
double random_size(Random& random, DataType type, double least_mib = 32) {
  return 8 * std::exp2(20 + std::lerp(std::log2(least_mib), 7, random.uniform())) / bits_of(type);
}

ReductionDescriptor random_reduction(Random& random) {
  using enum ReduceMode;
  ReductionDescriptor d{
      .mode = random.pick({add, mul, min, max, amax, avg, norm1, norm2, mul_no_zeros})};
  const DataType type = random.pick({DataType::f16, DataType::bf16, DataType::f32, DataType::f64});
  const auto rank = static_cast<int>(random.between(1, 5));
  const Dims dims = sized_for_platform(random_dims(random, rank, random_size(random, type)));
  d.x = {type, dims, tools::strides_in(dims, random.permutation(rank))};

  const std::int64_t axes = random.between(1, (1 << rank) - 1);
  for (int axis = 0; axis < rank; ++axis) {
    if ((axes >> axis & 1) != 0) d.axes.push_back(axis);
  }
  if ((d.mode == min || d.mode == max || d.mode == amax) && random.one_in(2)) {
    d.indices = TensorDescriptor(random.pick({DataType::i32, DataType::i64}));
  }
  return d;
}

/// Features, sequences, images or volumes, with 3 to 2048 channels, which in half are rounded up
/// to a multiple of 8. One in four has a batch of 1.
TensorDescriptor random_batch(Random& random) {
  const auto up_to = [&](double least, double most) {
    return std::llround(least * std::pow(most / least, random.uniform()));
  };
  const DataType type = random.pick({DataType::f16, DataType::bf16, DataType::f32});
  const int spatial_rank = random.pick({0, 1, 2, 2, 2, 3, 3});
  Dims dims = {random.one_in(4) ? 1 : up_to(2, 512), up_to(3, 2048)};
  if (random.one_in(2)) dims[1] += -dims[1] & 7;
  double plane = random_size(random, type, 16) / static_cast<double>(dims[0] * dims[1]);
  for (int left = spatial_rank; left > 0; --left) {
    dims.push_back(std::llround(std::ceil(std::pow(plane, 1.0 / left))));
    plane /= static_cast<double>(dims.back());
  }
  if (spatial_rank == 0) dims[0] = std::llround(std::ceil(static_cast<double>(dims[0]) * plane));
  return {type, sized_for_platform(dims), random.pick({Layout::packed, Layout::channels_last})};
}

/// Half are plain ReLUs.
Activation random_activation(Random& random) {
  using enum ActivationMode;
  if (random.one_in(2)) return {.mode = relu};
  return random.pick<Activation>({{identity},
                                  {.mode = relu, .upper = 6},
                                  {.mode = relu, .slope = 0.01},
                                  {elu},
                                  {softplus},
                                  {swish},
                                  {sigmoid},
                                  {tanh},
                                  {abs},
                                  {gelu},
                                  {gelu_tanh},
                                  {hard_swish}});
}

/// One in four has a residual. Four kinds of irregular tensor come in one in ten each, but for the
/// broadcast one, which only a gradient is.
template <class Descriptor>
Workload random_batchnorm(Random& random, Descriptor (*layer_of)(const TensorDescriptor&)) {
  constexpr bool backward = std::is_same_v<Descriptor, BatchnormBackwardDescriptor>;
  const TensorDescriptor x = random_batch(random);
  Descriptor d = layer_of(x);
  d.activation = random_activation(random);
  if (random.one_in(4)) d.residual = x;
  TensorDescriptor* input = d.residual ? &*d.residual : &d.x;
  std::string name = d.residual ? "residual" : "x";
  if constexpr (backward) {
    d.dresidual = d.residual;
    input = &d.dy;
    name = "dy";
  } else {
    d.y = x;
  }

  tools::Placement placement;
  const std::int64_t kind = random.between(0, 9);
  if (kind == 0) {
    *input = in_other_layout(x);
  } else if (kind == 1) {
    // A range of a concatenation's channels.
    const std::int64_t unit = x.dims()[1] % 8 == 0 ? 8 : 1;
    const std::int64_t before = unit * random.between(0, x.dims()[1] / unit);
    Dims wider = x.dims();
    wider[1] += before + unit * random.between(1, x.dims()[1] / unit);
    const Layout layout = x.strides()[1] == 1 ? Layout::channels_last : Layout::packed;
    *input = {x.data_type(), x.dims(), TensorDescriptor(x.data_type(), wider, layout).strides()};
    placement.shifts[name] = static_cast<int>(before * x.strides()[1] % 64);
  } else if (kind == 2) {
    placement.shifts[random.one_in(3) ? (backward ? "dx" : "y") : name] =
        static_cast<int>(random.between(1, 128 / bits_of(x.data_type()) - 1));
  } else if (kind == 3 && backward) {
    *input = broadcast_over_positions(x);
  }
  return {.plan = [d] { return tools::Problem(d); }, .placement = placement};
}

/// A matrix with sides from 64 up, of any parity, or in one of three a batch of them.
Dims random_matrices(Random& random, DataType type) {
  constexpr double least_side = 64;
  const std::int64_t batch = random.one_in(3) ? random.between(2, 64) : 1;
  const double area = random_size(random, type) / static_cast<double>(batch);
  const double width = least_side * std::pow(area / (least_side * least_side), random.uniform());
  Dims dims = {std::llround(std::ceil(area / width)), std::llround(std::ceil(width))};
  // Models mostly have round sizes.
  if (random.one_in(2)) dims[1] += -dims[1] & 31;
  if (batch > 1) dims.insert(dims.begin(), batch);
  return sized_for_platform(dims);
}

/// One in three has its blocks down the columns, and one in three other blocks than its format's.
QuantizeDescriptor random_quantization(Random& random) {
  using enum BlockFormat;
  const DataType type = random.pick({DataType::f16, DataType::bf16, DataType::f32});
  QuantizeDescriptor d{
      .format = static_cast<BlockFormat>(random.between(1, static_cast<int>(int8_per_tensor))),
      .x = {type, random_matrices(random, type)}};
  if (d.format == nvfp4) d.tensor_scale.emplace();
  if (d.format == fp8_per_tensor || d.format == int8_per_tensor) return d;

  if (random.one_in(3)) d.block.axis = -2;
  const auto length = [&] {
    return random.one_in(3) ? 16 * random.between(1, 64) : std::int64_t{16} << random.between(0, 6);
  };
  if (random.one_in(6)) {
    d.block = {.extents = {length(), length()}};
  } else if (random.one_in(5)) {
    d.block.size = length();
  }
  return d;
}

template <class Descriptor>
Workload workload_of(const Descriptor& d) {
  return {.plan = [d] { return tools::Problem(d); }};
}

/// `draw(random)` gives a workload without a name.
template <class Draw>
std::vector<Workload> sweep_of(const char* name, int count, const Draw& draw) {
  std::vector<Workload> sweep;
  for (int seed = 0; seed < count; ++seed) {
    Random random(static_cast<std::uint64_t>(seed));
    sweep.emplace_back(draw(random)).name = fmt::format("{}/{:03}", name, seed);
  }
  return sweep;
}

}  // namespace

std::vector<Workload> reduction_sweep() {
  return sweep_of("reduce_sweep", 200,
                  [](Random& random) { return workload_of(random_reduction(random)); });
}

std::vector<Workload> quantization_sweep() {
  return sweep_of("quantize_sweep", 200,
                  [](Random& random) { return workload_of(random_quantization(random)); });
}

std::vector<Workload> training_sweep() {
  return sweep_of("training_sweep", 200,
                  [](Random& random) { return random_batchnorm(random, training_of); });
}

std::vector<Workload> backward_sweep() {
  return sweep_of("backward_sweep", 200,
                  [](Random& random) { return random_batchnorm(random, backward_of); });
}

}  // namespace kernels::benchmarks
