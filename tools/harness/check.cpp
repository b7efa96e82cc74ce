// Every tolerance is derived here, from three rules:
//
//   a sum is within 64 epsilons of the sum of its terms' magnitudes;
//   a product of n factors is within n epsilons;
//   selections, indices and quantized bytes are exact.
#include "tools/harness/check.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace kernels::tools {
namespace {

using reference::ChannelLoop;

constexpr double sum_epsilons = 64;
/// For the few roundings of a short formula.
constexpr double formula_epsilons = 4;
constexpr double f32_epsilon = std::numeric_limits<float>::epsilon();
constexpr double sum_error = sum_epsilons * f32_epsilon;
constexpr double formula_error = formula_epsilons * f32_epsilon;

/// A problem's tensors: as given, as computed, and as the reference computed them.
struct Trial {
  const Tensors& inputs;
  const Tensors& actual;
  Tensors expected;

  Judge judge(const std::string& name) const { return {name, actual.at(name), expected.at(name)}; }

  /// `bound(position, offset)`. A tensor that the problem lacks passes.
  template <class Bound>
  Verdict within(const std::string& name, const Bound& bound) const {
    if (!expected.contains(name)) return {};
    Judge output = judge(name);
    expected.at(name).elements().for_all(
        [&](int64_t position, const auto& at) { output.examine(at[0], bound(position, at[0])); });
    return output.verdict();
  }

  Verdict exact(const std::string& name) const {
    return expected.contains(name) ? compare_bytes(name, actual.at(name), expected.at(name))
                                   : Verdict{};
  }
};

template <class Descriptor>
  requires requires(Descriptor d) { d.indices; }
Verdict judge_outputs(const Call<Descriptor>& call, const Trial& trial) {
  const Descriptor& d = call.descriptor();
  Verdict verdict = trial.exact("indices");
  if (d.indices_only) return verdict;

  Tensor magnitudes;
  const bool cancels = d.mode == ReduceMode::add || d.mode == ReduceMode::avg;
  if (cancels) {
    Descriptor norm = d;
    norm.mode = ReduceMode::norm1;
    magnitudes = Problem(norm).precise_reference(trial.inputs).at("y");
  }

  const bool wide = d.compute_type == DataType::f64;
  const double epsilon = wide ? std::numeric_limits<double>::epsilon() : f32_epsilon;
  const double least =
      wide ? std::numeric_limits<double>::denorm_min() : std::numeric_limits<float>::denorm_min();
  const double alpha = call.scalars.alpha;
  const double beta = call.scalars.beta;
  verdict.include(trial.within("y", [&](int64_t output, int64_t offset) {
    const auto depth = static_cast<double>(depth_behind(d, output));
    const double prior = beta == 0 ? 0 : std::fabs(beta * trial.inputs.at("y").at(offset));
    double size = std::fabs(trial.expected.at("y").at(offset)) + prior;
    if (cancels)
      size = std::fabs(alpha) * magnitudes.at(offset) / (d.mode == ReduceMode::avg ? depth : 1);

    double epsilons = sum_epsilons;
    if (d.mode == ReduceMode::mul || d.mode == ReduceMode::mul_no_zeros) epsilons = depth;
    if (d.mode == ReduceMode::min || d.mode == ReduceMode::max || d.mode == ReduceMode::amax)
      epsilons = 0;
    const double blending = alpha == 1 && beta == 0 ? 0 : formula_epsilons;
    return epsilons * (epsilon * size + least) + blending * (epsilon * (size + prior) + least);
  }));
  return verdict;
}

/// How the errors of batchnorm's statistics reach each element.
class Normalization {
 public:
  struct Channel {
    double scale, bias, mean, inv_std;
    double mean_error, inv_std_error;
  };
  struct Element {
    double h, h_error;
    double z, z_error;
  };

  template <class Descriptor>
  Normalization(const Descriptor& d, const Tensors& inputs)
      : x_(inputs.at("x")),
        relu_(d.activation),
        channels_(static_cast<std::size_t>(d.x.dims()[1])) {
    const bool computed = !inputs.contains("mean") && !inputs.contains("saved_mean");
    const Tensors batch = computed ? batch_statistics(x_, d.epsilon) : Tensors{};
    const Tensors& statistics = computed ? batch : inputs;
    const auto values = [&](const Tensors& tensors, const std::string& name, double absent) {
      auto found = tensors.find(name);
      if (found == tensors.end()) found = tensors.find("saved_" + name);
      return found == tensors.end() ? std::vector(channels_.size(), absent)
                                    : found->second.values();
    };
    const std::array all = {values(inputs, "scale", 1), values(inputs, "bias", 0),
                            values(statistics, "mean", 0), values(statistics, "inv_std", 0),
                            values(inputs, "variance", 0)};
    for (std::size_t c = 0; c < channels_.size(); ++c) {
      const double mean = all[2][c];
      const double inv_std =
          inputs.contains("variance") ? 1 / std::sqrt(all[4][c] + d.epsilon) : all[3][c];
      // Deviations are summed, so a large mean costs no more than its own rounding.
      channels_[c] = {
          .scale = all[0][c],
          .bias = all[1][c],
          .mean = mean,
          .inv_std = inv_std,
          .mean_error = computed ? f32_epsilon * std::fabs(mean) + sum_error / inv_std : 0,
          .inv_std_error = computed ? sum_error : formula_error};
    }
  }

  const Channel& channel(int64_t c) const { return channels_[c]; }

  Element element(const ChannelLoop::Element& at) const {
    const Channel& c = channels_[at.channel];
    const double h = (x_.at(at.x) - c.mean) * c.inv_std;
    const double h_error =
        c.mean_error * c.inv_std + std::fabs(h) * (c.inv_std_error + formula_error);
    return {h, h_error, c.scale * h + c.bias,
            std::fabs(c.scale) * h_error + formula_error * std::fabs(c.bias)};
  }

