// Random producers in front of random formats, against the reference, inside guard bands.
#include "src/quantize/tuning.hpp"
#include "tests/support/quantization.hpp"
#include "tests/support/tuning.hpp"

#include <numeric>

namespace kernels::tests {
namespace {

int64_t random_row_length(Random& random) {
  if (random.one_in(8)) return random.pick({16384, 16392, 16385, 33000});
  return random.pick({random.between(1, 40), random.between(1, 3000), 8 * random.between(1, 40),
                      32 * random.between(1, 300)});
}

/// Row-major as a rule, as that is what the aligned kernel takes.
TensorDescriptor random_operand(Random& random, DataType type, const Dims& dims) {
  if (random.one_in(5)) return {type, dims, random_strides(random, dims)};
  return {type, dims};
}

void add_norm_operands(Random& random, QuantizeDescriptor& d) {
  const DataType type = d.x.data_type();
  const Dims row = {d.x.dims().back()};
  const DataType parameter = random.pick({type, type, f32});
  if (!random.one_in(5)) d.weight = random_operand(random, parameter, row);
  if (random.one_in(2)) d.bias = random_operand(random, parameter, row);
  d.zero_centered_weight = d.weight && random.one_in(3);
  d.epsilon = random.pick({1e-5, 1e-6, 0.5});
  if (random.one_in(2)) {
    d.residual = random_operand(random, type, d.x.dims());
    d.residual_sum = random.one_in(2) ? *d.residual : random_operand(random, type, d.x.dims());
  }
}

void vary_row_wise_format(Random& random, QuantizeDescriptor& d) {
  const bool has_f32_scales = d.scale.data_type() == f32;
  if (has_f32_scales) {
    if (d.y.data_type() != i8 && !random.one_in(3)) d.format = BlockFormat::fp8_per_row;
    vary_f32_scaling(random, d);
  } else if (d.x.rank() < 3 && random.one_in(3)) {
    d.scale_layout = random.pick({ScaleLayout::tile128x4, ScaleLayout::tile32x8});
  }
  if (d.scale.data_type() == e4m3) d.tensor_scale = random_tensor_scale(random, d);

  if (d.given_scale && random.one_in(2)) {
    d.format = d.y.data_type() == i8 ? BlockFormat::int8_per_tensor : BlockFormat::fp8_per_tensor;
  } else if (random.one_in(4)) {
    d.block.size =
        random.pick<int64_t>({int64_t{8} << random.between(0, 12), 4 * random.between(4, 99)});
  }
}

QuantizeDescriptor random_fusion(Random& random) {
  const std::vector<QuantizeDescriptor> all = kinds();
  QuantizeDescriptor d = all[random.between(0, std::ssize(all) - 1)];
  d.producer = random.pick({Producer::rms_norm, Producer::layer_norm, Producer::silu_mul});
  const int64_t length = random_row_length(random);
  Dims dims = random_dims(random, static_cast<int>(random.between(0, 3)),
                          std::clamp<int64_t>(12'000 / length, 2, 70));
  dims.push_back(length);
  if (random.one_in(40)) dims[random.between(0, std::ssize(dims) - 1)] = 0;
  const DataType type = random.pick({f16, bf16, f32});
  if (random.one_in(2)) d.unquantized = random_operand(random, type, dims);
  if (d.producer == Producer::silu_mul) dims.back() *= 2;
  d.x = random_operand(random, type, dims);
  if (d.producer != Producer::silu_mul) add_norm_operands(random, d);
  vary_row_wise_format(random, d);

  d = infer(d).value();
  std::vector<int> row_major(dims.size());
  std::iota(row_major.begin(), row_major.end(), 0);
  if (random.one_in(5)) d.y.set_stride(code_strides(random, d.y, row_major));
  if (d.scale_layout == ScaleLayout::linear && random.one_in(3))
    d.scale.set_stride(random_strides(random, d.scale.dims()));
  if (d.given_scale && random.one_in(2)) d.given_scale = d.scale;
  return d;
}

Placement random_reuse(Random& random, const Problem& problem) {
  Placement placement = random.one_in(2) ? Placement() : random_placement(random, problem);
  const QuantizeDescriptor& d = problem.as<QuantizeDescriptor>()->descriptor();
  // The check takes the gaps of an output to be untouched poison.
  const auto is_dense = [](const TensorDescriptor& tensor) {
    return tensor == TensorDescriptor(tensor.data_type(), tensor.dims(), Layout::packed);
  };
  if (d.residual && d.residual == d.residual_sum && is_dense(*d.residual))
    placement.in_place["residual_sum"] = "residual";
  if (d.unquantized == d.x && is_dense(d.x) && random.one_in(2))
    placement.in_place["unquantized"] = "x";
  return placement;
}

TEST(ProducerProperty, AnyShapeAndFormat) {
  int split_norms = 0;
  for_seeds(100, [&](Random& random) {
    const Problem problem(random_fusion(random));
    Tensors inputs = tools::random_inputs(problem, random.bits());
    if (random.one_in(5)) sprinkle(random, inputs.at("x"), {nan, inf, -0.0, 1e-40, -100, 3e38});
    sprinkle_scales(random, inputs);
    run_checked(problem, inputs, random_reuse(random, problem));
    split_norms += problem.workspace_bytes() > 0 ? 1 : 0;
  });
  EXPECT_GT(split_norms, 0);
}

/// Long, aligned rows have kernels of their own, which random rows seldom reach.
TEST(ProducerProperty, LongAlignedRowsOfEachType) {
  for (const DataType type : {f16, bf16, f32}) {
    for (const bool adds : {false, true}) {
      QuantizeDescriptor d{.format = BlockFormat::fp8_per_row,
                           .x = {type, {3, 12'288}},
                           .producer = Producer::rms_norm};
      if (adds) d.residual = d.residual_sum = d.x;
      const Problem problem(d);
      run_checked(problem, tools::random_inputs(problem, 1));
    }
  }
}

/// Tuning moves the threads of a row as the count of rows does.
TEST(ProducerProperty, NoTuningOrAlignmentChangesABit) {
  for_seeds(30, [](Random& random) {
    QuantizeDescriptor d = random_fusion(random);
    d.unquantized = wanted;
    const Problem usual(d);
    const Tensors inputs = tools::random_inputs(usual, random.bits());
    const ScopedTuning<detail::quantize::Tuning> tuning(random);
    const Problem tuned(d);
    EXPECT_TRUE(same_bits(run(tuned, inputs, random_placement(random, tuned)), run(usual, inputs)))
        << usual.statement() << "\n"
        << usual.schedule() << "\n"
        << tuned.schedule();
  });
}

}  // namespace
}  // namespace kernels::tests
