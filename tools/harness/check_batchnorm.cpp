// How the error of a sum, and the roundings of short formulas, reach batchnorm's outputs.
#include "src/reference/channel_loop.hpp"
#include "src/reference/values.hpp"
#include "tools/harness/comparison.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace kernels::tools {
namespace {

using reference::ChannelLoop;

constexpr double f32_epsilon = std::numeric_limits<float>::epsilon();
constexpr double sum_error = sum_epsilons * f32_epsilon;
constexpr double formula_error = formula_epsilons * f32_epsilon;

/// Bounds on an activation, from calculus.
struct Shape {
  /// On its derivative, and on the jumps in that.
  double steepness = 1;
  /// On its second derivative.
  double bend = 0;
  /// Its formula has no term beyond steepness * (|z| + offset).
  double offset = 0;
  std::vector<double> kinks{};
  /// Whether it is flat wherever the stored y equals a kink.
  bool clips = false;
};

Shape shape_of(const Activation& a) {
  const double alpha = a.alpha.value_or(1);
  const double beta = std::fabs(a.beta.value_or(1));
  const double slope = a.slope.value_or(0);
  const double lower = a.lower.value_or(0);
  switch (a.mode) {
    case ActivationMode::identity: break;
    case ActivationMode::relu:
      return {std::max({1.0, std::fabs(slope), std::fabs(1 - slope)}),
              0,
              std::fabs(lower),
              {lower, a.upper.value_or(lower)},
              true};
    case ActivationMode::elu:
      return {std::max({1.0, std::fabs(alpha), std::fabs(1 - alpha)}), std::fabs(alpha), 0, {0}};
    case ActivationMode::softplus: return {1, beta / 4, 1 / beta};
    case ActivationMode::swish: return {1.1, beta / 2};
    case ActivationMode::sigmoid: return {0.25, 0.1, 4};
    case ActivationMode::tanh: return {1, 0.77};
    case ActivationMode::abs: return {2, 0, 0, {0}};
    case ActivationMode::gelu:
    case ActivationMode::gelu_tanh: return {1.13, 0.8};
    case ActivationMode::hard_swish: return {1.5, 1.0 / 3, 0, {-3, 3}};
  }
  return {};
}

const Tensor* find(const Tensors& tensors, const std::string& name) {
  const auto found = tensors.find(name);
  return found == tensors.end() ? nullptr : &found->second;
}

/// Deviations are summed, so a large mean costs no more than its own rounding.
double mean_error_of(double mean, double inv_std) {
  return f32_epsilon * std::fabs(mean) + sum_error / inv_std;
}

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
  Normalization(const Descriptor& d, const Tensors& inputs, double epsilon)
      : loop(d),
        x_(inputs.at("x")),
        residual_(find(inputs, "residual")),
        shape_(shape_of(d.activation)),
        channels_(loop.channels()) {
    const auto given = [](const Tensors& tensors, const std::string& name) {
      const Tensor* found = nullptr;
      for (const char* kind : {"", "saved_", "frozen_"}) {
        if (found == nullptr) found = find(tensors, kind + name);
      }
      return found;
    };
    const bool computed = given(inputs, "mean") == nullptr;
    const Tensors batch = computed ? batch_statistics(x_, epsilon, d.mode) : Tensors{};
    const Tensors& statistics = computed ? batch : inputs;
    const auto values = [&](const Tensor* tensor, double absent) {
      return tensor == nullptr ? std::vector(channels_.size(), absent) : tensor->values();
    };
    const Tensor* variance = given(inputs, "variance");
    const std::array all = {values(given(inputs, "scale"), 1), values(given(inputs, "bias"), 0),
                            values(given(statistics, "mean"), 0),
                            values(given(statistics, "inv_std"), 0), values(variance, 0)};
    for (std::size_t c = 0; c < channels_.size(); ++c) {
      const double inv_std = variance != nullptr ? 1 / std::sqrt(all[4][c] + epsilon) : all[3][c];
      channels_[c] = {.scale = all[0][c],
                      .bias = all[1][c],
                      .mean = all[2][c],
                      .inv_std = inv_std,
                      .mean_error = computed ? mean_error_of(all[2][c], inv_std) : 0,
                      .inv_std_error = computed ? sum_error : formula_error};
    }
  }

  const Channel& channel(int64_t c) const { return channels_[c]; }
  double steepness() const { return shape_.steepness; }

