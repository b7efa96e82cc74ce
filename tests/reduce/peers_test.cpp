// The comparison with the libraries that are found beside ours.
#include "tests/support/support.hpp"
#include "tools/peers/peer.hpp"

#include <iostream>
#include <map>

namespace kernels::tests {
namespace {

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