  /// No derivative of the activation, and no jump in it, is greater.
  double steepness() const { return std::max({1.0F, std::fabs(slope()), std::fabs(1 - slope())}); }

  double y_error(const Element& e) const {
    return steepness() * (e.z_error + formula_error * (std::fabs(e.z) + std::fabs(lower())));
  }

  /// Within rounding of a kink, either derivative is right.
  double derivative_error(const Element& e) const {
    const auto near = [&](double kink) { return std::fabs(e.z - kink) <= e.z_error; };
    const bool kink = relu_.mode == ActivationMode::relu &&
                      (near(lower()) || (relu_.upper && near(*relu_.upper)));
    return steepness() * (kink ? 1 : formula_error);
  }

 private:
  float lower() const { return relu_.lower.value_or(0); }
  float slope() const { return relu_.slope.value_or(0); }

  const Tensor& x_;
  Activation relu_;
  std::vector<Channel> channels_;
};

/// For inference and training.
template <class Descriptor>
  requires requires(Descriptor d) { d.activation, d.y; }
Verdict judge_outputs(const Call<Descriptor>& call, const Trial& trial) {
  const Descriptor& d = call.descriptor();
  const Normalization normalization(d, trial.inputs);
  Judge y = trial.judge("y");
  ChannelLoop(d.x, d.x, d.y).for_all([&](const auto& at) {
    y.examine(at.out, normalization.y_error(normalization.element(at)));
  });
  Verdict verdict = y.verdict();

  for (const auto& [key, expected] : trial.expected) {
    const std::string& name = key;
    if (name == "y") continue;
    const Tensor& wanted = expected;
    const std::string previous = name.starts_with("next_") ? name.substr(5) : name;
    verdict.include(trial.within(name, [&](int64_t c, int64_t offset) {
      const Normalization::Channel& channel = normalization.channel(c);
      const double size =
          std::fabs(wanted.at(offset)) +
          (trial.inputs.contains(previous) ? std::fabs(trial.inputs.at(previous).at(offset)) : 0);
      return name.ends_with("mean") ? channel.mean_error + formula_error * size : sum_error * size;
    }));
  }
  return verdict;
}

Verdict judge_outputs(const Call<BatchnormBackwardDescriptor>& call, const Trial& trial) {
  const BatchnormBackwardDescriptor& d = call.descriptor();
  const Normalization normalization(d, trial.inputs);
  const Tensor& dy = trial.inputs.at("dy");
  const ChannelLoop loop(d.x, d.dy, d.dx);

  // Bounds on the magnitudes of g and of g * h, and on their errors.
  const auto terms = [&](const ChannelLoop::Element& at, const Normalization::Element& e) {
    const double g = std::fabs(dy.at(at.dy)) * normalization.steepness();
    const double g_error = std::fabs(dy.at(at.dy)) * normalization.derivative_error(e);
    return std::array{g, g * std::fabs(e.h), g_error, g_error * std::fabs(e.h) + g * e.h_error};
  };
  auto sums = loop.sums([&](const auto& at) { return terms(at, normalization.element(at)); });
  for (auto& [dbias, dscale, dbias_error, dscale_error] : sums) {
    dbias_error += sum_error * dbias;
    dscale_error += sum_error * dscale;
  }

  Judge dx = trial.judge("dx");
  const double m = loop.count();
  loop.for_all([&](const auto& at) {
    const Normalization::Channel& channel = normalization.channel(at.channel);
    const Normalization::Element e = normalization.element(at);
    const auto [g, gh, g_error, gh_error] = terms(at, e);
    const auto [dbias, dscale, dbias_error, dscale_error] = sums[at.channel];
    const double h = std::fabs(e.h);
    const double size = g + (dbias + h * dscale) / m;
    const double error = g_error + (dbias_error + h * dscale_error + e.h_error * dscale) / m;
    dx.examine(at.out, std::fabs(channel.scale) * channel.inv_std *
                           (error + size * (channel.inv_std_error + formula_error)));
  });

  Verdict verdict = dx.verdict();
  verdict.include(trial.within("dbias", [&](int64_t c, int64_t /*offset*/) { return sums[c][2]; }));
  verdict.include(
      trial.within("dscale", [&](int64_t c, int64_t /*offset*/) { return sums[c][3]; }));
  return verdict;
}

Verdict judge_outputs(const Call<QuantizeDescriptor>& /*call*/, const Trial& trial) {
  Verdict verdict = trial.exact("scale");
  verdict.include(trial.exact("y"));
  return verdict;
}

/// By value rather than by bytes, as NaNs may differ.
Verdict judge_outputs(const Call<DequantizeDescriptor>& /*call*/, const Trial& trial) {
  return trial.within("y", [](int64_t /*position*/, int64_t /*offset*/) { return 0.0; });
}

}  // namespace

Verdict check(const Problem& problem, const Tensors& inputs, const Tensors& outputs) {
  const Trial trial{inputs, outputs, problem.precise_reference(inputs)};
  Verdict verdict = problem.visit([&](const auto& call) { return judge_outputs(call, trial); });
  for (const auto& [name, output] : outputs) {
    const TensorDescriptor& shape = output.descriptor;
    const int bits = bits_of(shape.data_type());
    if (bits < 8 || shape.element_count() * (bits / 8) == std::ssize(output.bytes)) continue;
    verdict.include(
        compare_gaps(name, output, inputs.contains(name) ? inputs.at(name) : Tensor(shape)));
  }
  return verdict;
}

}  // namespace kernels::tools