  Element element(const ChannelLoop::Element& at) const {
    const Channel& c = channels_[at.channel];
    const double residual = residual_ == nullptr ? 0 : residual_->at(at.extra);
    const double h = (x_.at(at.x) - c.mean) * c.inv_std;
    const double h_error =
        c.mean_error * c.inv_std + std::fabs(h) * (c.inv_std_error + formula_error);
    return {
        h, h_error, c.scale * h + c.bias + residual,
        std::fabs(c.scale) * h_error + formula_error * (std::fabs(c.bias) + std::fabs(residual))};
  }

  double y_error(const Element& e) const {
    return steepness() * (e.z_error + formula_error * (std::fabs(e.z) + shape_.offset));
  }

  /// Within rounding of a kink, either derivative is right.
  double derivative_error(const Element& e) const {
    const bool near_kink = std::any_of(shape_.kinks.begin(), shape_.kinks.end(), [&](double kink) {
      return std::fabs(e.z - kink) <= e.z_error || (shape_.clips && may_round_onto(e, kink));
    });
    return steepness() * (near_kink ? 1 : formula_error) +
           shape_.bend * (e.z_error + formula_error * std::fabs(e.z));
  }

  ChannelLoop loop;

 private:
  /// Whether z's error decides if y is stored as `bound` is.
  bool may_round_onto(const Element& e, double bound) const {
    const auto is_onto = [&](double z) {
      const DataType type = x_.descriptor.data_type();
      return reference::rounded_to(type, z) == reference::rounded_to(type, bound);
    };
    return is_onto(e.z - e.z_error) != is_onto(e.z + e.z_error);
  }

  const Tensor& x_;
  const Tensor* residual_;
  Shape shape_;
  std::vector<Channel> channels_;
};

Verdict compare_y(const Normalization& normalization, const Comparison& comparison) {
  Comparator y = comparison.comparator("y");
  normalization.loop.for_all(
      [&](const auto& at) { y.examine(at.out, normalization.y_error(normalization.element(at))); });
  return y.verdict();
}

/// The saved and the running statistics. `variance_error` is relative.
template <class MeanError>
Verdict compare_statistics(const Comparison& comparison, const MeanError& mean_error,
                           double variance_error) {
  Verdict verdict;
  for (const auto& entry : comparison.expected) {
    const std::string& name = entry.first;
    if (name == "y") continue;
    const Tensor* before =
        find(comparison.inputs, name.starts_with("next_") ? name.substr(5) : name);
    const std::vector<double> previous =
        before == nullptr ? std::vector<double>() : before->values();
    verdict.include(comparison.within(name, [&](int64_t c, int64_t offset) {
      const double size =
          std::fabs(entry.second.at(offset)) + (before == nullptr ? 0 : std::fabs(previous[c]));
      return name.ends_with("mean") ? mean_error(c) + formula_error * size : variance_error * size;
    }));
  }
  return verdict;
}

class Gradients {
 public:
  /// Bounds on the magnitudes of g and of g * h, or of their sums, and on their errors.
  using Bounds = std::array<double, 4>;

  Gradients(const Normalization& normalization, const Comparison& comparison)
      : normalization_(normalization),
        dy_(comparison.inputs.at("dy")),
        given_y_(comparison.inputs.contains("y")) {}

  Bounds terms(const ChannelLoop::Element& at, const Normalization::Element& e) const {
    const double dy = std::fabs(dy_.at(at.dy));
    const double g = dy * normalization_.steepness();
    const double g_error = given_y_ ? g * formula_error : dy * normalization_.derivative_error(e);
    return {g, g * std::fabs(e.h), g_error, g_error * std::fabs(e.h) + g * e.h_error};
  }

  std::vector<Bounds> sums() const {
    auto all = normalization_.loop.sums(
        [&](const auto& at) { return terms(at, normalization_.element(at)); });
    for (auto& [dbias, dscale, dbias_error, dscale_error] : all) {
      dbias_error += sum_error * dbias;
      dscale_error += sum_error * dscale;
    }
    return all;
  }

 private:
  const Normalization& normalization_;
  const Tensor& dy_;
  bool given_y_;
};

