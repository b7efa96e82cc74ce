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

ReductionDescriptor random_reduction(Random& random) {
  using enum ReduceMode;
  ReductionDescriptor d{
      .mode = random.pick({add, mul, min, max, amax, avg, norm1, norm2, mul_no_zeros})};
  const DataType type = random.pick({DataType::f16, DataType::bf16, DataType::f32, DataType::f64});
  const auto rank = static_cast<int>(random.between(1, 5));
  const double bits = 8 * std::exp2(25 + 2 * random.uniform());
  const Dims dims = sized_for_platform(random_dims(random, rank, bits / bits_of(type)));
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

}  // namespace

std::vector<Workload> reduction_sweep() {
  constexpr int count = 200;
  std::vector<Workload> sweep;
  for (int seed = 0; seed < count; ++seed) {
    Random random(static_cast<std::uint64_t>(seed));
    sweep.push_back({fmt::format("reduce_sweep/{:03}", seed),
                     [d = random_reduction(random)] { return tools::Problem(d); }});
  }
  return sweep;
}

}  // namespace kernels::benchmarks
