#include "tests/support/support.hpp"

namespace kernels::tests {
namespace {

using Table = std::vector<std::int32_t>;

Tensors inputs_of(const Values& x, const Values& table) {
  return {{"x", Tensor({f32, {std::ssize(x)}}, x)},
          {"table", Tensor({i32, {std::ssize(table)}}, table)}};
}

TEST(Sequence, Counts) {
  const auto counts = [](const SeqTensorDescriptor& x) {
    return Dims{x.sequence_count(), x.max_length(), x.total_length()};
  };
  EXPECT_EQ(counts({f32, {2, 2, 2}}), (Dims{2, 2, 4}));
  EXPECT_EQ(counts({f32, {2, 8, 2, 2}}), (Dims{2, 8, 16}));
  EXPECT_EQ(counts({f32, {2, 16, 8, 2, 2}}), (Dims{2, 16, 32}));
  EXPECT_EQ(counts(SeqTensorDescriptor(f32, {3, 8, 2}).set_lengths({8, 0, 3})), (Dims{3, 8, 11}));
}

TEST(Sequence, DeviceTables) {
  const auto table = [](const std::vector<int>& layout, SeqMemory memory, const Table& lengths) {
    return SeqTensorDescriptor(f32, {3, 3, 2}, layout, memory).set_lengths(lengths).device_table();
  };
  EXPECT_EQ(*table({}, SeqMemory::padded, {1, 3, 0}), (Table{1, 3, 0}));
  EXPECT_EQ(*table({}, SeqMemory::padded, {}), (Table{3, 3, 3}));
  EXPECT_EQ(*table({0, 1, 2}, SeqMemory::packed, {1, 3, 0}), (Table{0, 1, 4, 4}));
  EXPECT_EQ(*table({1, 0, 2}, SeqMemory::packed, {3, 1, 0}), (Table{0, 2, 3, 4}));

  EXPECT_TRUE(refused(table({1, 0, 2}, SeqMemory::packed, {1, 3, 0}).status(), invalid, "lengths"));
  EXPECT_TRUE(refused(table({}, SeqMemory::padded, {1, 4, 0}).status(), invalid, "length 4"));
  EXPECT_TRUE(refused(table({}, SeqMemory::padded, {1, -1, 0}).status(), invalid, "length -1"));
  EXPECT_TRUE(refused(table({}, SeqMemory::padded, {1}).status(), invalid, "lengths"));
  EXPECT_TRUE(refused(table({0, 0, 2}, SeqMemory::padded, {}).status(), invalid, "layout"));
  EXPECT_TRUE(refused(table({2, 0, 1}, SeqMemory::packed, {}).status(), invalid, "layout"));
  EXPECT_TRUE(
      refused(SeqTensorDescriptor(f32, {3, 3}).device_table().status(), invalid, "lens [3, 3]"));
}

TEST(Sequence, PaddingNeverReachesTheResult) {
  const auto x = SeqTensorDescriptor(f32, {3, 2, 2}).set_lengths({2, 1, 0});
  const Tensors inputs = inputs_of({1, 8, 3, 4, -5, -6, nan, inf, nan, nan, inf, inf}, {2, 1, 0});
  for (const Tensors& out : both(SeqReductionDescriptor{.mode = ReduceMode::avg, .x = x}, inputs)) {
    EXPECT_TRUE(holds(out.at("y"), {2, 6, -5, -6, nan, nan}));
  }
  for (const Tensors& out :
       both(SeqReductionDescriptor{.mode = ReduceMode::max, .x = x, .indices = TensorDescriptor()},
            inputs)) {
    EXPECT_TRUE(holds(out.at("y"), {3, 8, -5, -6, -inf, -inf}));
    EXPECT_TRUE(holds(out.at("indices"), {1, 0, 0, 0, 0, 0}));
  }
  for (const Tensors& out :
       both(SeqReductionDescriptor{.mode = ReduceMode::variance, .x = x, .mean = wanted}, inputs)) {
    EXPECT_TRUE(holds(out.at("y"), {2, 8, nan, nan, nan, nan}, 1e-6));
    EXPECT_TRUE(holds(out.at("mean"), {2, 6, -5, -6, nan, nan}));
  }
  for (const Tensors& out :
       both(SeqReductionDescriptor{.mode = ReduceMode::logsumexp, .x = x}, inputs))
    EXPECT_TRUE(holds(out.at("y"), {3.126928, 8.018150, -5, -6, -inf, -inf}, 1e-6));
}

TEST(Sequence, PackedInEitherOrder) {
  const auto sum = [](const std::vector<int>& layout) {
    return SeqReductionDescriptor{
        .mode = ReduceMode::add,
        .x = SeqTensorDescriptor(f32, {2, 3, 1}, layout, SeqMemory::packed).set_lengths({3, 1})};
  };
  for (const Tensors& out : both(sum({0, 1, 2}), inputs_of({1, 2, 4, 8}, {0, 3, 4})))
    EXPECT_TRUE(holds(out.at("y"), {7, 8}));
  for (const Tensors& out : both(sum({1, 0, 2}), inputs_of({1, 2, 4, 8}, {0, 2, 3, 4})))
    EXPECT_TRUE(holds(out.at("y"), {13, 2}));
}

TEST(Sequence, OnePlanServesEveryBatch) {
  const Problem problem(SeqReductionDescriptor{.mode = ReduceMode::avg, .x = {f32, {2, 3, 1}}});
  const Values x = {1, 2, 6, 10, 20, 60};
  EXPECT_TRUE(holds(run(problem, inputs_of(x, {1, 2})).at("y"), {1, 15}));
  EXPECT_TRUE(holds(run(problem, inputs_of(x, {3, 1})).at("y"), {3, 10}));
  EXPECT_TRUE(holds(run(problem, inputs_of(x, {99, -4})).at("y"), {3, nan}));
}

TEST(Sequence, NoTableLeadsOutsideTheTensor) {
  // Outside it lies NaN.
  for_seeds(40, [](Random& random) {
    const std::vector<int> layout = random.one_in(2) ? std::vector{0, 1, 2} : std::vector{1, 0, 2};
    const Problem problem(SeqReductionDescriptor{.mode = ReduceMode::add,
                                                 .x = {f32, {3, 3, 4}, layout, SeqMemory::packed}});
    Values table(4);
    for (double& entry : table)
      entry = random.pick({-2147483648.0, -1.0, 0.0, 2.0, 7.0, 9.0, 10.0, 2147483647.0});
    for (const double sum : run(problem, inputs_of(Values(36, 1), table)).at("y").values())
      EXPECT_LE(sum, 3);
  });
}

}  // namespace
}  // namespace kernels::tests
