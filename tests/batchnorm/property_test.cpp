// Seeded random batchnorms against the reference.
#include "src/batchnorm/fields.hpp"
#include "tests/support/batchnorm.hpp"

#include <algorithm>

namespace kernels::tests {
namespace {

using detail::BatchnormCategory;
using Mode = ActivationMode;

Activation random_relu(Random& random) {
  return random.pick<Activation>({{.mode = Mode::relu},
                                  {.mode = Mode::relu, .lower = 0.3F},
                                  {.mode = Mode::relu, .upper = 1.5},
                                  {.mode = Mode::relu, .slope = 0.1F},
                                  {.mode = Mode::relu, .lower = -1, .upper = 0.7F}});
}

Activation random_activation(Random& random) {
  // These two have kernels of their own.
  if (random.one_in(3)) return {.mode = random.pick({Mode::relu, Mode::swish})};
  if (random.one_in(4)) return random_relu(random);
  const float factor = random.pick({0.3F, 1.0F, 2.5F, -1.0F});
  return random.pick<Activation>({{},
                                  {.mode = Mode::relu, .lower = 0.5, .slope = -2},
                                  {.mode = Mode::elu, .alpha = factor},
                                  {.mode = Mode::softplus, .beta = factor},
                                  {.mode = Mode::swish, .beta = factor},
                                  {.mode = Mode::sigmoid},
                                  {.mode = Mode::tanh},
                                  {.mode = Mode::abs},
                                  {.mode = Mode::gelu},
                                  {.mode = Mode::gelu_tanh},
                                  {.mode = Mode::hard_swish}});
}

OptionalTensor sometimes(Random& random, int one_in) {
  return random.one_in(one_in) ? OptionalTensor(TensorDescriptor()) : std::nullopt;
}

/// The strides of `like`'s part of a tensor that has more channels, as a concatenation leaves them.
Dims strides_within(Random& random, const TensorDescriptor& like) {
  Dims wider = like.dims();
  wider[1] += random.pick({1, 8, 24});
  return TensorDescriptor(f32, wider,
                          like.strides()[1] == 1 ? Layout::channels_last : Layout::packed)
      .strides();
}

TensorDescriptor random_data(Random& random, const TensorDescriptor& x, bool written) {
  Dims strides = random.one_in(2) ? random_strides(random, x.dims()) : strides_within(random, x);
  if (!written && random.one_in(4)) strides[random.between(0, x.rank() - 1)] = 0;
  return {x.data_type(), x.dims(), strides};
}

/// Draws x and every tensor's type and strides. `counts_one` allows one element per statistic.
template <class Descriptor>
Descriptor with_random_tensors(Random& random, Descriptor d, bool counts_one) {
  if (random.one_in(5)) d.mode = BatchnormMode::per_activation;
  Dims dims = random_dims(random, static_cast<int>(random.between(2, 5)),
                          random.pick({300, 10'000, 150'000}));
  // Few channels make long tiles, which have many splits or are cached only in part.
  if (random.one_in(3)) std::swap(dims[0], *std::max_element(dims.begin(), dims.end()));
  if (!counts_one) dims[0] = std::max<int64_t>(dims[0], 2);
  const DataType type = random.pick({f16, bf16, f32});
  d.x = {type, dims, random.pick({Layout::packed, Layout::channels_last})};
  if (random.one_in(4)) d.x = random_data(random, d.x, false);

  d = infer(d).value();
  const bool alike = !random.one_in(3);
  detail::for_each_operand(d, [&](const auto& operand, const TensorDescriptor* inferred) {
    if (inferred == nullptr || operand.name == "x") return;
    TensorDescriptor tensor = *inferred;
    const BatchnormCategory category = detail::category_of(operand.role);
    const bool may_have_16_bits =
        category == BatchnormCategory::parameter ||
        (category == BatchnormCategory::statistic && !operand.name.starts_with("saved_"));
    if (may_have_16_bits) tensor.set_data_type(random.pick({f32, f32, type, f16, bf16}));
    if (!alike && random.one_in(2)) {
      tensor = category == BatchnormCategory::data
                   ? random_data(random, d.x, operand.access != detail::Access::read)
                   : tensor.set_stride(random_strides(random, tensor.dims()));
    }
    d.*operand.member = tensor;
  });
  return d;
}

template <class Descriptor>
Descriptor random_layer(Random& random) {
  Descriptor d;
  if (!random.one_in(4)) d.scale = TensorDescriptor();
  if (!random.one_in(4)) d.bias = TensorDescriptor();
  d.residual = sometimes(random, 3);
  d.activation = random_activation(random);
  if constexpr (requires { d.epsilon; }) d.epsilon = random.pick({1e-5, 0.1});
  if constexpr (requires { d.dy; }) {
    if (!random.one_in(4)) d.dscale = d.dbias = TensorDescriptor();
    if (!d.residual && random.one_in(3)) {
      d.y = TensorDescriptor();
      d.activation = random_relu(random);
    }
  }
  return d;
}

template <class Descriptor>
void draw_running_statistics(Random& random, Descriptor& d) {
  d.running_mean = d.running_variance = sometimes(random, 2);
  if (d.running_mean) d.next_running_mean = d.next_running_variance = sometimes(random, 2);
}

/// `output` may take the memory of `input`.
template <class Descriptor>
void try_random(Random& random, const Descriptor& d, const std::string& output = "",
                const std::string& input = "") {
  PlanOptions options = random_options(random);
  options.blocks_may_wait = !random.one_in(3);
  // Most of these problems would go to the small kernels.
  std::optional<BatchnormTuning> tuning;
  if (std::getenv(detail::batchnorm::Tuning::variable) == nullptr && !random.one_in(3))
    tuning.emplace(random.one_in(4) ? prefer_register_stages : "small_percent=0");
  const Problem problem(d, {}, options);
  EXPECT_LE(problem.workspace_bytes(), options.max_workspace_bytes);
  const Tensors inputs = tools::random_inputs(problem, random.bits());
  Placement placement = random.one_in(2) ? random_placement(random, problem) : Placement{};
  for (const tools::Operand& operand : problem.operands()) {
    if (operand.name != output || operand.tensor != inputs.at(input).descriptor) continue;
    const bool dense =
        operand.tensor.size_bytes() ==
        TensorDescriptor(operand.tensor.data_type(), operand.tensor.dims()).size_bytes();
    if (dense && random.one_in(3)) placement.in_place[output] = input;
  }
  run_checked(problem, inputs, placement);
}

TEST(BatchnormProperty, Inference) {
  for_seeds(120, [](Random& random) {
    auto d = random_layer<BatchnormInferenceDescriptor>(random);
    (random.one_in(2) ? d.variance : d.inv_std) = TensorDescriptor();
    try_random(random, with_random_tensors(random, d, true), "y", "x");
  });
}

TEST(BatchnormProperty, Training) {
  for_seeds(160, [](Random& random) {
    auto d = random_layer<BatchnormTrainingDescriptor>(random);
    d.saved_mean = d.saved_inv_std = sometimes(random, 2);
    draw_running_statistics(random, d);
    if (d.running_mean) d.num_batches_tracked = sometimes(random, 2);
    try_random(random, with_random_tensors(random, d, false), "y", "x");
  });
}

TEST(BatchnormProperty, Backward) {
  for_seeds(200, [](Random& random) {
    auto d = random_layer<BatchnormBackwardDescriptor>(random);
    if (d.residual || d.y || d.activation.mode == Mode::identity)
      d.dresidual = sometimes(random, 2);
    if (random.one_in(4)) {
      d.frozen_mean = (random.one_in(2) ? d.frozen_variance : d.frozen_inv_std) =
          TensorDescriptor();
    } else if (!random.one_in(3)) {
      d.saved_mean = d.saved_inv_std = TensorDescriptor();
      if (!d.dscale) d.sums = sometimes(random, 2);
    }
    try_random(random, with_random_tensors(random, d, d.frozen_mean || d.sums),
               random.pick({"dx", "dresidual"}), "dy");
  });
}

TEST(BatchnormProperty, AnyTuning) {
  for_seeds(12, [](Random& random) {
    const BatchnormTuning tuning(random);
    const Activation activation = random.one_in(2) ? relu : random_activation(random);
    try_random(random, with_random_tensors(random, inference_of({}, activation), true), "y", "x");
    try_random(random, with_random_tensors(random, training_of({}, activation), false), "y", "x");
    try_random(random, with_random_tensors(random, backward_of({}, activation), false), "dx", "dy");
  });
}

TEST(BatchnormProperty, Parts) {
  for_seeds(40, [](Random& random) {
    try_random(random, with_random_tensors(random, BatchnormStatisticsDescriptor{}, true));
    try_random(random, with_random_tensors(
                           random, random_layer<BatchnormGradientSumsDescriptor>(random), true));
    const Dims parts = {random.between(0, 9), 3, random.between(0, 600)};
    BatchnormMergeDescriptor merge{.parts = {f64, parts, random_strides(random, parts)}};
    draw_running_statistics(random, merge);
    try_random(random, merge);
  });
}

}  // namespace
}  // namespace kernels::tests
