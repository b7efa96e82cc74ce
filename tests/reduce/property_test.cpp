// Seeded random reductions, plain and over sequences, against the reference.
#include "src/core/tensors.hpp"
#include "src/reduce/tuning.hpp"
#include "tests/support/tuning.hpp"

#include <algorithm>
#include <numeric>

namespace kernels::tests {
namespace {

using Mode = ReduceMode;

template <class Descriptor>
void draw_settings(Random& random, Descriptor& d, const Dims& output_dims) {
  d.mode = random.pick({Mode::add, Mode::mul, Mode::min, Mode::max, Mode::amax, Mode::avg,
                        Mode::norm1, Mode::norm2, Mode::mul_no_zeros, Mode::sum_squares,
                        Mode::logsumexp, Mode::variance});
  d.nan = random.pick({NanPolicy::propagate, NanPolicy::ignore});
  d.compute_type = random.pick({unset, unset, unset, f16, f32, f64});
  const auto output = [&](DataType type) {
    return random.one_in(2)
               ? TensorDescriptor(type)
               : TensorDescriptor(type, output_dims, random_strides(random, output_dims));
  };
  const DataType like_x = detail::is_integer(d.x.data_type()) ? d.x.data_type() : unset;
  d.y = output(random.one_in(2) ? like_x : random.pick({f16, bf16, f32, f64, u8, i8, i32, i64}));
  if ((d.mode == Mode::min || d.mode == Mode::max || d.mode == Mode::amax) && !random.one_in(3)) {
    d.indices = output(random.pick({i32, i64}));
    d.indices_only = random.one_in(4);
  }
  if (d.mode == Mode::variance) {
    d.correction = random.pick({1.0, 1.0, 0.0, 2.5});
    if (random.one_in(2)) d.mean = output(unset);
  }
}

template <class Descriptor>
void try_problem(Random& random, const Descriptor& d) {
  typename Descriptor::Arguments scalars;
  if (random.one_in(4))
    scalars = {.alpha = random.pick({1.0, -1.0, 0.3}), .beta = random.pick({0.0, 1.0, -0.7})};
  PlanOptions options = random_options(random);
  if (random.one_in(2)) options.blocks_may_wait = random.one_in(2);
  const Problem problem(d, scalars, options);
  EXPECT_LE(problem.workspace_bytes(), options.max_workspace_bytes);

  Tensors inputs = tools::random_inputs(problem, random.bits());
  // Where nearly all of x is one special value, a fold's empty state and its padding can show.
  if (d.indices && random.one_in(3)) {
    Tensor& x = inputs.at("x");
    x = filled(x.descriptor, random.pick({nan, nan, inf, -inf, 0.0}));
  }
  if (random.one_in(4)) sprinkle(random, inputs.at("x"), {nan, inf, -inf, 0.0, -0.0});
  if (d.indices && random.one_in(3)) sprinkle(random, inputs.at("x"), {100, -100});
  const Placement placement = random_placement(random, problem);
  const Tensors outputs = run_checked(problem, inputs, placement);
  if (!random.one_in(8)) return;
  EXPECT_TRUE(same_bits(run(problem, inputs, placement), outputs));
}

DataType random_type(Random& random) {
  return random.pick({f16, bf16, f32, f16, bf16, f32, f64, boolean, u8, i8, i32, i64});
}

void try_any_reduction(Random& random) {
  const auto rank = static_cast<int>(random.between(1, random.pick({3, 5, 8})));
  Dims dims = random_dims(random, rank, random.pick({300, 20'000, 150'000}));
  if (random.one_in(40)) dims[random.between(0, rank - 1)] = 0;
  Dims strides = random_strides(random, dims);
  if (random.one_in(12)) strides[random.between(0, rank - 1)] = random.pick({0, 0, 1, 5});

  ReductionDescriptor d{.x = {random_type(random), dims, strides}};
  const int64_t axes = random.between(1, (1 << rank) - 1);
  for (const int axis : random.permutation(rank)) {
    if ((axes >> axis & 1) == 0) continue;
    d.axes.push_back(random.one_in(4) ? axis - rank : axis);
    dims[axis] = 1;
  }
  draw_settings(random, d, dims);
  if (d.y.rank() > 0 && dims != d.x.dims() && random.one_in(2)) d.axes.clear();
  try_problem(random, d);
}

TEST(ReductionProperty, AnyShapeTypeAndOption) { for_seeds(1000, try_any_reduction); }

TEST(ReductionProperty, AnyTuning) {
  for_seeds(100, [](Random& random) {
    const ScopedTuning<detail::reduce::Tuning> tuning(random);
    try_any_reduction(random);
  });
}

// Few shapes above have so few outputs and so long a reduce size that they take periodic tiles.
TEST(ReductionProperty, FewOutputsOfManyElements) {
  int periodic = 0;
  for_seeds(300, [&](Random& random) {
    Dims dims =
        random_dims(random, static_cast<int>(random.between(1, 3)), random.pick({8, 60, 900}));
    const int64_t inner = TensorDescriptor(f32, dims).element_count();
    dims.insert(dims.begin(), {random.pick({1, 1, 2}), random.pick({1, 1, 3}),
                               random.between(20'000, 70'000) / inner});
    Dims strides = TensorDescriptor(f32, dims).strides();
    if (random.one_in(3)) {
      Dims gaps(dims.size());
      for (int64_t& gap : gaps) gap = random.pick({0, 1, 3});
      std::vector<int> order(dims.size());
      std::iota(order.begin(), order.end(), 0);
      strides = tools::strides_in(dims, order, gaps);
    }
    if (random.one_in(15)) strides[2] = random.pick({0, 1});

    ReductionDescriptor d{.x = {random_type(random), dims, strides}};
    for (int axis = 0; axis < d.x.rank(); ++axis) {
      if (axis != 2 && random.one_in(2)) continue;
      d.axes.push_back(axis);
      dims[axis] = 1;
    }
    draw_settings(random, d, dims);
    periodic += Problem(d).schedule().starts_with("periodic") ? 1 : 0;
    try_problem(random, d);
  });
  EXPECT_GT(periodic, 30);
}

/// Each mode that has a fold of its own, for each type of x and each type of arithmetic.
std::vector<ReductionDescriptor> every_variant(const Dims& dims, int axis) {
  std::vector<ReductionDescriptor> all;
  for (const DataType x : {f16, bf16, f32, f64, boolean, u8, i8, i32, i64}) {
    for (const DataType y : {detail::is_integer(x) ? i64 : f32, f64}) {
      ReductionDescriptor d{.x = {x, dims}, .y = TensorDescriptor(y), .axes = {axis}};
      for (const Mode mode :
           {Mode::add, Mode::sum_squares, Mode::mul, Mode::logsumexp, Mode::variance, Mode::max}) {
        d.mode = mode;
        all.push_back(d);
      }
      d.indices = wanted;
      all.push_back(d);
    }
  }
  return all;
}

/// A rare variant takes rows or columns for every shape.
void run_every_variant() {
  for (const auto& [dims, axis, traversal] : {std::tuple{Dims{20'000, 3}, 0, "periodic tiles"},
                                              {{300, 7}, 1, "small tiles"},
                                              {{9, 101}, 1, "tiles"},
                                              {{3, 4096}, 1, "rows ("},
                                              {{1, 17'003}, 1, "rows"},
                                              {{260, 48}, 0, "columns"},
                                              {{300, 32}, 0, "columns"},
                                              {{70, 64}, 0, "columns ("}}) {
    for (const ReductionDescriptor& d : every_variant(dims, axis)) {
      const Problem problem(d, {}, {.blocks_may_wait = true});
      if (d.mode == Mode::add &&
          problem.as<ReductionDescriptor>()->descriptor().compute_type == f32) {
        EXPECT_TRUE(problem.schedule().starts_with(traversal)) << problem.schedule();
      }
      run_checked(problem, tools::random_inputs(problem));
    }
  }
}

// Random draws can miss a kernel.
TEST(ReductionProperty, EveryVariantInEveryTraversal) { run_every_variant(); }

TEST(ReductionProperty, EveryVariantForAHugeReduceSize) {
  const ScopedTuning<detail::reduce::Tuning> tuning("max_narrow_reduce_size=0");
  run_every_variant();
}

// Every reduce size that has a loop of its own, and those around the limit of small tiles.
TEST(ReductionProperty, ManyOutputsOfFewElements) {
  int small = 0;
  for_seeds(400, [&](Random& random) {
    const int64_t reduce_size = random.between(1, random.pick({17, 17, 66}));
    const int64_t parts = reduce_size % 3 == 0 && random.one_in(2) ? 3 : 1;
    Dims dims = {parts, random.between(130, 700), reduce_size / parts,
                 random.pick({1, 1, 1, 3, 8})};
    const std::vector<int> order =
        random.one_in(2) ? std::vector{0, 1, 2, 3} : random.permutation(4);
    ReductionDescriptor d{.x = {random_type(random), dims, tools::strides_in(dims, order)},
                          .axes = {0, 2}};
    dims[0] = dims[2] = 1;
    draw_settings(random, d, dims);
    small += Problem(d).schedule().starts_with("small") ? 1 : 0;
    try_problem(random, d);
  });
  EXPECT_GT(small, 100);
}

TEST(ReductionProperty, AnySequences) {
  for_seeds(200, [](Random& random) {
    const auto rank = static_cast<int>(random.between(3, 5));
    Dims lens = random_dims(random, rank, random.pick({300, 50'000}));
    if (random.one_in(30)) lens[random.between(0, rank - 1)] = 0;
    const SeqMemory memory = random.pick({SeqMemory::padded, SeqMemory::packed});
    std::vector<int> layout = random.permutation(rank);
    if (memory == SeqMemory::packed || random.one_in(2)) {
      std::partition(layout.begin(), layout.end(), [](int dim) { return dim < 2; });
    }
    std::vector<std::int32_t> lengths(random.one_in(8) ? 0 : static_cast<std::size_t>(lens[0]));
    for (std::int32_t& length : lengths)
      length = static_cast<std::int32_t>(random.between(0, lens[1]));
    if (memory == SeqMemory::packed && layout[0] == 1) std::sort(lengths.rbegin(), lengths.rend());

    SeqReductionDescriptor d{
        .x = SeqTensorDescriptor(random_type(random), lens, layout, memory).set_lengths(lengths)};
    lens[1] = 1;
    draw_settings(random, d, lens);
    try_problem(random, d);
  });
}

}  // namespace
}  // namespace kernels::tests