Verdict compare_sums(const std::vector<Gradients::Bounds>& sums, const Comparison& comparison) {
  const auto channels = std::ssize(sums);
  Verdict verdict =
      comparison.within("dbias", [&](int64_t c, int64_t /*offset*/) { return sums[c][2]; });
  verdict.include(
      comparison.within("dscale", [&](int64_t c, int64_t /*offset*/) { return sums[c][3]; }));
  verdict.include(comparison.within("sums", [&](int64_t i, int64_t /*offset*/) {
    return i < channels ? 0 : sums[i % channels][1 + i / channels];
  }));
  return verdict;
}

}  // namespace

Verdict compare_outputs(const Call<BatchnormInferenceDescriptor>& call,
                        const Comparison& comparison) {
  return compare_y({call.descriptor(), comparison.inputs, call.descriptor().epsilon}, comparison);
}

Verdict compare_outputs(const Call<BatchnormTrainingDescriptor>& call,
                        const Comparison& comparison) {
  const Normalization normalization(call.descriptor(), comparison.inputs,
                                    call.descriptor().epsilon);
  Verdict verdict = compare_y(normalization, comparison);
  verdict.include(compare_statistics(
      comparison, [&](int64_t c) { return normalization.channel(c).mean_error; }, sum_error));
  return verdict;
}

Verdict compare_outputs(const Call<BatchnormBackwardDescriptor>& call,
                        const Comparison& comparison) {
  const BatchnormBackwardDescriptor& d = call.descriptor();
  const Normalization normalization(d, comparison.inputs, d.epsilon);
  const Gradients gradients(normalization, comparison);
  std::vector<Gradients::Bounds> sums = gradients.sums();
  Verdict verdict = compare_sums(sums, comparison);

  // From here on they are what dx loses: the means of g and of g * h.
  const std::vector<double> given =
      d.sums ? comparison.inputs.at("sums").values() : std::vector<double>();
  for (std::size_t c = 0; c < sums.size(); ++c) {
    if (d.sums)
      sums[c] = {std::fabs(given[sums.size() + c]), std::fabs(given[2 * sums.size() + c])};
    const double m = d.sums ? given[c] : normalization.loop.count();
    for (double& bound : sums[c]) bound = d.frozen_mean ? 0 : bound / m;
  }

  Comparator dx = comparison.comparator("dx");
  Comparator dresidual = comparison.comparator(d.dresidual ? "dresidual" : "dx");
  normalization.loop.for_all([&](const auto& at) {
    const Normalization::Channel& channel = normalization.channel(at.channel);
    const Normalization::Element e = normalization.element(at);
    const auto [g, gh, g_error, gh_error] = gradients.terms(at, e);
    const auto [mean_g, projection, mean_g_error, projection_error] = sums[at.channel];
    const double h = std::fabs(e.h);
    const double size = g + mean_g + h * projection;
    const double error = g_error + mean_g_error + h * projection_error + e.h_error * projection;
    dx.examine(at.out, std::fabs(channel.scale) * channel.inv_std *
                           (error + size * (channel.inv_std_error + formula_error)));
    if (d.dresidual) dresidual.examine(at.dresidual, g_error);
  });
  verdict.include(dx.verdict());
  verdict.include(dresidual.verdict());
  return verdict;
}

Verdict compare_outputs(const Call<BatchnormStatisticsDescriptor>& /*call*/,
                        const Comparison& comparison) {
  const std::vector<double> expected = comparison.expected.at("statistics").values();
  const auto channels = std::ssize(expected) / 3;
  return comparison.within("statistics", [&](int64_t i, int64_t /*offset*/) {
    const double count = expected[i % channels];
    if (i < channels || count == 0) return 0.0;
    if (i >= 2 * channels) return sum_error * expected[i];
    return mean_error_of(expected[i], std::sqrt(count / expected[i + channels]));
  });
}

Verdict compare_outputs(const Call<BatchnormMergeDescriptor>& /*call*/,
                        const Comparison& comparison) {
  const std::vector<double> mean = comparison.expected.at("saved_mean").values();
  return compare_statistics(
      comparison, [&](int64_t c) { return f32_epsilon * std::fabs(mean[c]); }, formula_error);
}

Verdict compare_outputs(const Call<BatchnormGradientSumsDescriptor>& call,
                        const Comparison& comparison) {
  const Normalization normalization(call.descriptor(), comparison.inputs, 0);
  return compare_sums(Gradients(normalization, comparison).sums(), comparison);
}

}  // namespace kernels::tools
