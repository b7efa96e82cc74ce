// The activations, the residual and the gradients through them.
#include "tests/support/batchnorm.hpp"

#include <numeric>

namespace kernels::tests {
namespace {

using Mode = ActivationMode;

/// Holds y and dy/dx to given values, in a layer whose z is x.
void expect_activation(const Activation& activation, const Values& z, const Values& y,
                       const Values& slopes, double share = 1e-6) {
  const Tensor x({f32, {std::ssize(z), 1}}, z);
  const Tensor zero = filled(one_channel, 0);
  const Tensor one = filled(one_channel, 1);
  const BatchnormInferenceDescriptor forward{
      .x = x.descriptor, .inv_std = one_channel, .activation = activation};
  for (const Tensors& out : both(forward, {{"x", x}, {"mean", zero}, {"inv_std", one}})) {
    EXPECT_TRUE(holds(out.at("y"), y, share)) << activation;
  }
  if (slopes.empty()) return;
  const BatchnormBackwardDescriptor backward{.x = x.descriptor,
                                             .frozen_mean = one_channel,
                                             .frozen_inv_std = one_channel,
                                             .activation = activation};
  for (const Tensors& out : both(backward, {{"x", x},
                                            {"dy", filled(x.descriptor, 1)},
                                            {"frozen_mean", zero},
                                            {"frozen_inv_std", one}})) {
    EXPECT_TRUE(holds(out.at("dx"), slopes, share)) << activation;
  }
}

const std::vector<Activation> every_activation = {
    {},
    {.mode = Mode::relu},
    {.mode = Mode::relu, .lower = -0.5, .upper = 1, .slope = 0.25},
    {.mode = Mode::elu, .alpha = 0.5},
    {.mode = Mode::softplus, .beta = 2},
    {.mode = Mode::swish, .beta = 1.5},
    {.mode = Mode::sigmoid},
    {.mode = Mode::tanh},
    {.mode = Mode::abs},
    {.mode = Mode::gelu},
    {.mode = Mode::gelu_tanh},
    {.mode = Mode::hard_swish}};

TEST(Activation, TheSettingsOfRelu) {
  const Values z = {-2, 0, 0.0625, 0.25, 0.5, 3};
  expect_activation({.mode = Mode::relu}, z, {0, 0, 0.0625, 0.25, 0.5, 3}, {0, 0, 1, 1, 1, 1});
  expect_activation({.mode = Mode::relu, .lower = 0}, z, {0, 0, 0.0625, 0.25, 0.5, 3},
                    {0, 0, 1, 1, 1, 1});
  expect_activation({.mode = Mode::relu, .upper = 0.5}, z, {0, 0, 0.0625, 0.25, 0.5, 0.5},
                    {0, 0, 1, 1, 0, 0});
  expect_activation({.mode = Mode::relu, .lower = 0.1F, .upper = 0.5}, z,
                    {0.1, 0.1, 0.1, 0.25, 0.5, 0.5}, {0, 0, 0, 1, 0, 0});
  expect_activation({.mode = Mode::relu, .slope = 0.01F}, z, {-0.02, 0, 0.0625, 0.25, 0.5, 3},
                    {0.01, 0.01, 1, 1, 1, 1});
}

TEST(Activation, KnownValuesOfTheOthers) {
  const Values z = {-1, 2};
  constexpr double digits = 5e-6;
  expect_activation({.mode = Mode::elu}, z, {-0.6321206, 2}, {0.3678794, 1}, digits);
  expect_activation({.mode = Mode::softplus}, z, {0.3132617, 2.126928}, {0.2689414, 0.8807971},
                    digits);
  expect_activation({.mode = Mode::swish}, z, {-0.2689414, 1.761594}, {0.07232949, 1.090784},
                    digits);
  expect_activation({.mode = Mode::sigmoid}, z, {0.2689414, 0.8807971}, {0.1966119, 0.1049936},
                    digits);
  expect_activation({.mode = Mode::tanh}, z, {-0.7615942, 0.9640276}, {0.4199743, 0.07065082},
                    digits);
  expect_activation({.mode = Mode::abs}, {-1, 0, 2}, {1, 0, 2}, {-1, 0, 1});
  expect_activation({.mode = Mode::gelu}, z, {-0.1586553, 1.9545}, {-0.08331547, 1.085232}, digits);
  expect_activation({.mode = Mode::gelu_tanh}, z, {-0.158808, 1.954598}, {-0.08296408, 1.086099},
                    digits);
  expect_activation({.mode = Mode::hard_swish}, {-4, -1, 2, 4}, {0, -1.0 / 3, 5.0 / 3, 4},
                    {0, 1.0 / 6, 7.0 / 6, 1});
}

TEST(Activation, EachIsWithinItsBoundOnAFineGrid) {
  Values z;
  for (int i = -6144; i <= 6144; ++i) z.push_back(i / 512.0);
  for (int exponent = -40; exponent < -9; ++exponent)
    z.insert(z.end(), {std::ldexp(1.25, exponent), std::ldexp(-1.25, exponent)});
  const Tensor x({f32, {std::ssize(z), 1}}, z);
  const Tensor zero = filled(one_channel, 0);
  const Tensor one = filled(one_channel, 1);
  for (const Activation& activation : every_activation) {
    run_checked(
        BatchnormInferenceDescriptor{
            .x = x.descriptor, .inv_std = one_channel, .activation = activation},
        {{"x", x}, {"mean", zero}, {"inv_std", one}});
    run_checked(BatchnormBackwardDescriptor{.x = x.descriptor,
                                            .frozen_mean = one_channel,
                                            .frozen_inv_std = one_channel,
                                            .activation = activation},
                {{"x", x},
                 {"dy", filled(x.descriptor, 1)},
                 {"frozen_mean", zero},
                 {"frozen_inv_std", one}});
  }
}

TEST(Activation, ThoseThroughZeroKeepTheirDigitsNearIt) {
  const Values z = {-0x1p-30, 0x1p-30};
  expect_activation({.mode = Mode::elu}, z, z, {1, 1});
  expect_activation({.mode = Mode::tanh}, z, z, {1, 1});
}

TEST(Activation, TheIdentityIsFlatNowhere) {
  const Values z = {-inf, -0x1p127, 0, inf};
  expect_activation({}, z, z, {1, 1, 1, 1});
}

TEST(Activation, NanPassesThroughEach) {
  for (const Activation& activation : every_activation)
    expect_activation(activation, {nan}, {nan}, {});
}

TEST(Activation, NothingOverflowsFarFromZero) {
  const Values z = {-0x1p100, -1000, 1000, 0x1p100};
  for (const Mode mode :
       {Mode::softplus, Mode::swish, Mode::gelu, Mode::gelu_tanh, Mode::hard_swish}) {
    expect_activation({.mode = mode}, z, {0, 0, 1000, 0x1p100}, {0, 0, 1, 1});
  }
  expect_activation({.mode = Mode::elu}, z, {-1, -1, 1000, 0x1p100}, {0, 0, 1, 1});
  expect_activation({.mode = Mode::sigmoid}, z, {0, 0, 1, 1}, {0, 0, 0, 0});
  expect_activation({.mode = Mode::tanh}, z, {-1, -1, 1, 1}, {0, 0, 0, 0});
  expect_activation({.mode = Mode::hard_swish}, {-inf}, {0}, {});
}

TEST(Activation, AnInfiniteGradientStopsAtAFlatPart) {
  const auto expect_flat = [](const Activation& activation, const Values& z) {
    const Tensor x({f32, {std::ssize(z), 1}}, z);
    const BatchnormBackwardDescriptor d{.x = x.descriptor,
                                        .dscale = one_channel,
                                        .dbias = one_channel,
                                        .frozen_mean = one_channel,
                                        .frozen_inv_std = one_channel,
                                        .activation = activation};
    for (const double dy : {inf, -inf, nan}) {
      for (const Tensors& out : both(d, {{"x", x},
                                         {"dy", filled(x.descriptor, dy)},
                                         {"frozen_mean", filled(one_channel, 0)},
                                         {"frozen_inv_std", filled(one_channel, 1)}})) {
        EXPECT_TRUE(holds(out.at("dx"), Values(z.size(), 0))) << activation << ", " << dy;
        EXPECT_TRUE(holds(out.at("dscale"), {0})) << activation << ", " << dy;
        EXPECT_TRUE(holds(out.at("dbias"), {0})) << activation << ", " << dy;
      }
    }
  };
  expect_flat({.mode = Mode::relu}, {-2, 0});
  expect_flat({.mode = Mode::relu, .upper = 6}, {-2, 0, 6, 7});
  expect_flat({.mode = Mode::relu, .lower = -1, .upper = 1}, {-2, -1, 2});
  expect_flat({.mode = Mode::relu, .upper = 1, .slope = 0.25}, {2});
  expect_flat({.mode = Mode::hard_swish}, {-4, -3});
  expect_flat({.mode = Mode::elu, .alpha = 0}, {-1});
  expect_flat({.mode = Mode::abs}, {0});
}

TEST(Activation, AZThatRoundsOntoABoundHasNoGradient) {
  // z is x + bias. Its y is stored as the bound at a quarter of a last place, and not at one place.
  for (const auto& [type, place] : {std::pair{f16, 0x1p-11}, {bf16, 0x1p-8}}) {
    const Tensor x({type, {1, 4}}, {-1, -1, 1, 1});
    const Tensor bias({f32, {4}}, {place / 4, place, -place, -place / 4});
    const BatchnormBackwardDescriptor d{
        .x = x.descriptor,
        .bias = bias.descriptor,
        .frozen_mean = bias.descriptor,
        .frozen_inv_std = bias.descriptor,
        .activation = {.mode = Mode::relu, .lower = -1, .upper = 1}};
    for (const Tensors& out : both(d, {{"x", x},
                                       {"dy", Tensor(x.descriptor, {inf, 2, 3, inf})},
                                       {"bias", bias},
                                       {"frozen_mean", filled(bias.descriptor, 0)},
                                       {"frozen_inv_std", filled(bias.descriptor, 1)}})) {
      EXPECT_TRUE(holds(out.at("dx"), {0, 2, 3, 0})) << type;
    }
  }
}

TEST(Activation, TheSquareRootOfAReluTrains) {
  // The loss is sum(sqrt(y)), so dy is infinite wherever y is 0.
  const Tensor x({f32, {4, 1}}, {-1, -2, 1, 3});
  for (const Activation& activation :
       {Activation{.mode = Mode::relu}, Activation{.mode = Mode::relu, .upper = 6}}) {
    const BatchnormTrainingDescriptor forward{.x = x.descriptor, .activation = activation};
    const Tensor y = run_checked(forward, {{"x", x}}).at("y");
    Tensor dy = y;
    for (int64_t i = 0; i < 4; ++i) dy.set(i, 0.5 / std::sqrt(y.at(i)));

    for (const bool from_y : {false, true}) {
      BatchnormBackwardDescriptor d{.x = x.descriptor, .activation = activation};
      Tensors inputs = {{"x", x}, {"dy", dy}};
      if (from_y) d.y = (inputs["y"] = y).descriptor;
      for (const Tensors& out : both(d, inputs))
        EXPECT_TRUE(holds(out.at("dx"), {-0.0814, -0.0196, 0.2118, -0.1108}, 3e-3)) << activation;
    }
  }
}

TEST(Activation, TheReferenceGradientsMatchFiniteDifferences) {
  // With these, every z is at least 0.05 from every kink, and some lie on each side of each.
  const TensorDescriptor data(f32, {3, 2, 2});
  const TensorDescriptor channels(f32, {2});
  const Tensors given = {
      {"x", Tensor(data, {1, -2, 0.5, 3, 2.5, 0, -1, 1.5, -0.5, 4, 2, -2.5})},
      {"residual", Tensor(data, {0.5, -1.5, 0.25, 1, -0.5, 0.25, 0.75, -1, 0.25, 1.5, 1, 3})},
      {"scale", Tensor(channels, {1.5, -0.75})},
      {"bias", Tensor(channels, {0.25, -0.5})}};
  const Tensor dy(data, {1, -0.5, 2, 0.25, -1, 1.5, 0.5, -2, 1, 0.75, -0.25, 1});
  constexpr double nudge = 0x1p-7;

  for (const Activation& activation : every_activation) {
    const Problem forward(BatchnormTrainingDescriptor{.x = data,
                                                      .scale = channels,
                                                      .bias = channels,
                                                      .residual = data,
                                                      .activation = activation});
    const auto loss = [&](const std::string& name, int64_t at, double by) {
      Tensors inputs = given;
      inputs[name].set(at, given.at(name).at(at) + by);
      const Values y = forward.reference(inputs).at("y").values();
      return std::inner_product(y.begin(), y.end(), dy.values().begin(), 0.0);
    };
    Tensors inputs = given;
    inputs["dy"] = dy;
    const Tensors gradients = Problem(BatchnormBackwardDescriptor{.x = data,
                                                                  .scale = channels,
                                                                  .bias = channels,
                                                                  .dscale = channels,
                                                                  .dbias = channels,
                                                                  .residual = data,
                                                                  .dresidual = data,
                                                                  .activation = activation})
                                  .reference(inputs);
    for (const auto& [name, tensor] : given) {
      for (int64_t at = 0; at < tensor.descriptor.element_count(); ++at) {
        EXPECT_NEAR(gradients.at("d" + name).at(at),
                    (loss(name, at, nudge) - loss(name, at, -nudge)) / (2 * nudge), 5e-4)
            << activation << ", " << name << " " << at;
      }
    }
  }
}

TEST(Activation, AResidualBlockGoesBackwardFromItsOutput) {
  // h = -1, -1, 1, 1 and z = -0.5, 1, -1, 4, so g = 0, 2, 0, 4.
  const Tensor x({f32, {4, 1}}, {0, 0, 2, 2});
  const Tensor residual(x.descriptor, {0.5, 2, -2, 3});
  const Tensor dy(x.descriptor, {1, 2, 3, 4});
  const Activation relu{.mode = Mode::relu};
  Tensor y;
  for (const Tensors& out : both(
           BatchnormTrainingDescriptor{
               .x = x.descriptor, .residual = x.descriptor, .epsilon = 0, .activation = relu},
           {{"x", x}, {"residual", residual}})) {
    y = out.at("y");
    EXPECT_TRUE(holds(y, {0, 1, 0, 4}));
  }
  for (const bool from_y : {false, true}) {
    BatchnormBackwardDescriptor d{
        .x = x.descriptor, .dresidual = x.descriptor, .epsilon = 0, .activation = relu};
    (from_y ? d.y : d.residual) = x.descriptor;
    for (const Tensors& out :
         both(d, {{"x", x}, {"dy", dy}, {from_y ? "y" : "residual", from_y ? y : residual}})) {
      EXPECT_TRUE(holds(out.at("dresidual"), {0, 2, 0, 4}));
      EXPECT_TRUE(holds(out.at("dx"), {-1, 1, -2, 2}));
    }
  }
}

TEST(Activation, AClippedOutputHasNoGradientThoughItsBoundWasRounded) {
  // In f16 and in bf16, 0.3 rounds up and 1.3 rounds down.
  for (const DataType type : {f16, bf16, f32}) {
    const Tensor y({type, {3, 1}}, {0.3F, 1, 1.3F});
    const BatchnormBackwardDescriptor d{
        .x = y.descriptor,
        .dresidual = y.descriptor,
        .y = y.descriptor,
        .activation = {.mode = Mode::relu, .lower = 0.3F, .upper = 1.3F}};
    for (const Tensors& out : both(d, {{"x", y}, {"y", y}, {"dy", filled(y.descriptor, 1)}})) {
      EXPECT_TRUE(holds(out.at("dresidual"), {0, 1, 0})) << type;
    }
  }
}

}  // namespace
}  // namespace kernels::tests
