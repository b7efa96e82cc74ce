// Random quantizations against the reference, inside guard bands.
#include "src/quantize/tuning.hpp"
#include "tests/support/quantization.hpp"
#include "tests/support/tuning.hpp"

#include <limits>
#include <set>

namespace kernels::tests {
namespace {

Dims quantized_dims(Random& random) {
  const auto rank =
      static_cast<int>(random.one_in(10) ? random.between(5, 8) : random.between(1, 4));
  Dims dims = random_dims(random, rank, 20'000);
  if (rank > 1 && random.one_in(2)) {
    // Two dims that fill a tile or more.
    const std::vector<int> order =
        random.one_in(2) ? std::vector{rank - 1, rank - 2} : random.permutation(rank);
    dims.assign(dims.size(), 1);
    dims[random.between(0, rank - 1)] = random.between(1, 3);
    for (const int d : {order[0], order[1]})
      dims[d] = random.pick(
          {random.between(30, 200), 8 * random.between(4, 25), 32 * random.between(1, 8)});
  }
  if (random.one_in(12)) dims = {random.between(1, 3), random.between(8'000, 40'000)};
  if (random.one_in(40)) dims[random.between(0, std::ssize(dims) - 1)] = 0;
  return dims;
}

int64_t block_length(Random& random) {
  if (random.one_in(20)) return std::numeric_limits<int64_t>::max();
  if (random.one_in(8)) return 8 * random.between(1, 24);
  return random.one_in(4) ? random.between(1, 300) : int64_t{8} << random.between(0, 6);
}

BlockShape random_block(Random& random, int rank, bool along_last) {
  const auto axis =
      static_cast<int>(along_last || random.one_in(3) ? -1 : random.between(-rank, rank - 1));
  if (random.one_in(2)) return {.axis = axis};
  if (random.one_in(2)) return {.size = block_length(random), .axis = axis};
  Dims extents(static_cast<std::size_t>(random.between(1, rank)));
  for (int64_t& extent : extents) extent = random.one_in(3) ? 1 : block_length(random);
  if (along_last && extents.back() == 1) extents.back() = 32;
  return {.extents = extents};
}

void lay_out(Random& random, TensorDescriptor& codes, TensorDescriptor& scale, ScaleLayout layout) {
  if (random.one_in(3)) {
    codes.set_stride(bits_of(codes.data_type()) == 8
                         ? random_strides(random, codes.dims())
                         : code_strides(random, codes, random.permutation(codes.rank())));
  }
  if (layout == ScaleLayout::linear && random.one_in(2))
    scale.set_stride(random_strides(random, scale.dims()));
}

/// Among those with f32 scales.
void vary_format(Random& random, QuantizeDescriptor& d) {
  using enum BlockFormat;
  const bool integers = d.y.data_type() == i8;
  if (random.one_in(4)) {
    d.format = integers ? int8_per_tensor : fp8_per_tensor;
    d.block = {.axis = d.block.axis};
  } else if (!integers) {
    d.format = random.pick(
        {fp8_per_row, fp8_per_row, d.x.rank() > 1 ? fp8_128x128 : fp8_1x128, fp8_1x128});
  }
}

QuantizeDescriptor random_quantization(Random& random) {
  const std::vector<QuantizeDescriptor> all = kinds();
  QuantizeDescriptor d = all[random.between(0, std::ssize(all) - 1)];
  const Dims dims = quantized_dims(random);
  d.x = {random.pick({f16, bf16, f32}), dims};
  if (random.one_in(2)) d.x.set_stride(random_strides(random, dims));

  const bool is_matrix = d.x.rank() > 1;
  if (is_matrix && random.one_in(4)) d.column_y = d.column_scale = TensorDescriptor();
  const std::optional<int64_t> usual_size = d.block.size;
  d.block = random_block(random, d.x.rank(), d.column_y.has_value());
  if (!d.block.size && d.block.extents.empty()) d.block.size = usual_size;
  d.transpose = random.one_in(3);
  const bool has_f32_scales = d.scale.data_type() == f32;
  // Padding makes tens of bytes of each small matrix's few.
  if (random.one_in(3) && d.x.rank() < 4 && d.y.data_type() != i8) {
    d.scale_layout =
        random.pick({ScaleLayout::tile128x4, ScaleLayout::tile32x8, ScaleLayout::tile32x8_pad256});
  }
  if (d.scale.data_type() == e8m0) {
    d.rounding = random.pick(roundings);
  } else if (has_f32_scales && d.scale_layout == ScaleLayout::linear) {
    vary_format(random, d);
    vary_f32_scaling(random, d);
  } else if (!has_f32_scales && !random.one_in(4)) {
    d.format = BlockFormat::nvfp4;
    (random.one_in(2) ? d.tensor_scale : d.computed_tensor_scale) = random_tensor_scale(random, d);
  }
  if (d.scale.data_type() == e4m3 && random.one_in(3)) {
    d.mse_scale = true;
    d.block = {.size = 16, .axis = d.block.axis};
  }
  if (has_f32_scales && d.y.data_type() == e4m3 && !d.given_scale && random.one_in(2)) {
    d.mse_scale = true;
    d.power_of_two_scale = false;
    d.amax_upper_bound.reset();
  }
  // Blocks or packed codes may cross the matrices.
  const auto plannable = [&] { return make_plan(d).ok(); };
  const auto take_one_tensor_scale = [&] {
    for (OptionalTensor* scale : {&d.tensor_scale, &d.computed_tensor_scale}) {
      if (*scale && !plannable()) *scale = TensorDescriptor(f32, {1});
    }
  };
  take_one_tensor_scale();

  d = infer(d).value();
  lay_out(random, d.y, d.scale, d.scale_layout);
  if (d.column_y && d.column_scale) lay_out(random, *d.column_y, *d.column_scale, d.scale_layout);
  if (d.given_scale && random.one_in(2)) d.given_scale = d.scale;
  take_one_tensor_scale();
  return d;
}

void broadcast(Random& random, TensorDescriptor& input) {
  Dims strides = input.strides();
  int64_t& stride = strides[random.between(0, input.rank() - 1)];
  if (stride != 1 || bits_of(input.data_type()) >= 8) stride = 0;
  input.set_stride(strides);
}

/// Each kernel's name, alone and with its first remark.
void add_kernels(std::set<std::string>& kernels, const std::string& prefix,
                 const Problem& problem) {
  std::string schedule = problem.schedule();
  for (std::size_t open = schedule.find(" ("); open != std::string::npos;
       open = schedule.find(" (")) {
    kernels.insert({prefix + schedule.substr(0, open),
                    prefix + schedule.substr(0, schedule.find_first_of(";)"))});
    const std::size_t next = schedule.find("then ");
    schedule.erase(0, next == std::string::npos ? next : next + 5);
  }
}

TEST(QuantizationProperty, AnyShapeThereAndBack) {
  std::set<std::string> kernels;
  for_seeds(240, [&](Random& random) {
    const QuantizeDescriptor d = random_quantization(random);
    const Problem there(d);
    Tensors inputs = tools::random_inputs(there, random.bits());
    if (random.one_in(3)) sprinkle(random, inputs.at("x"), {nan, inf, -0.0, 1e-40, 3e38, 448, 6});
    sprinkle_scales(random, inputs);
    const Tensors out = run_checked(there, inputs, random_placement(random, there));
    const Problem back(reverse_of(d));
    run_checked(back, inputs_of_reverse(inputs, out), random_placement(random, back));
    EXPECT_EQ(there.workspace_bytes() + back.workspace_bytes(), 0U);
    add_kernels(kernels, "", there);
    add_kernels(kernels, "back: ", back);
  });
  for (const char* kernel :
       {"row tiles", "long rows (unaligned", "long rows (scales alone", "long rows (known scales",
        "square tiles (unaligned", "square tiles (scales alone", "square tiles (known scales",
        "general scales", "fp8 mse scales", "nvfp4 mse scales", "back: row tiles",
        "back: square tiles", "back: general elements"})
    EXPECT_TRUE(kernels.contains(kernel)) << kernel;
}

TEST(QuantizationProperty, ScalesOfTheTypesThatCheckpointsHave) {
  for_seeds(100, [](Random& random) {
    DequantizeDescriptor d = reverse_of(random_quantization(random));
    if (d.scale.data_type() != f32) return;
    d.scale.set_data_type(random.pick({f16, bf16, e8m0}));
    const Problem problem(d);
    run_checked(problem, tools::random_inputs(problem, random.bits()),
                random_placement(random, problem));
  });
}

TEST(QuantizationProperty, AnyTuning) {
  for_seeds(40, [](Random& random) {
    const ScopedTuning<detail::quantize::Tuning> tuning(random);
    const QuantizeDescriptor d = random_quantization(random);
    for (const Problem& problem : {Problem(d), Problem(reverse_of(d))})
      run_checked(problem, tools::random_inputs(problem, random.bits()));
  });
}

TEST(QuantizationProperty, BroadcastInputs) {
  for_seeds(60, [](Random& random) {
    QuantizeDescriptor d = random_quantization(random);
    DequantizeDescriptor reverse = reverse_of(d);
    broadcast(random, d.x);
    const bool scales = d.scale_layout == ScaleLayout::linear && random.one_in(2);
    broadcast(random, scales ? reverse.scale : reverse.x);
    for (const Problem& problem : {Problem(d), Problem(reverse)})
      run_checked(problem, tools::random_inputs(problem, random.bits()),
                  random_placement(random, problem));
  });
}

}  // namespace
}  // namespace kernels::tests
