// The formulas of batchnorm.hpp in double, with the variance taken in a pass of its own.
#include "src/batchnorm/fields.hpp"
#include "src/reference/loops.hpp"
#include "src/reference/run.hpp"
#include "src/reference/values.hpp"

#include <array>
#include <cmath>
#include <vector>

namespace kernels::reference {
namespace {

using Element = ChannelLoop::Element;

int64_t channel_offset(const TensorDescriptor& tensor, std::size_t channel) {
  return static_cast<int64_t>(channel) * tensor.strides()[tensor.rank() == 1 ? 0 : 1];
}

double load_channel(const TensorDescriptor& tensor, const void* data, std::size_t channel) {
  return load(tensor.data_type(), data, channel_offset(tensor, channel));
}

double load_channel(const OptionalTensor& tensor, const void* data, std::size_t channel,
                    double absent) {
  return tensor ? load_channel(*tensor, data, channel) : absent;
}

void store_channel(const OptionalTensor& tensor, void* data, std::size_t channel, double value) {
  if (tensor) store(tensor->data_type(), data, channel_offset(*tensor, channel), value);
}

struct Activated {
  double value;
  double derivative;
};

Activated activate(const Activation& activation, double z) {
  if (activation.mode == ActivationMode::identity) return {z, 1};
  const double lower = activation.lower.value_or(0);
  const double slope = activation.slope.value_or(0);
  if (z <= lower) return {slope == 0 ? lower : lower + slope * (z - lower), slope};
  if (activation.upper && z > *activation.upper) return {*activation.upper, 0};
  return {z, 1};
}

/// x, and the channels that normalize it.
class Normalizer {
 public:
  struct Channel {
    double scale = 1;
    double bias = 0;
    double mean = 0;
    double variance = 0;
    double inv_std = 0;
  };

  template <class Descriptor>
  Normalizer(const Descriptor& d, const typename Descriptor::Arguments& arguments,
             const ChannelLoop& loop)
      : channels(loop.channels()),
        loop_(loop),
        type_(d.x.data_type()),
        x_(arguments.x),
        epsilon_(d.epsilon),
        activation_(d.activation) {
    detail::require_computable(d);
    for (std::size_t c = 0; c < channels.size(); ++c) {
      channels[c].scale = load_channel(d.scale, arguments.scale, c, 1);
      channels[c].bias = load_channel(d.bias, arguments.bias, c, 0);
    }
  }

  void set_variance(std::size_t c, double variance) {
    channels[c].variance = variance;
    channels[c].inv_std = 1 / std::sqrt(variance + epsilon_);
  }

  void use_batch_statistics() {
    const double count = std::max(loop_.count(), 1.0);
    const auto sums = loop_.sums([&](const Element& e) { return std::array{deviation(e)}; });
    for (std::size_t c = 0; c < channels.size(); ++c) channels[c].mean = sums[c][0] / count;
    const auto squares =
        loop_.sums([&](const Element& e) { return std::array{deviation(e) * deviation(e)}; });
    for (std::size_t c = 0; c < channels.size(); ++c) set_variance(c, squares[c][0] / count);
  }

  double h(const Element& e) const { return deviation(e) * channels[e.channel].inv_std; }

  Activated activated(const Element& e) const {
    return activate(activation_, channels[e.channel].scale * h(e) + channels[e.channel].bias);
  }

  void write_y(DataType type, void* y) const {
    loop_.for_all([&](const Element& e) { store(type, y, e.out, activated(e).value); });
  }

  std::vector<Channel> channels;

 private:
  double deviation(const Element& e) const {
    return load(type_, x_, e.x) - channels[e.channel].mean;
  }

  const ChannelLoop& loop_;
  DataType type_;
  const void* x_;
  double epsilon_;
  Activation activation_;
};

}  // namespace

template <>
void compute(const BatchnormInferenceDescriptor& d, const BatchnormInferenceArguments& arguments) {
  const ChannelLoop loop(d.x, d.x, d.y);
  Normalizer normalizer(d, arguments, loop);
  for (std::size_t c = 0; c < loop.channels(); ++c) {
    Normalizer::Channel& channel = normalizer.channels[c];
    channel.mean = load_channel(d.mean, arguments.mean, c);
    normalizer.set_variance(c, load_channel(d.variance, arguments.variance, c, 1));
    channel.inv_std = load_channel(d.inv_std, arguments.inv_std, c, channel.inv_std);
  }
  normalizer.write_y(d.y.data_type(), arguments.y);
}

template <>
void compute(const BatchnormTrainingDescriptor& d, const BatchnormTrainingArguments& arguments) {
  const ChannelLoop loop(d.x, d.x, d.y);
  Normalizer normalizer(d, arguments, loop);
  normalizer.use_batch_statistics();
  normalizer.write_y(d.y.data_type(), arguments.y);

  const double m = loop.count();
  const double momentum = m == 0 ? 0 : arguments.momentum;
  for (std::size_t c = 0; c < loop.channels(); ++c) {
    const Normalizer::Channel& channel = normalizer.channels[c];
    store_channel(d.saved_mean, arguments.saved_mean, c, channel.mean);
    store_channel(d.saved_inv_std, arguments.saved_inv_std, c, channel.inv_std);
    const auto update = [&](const OptionalTensor& running, void* data, const OptionalTensor& next,
                            void* next_data, double batch) {
      const double value = (1 - momentum) * load_channel(running, data, c, 0) + momentum * batch;
      store_channel(next ? next : running, next ? next_data : data, c, value);
    };
    update(d.running_mean, arguments.running_mean, d.next_running_mean, arguments.next_running_mean,
           channel.mean);
    update(d.running_variance, arguments.running_variance, d.next_running_variance,
           arguments.next_running_variance, channel.variance * m / (m - 1));
  }
}

template <>
void compute(const BatchnormBackwardDescriptor& d, const BatchnormBackwardArguments& arguments) {
  const ChannelLoop loop(d.x, d.dy, d.dx);
  Normalizer normalizer(d, arguments, loop);
  if (!d.saved_mean) normalizer.use_batch_statistics();
  for (std::size_t c = 0; c < loop.channels(); ++c) {
    Normalizer::Channel& channel = normalizer.channels[c];
    channel.mean = load_channel(d.saved_mean, arguments.saved_mean, c, channel.mean);
    channel.inv_std = load_channel(d.saved_inv_std, arguments.saved_inv_std, c, channel.inv_std);
  }

  const auto g = [&](const Element& e) {
    return load(d.dy.data_type(), arguments.dy, e.dy) * normalizer.activated(e).derivative;
  };
  const auto sums = loop.sums([&](const Element& e) {
    const double gradient = g(e);
    return std::array{gradient, gradient * normalizer.h(e)};
  });
  for (std::size_t c = 0; c < loop.channels(); ++c) {
    store_channel(d.dbias, arguments.dbias, c, sums[c][0]);
    store_channel(d.dscale, arguments.dscale, c, sums[c][1]);
  }
  const double m = loop.count();
  loop.for_all([&](const Element& e) {
    const Normalizer::Channel& channel = normalizer.channels[e.channel];
    const auto [dbias, dscale] = sums[e.channel];
    store(d.dx.data_type(), arguments.dx, e.out,
          channel.scale * channel.inv_std * (g(e) - dbias / m - normalizer.h(e) * dscale / m));
  });
}

template Status run(const BatchnormInferenceDescriptor&, const BatchnormInferenceArguments&);
template Status run(const BatchnormTrainingDescriptor&, const BatchnormTrainingArguments&);
template Status run(const BatchnormBackwardDescriptor&, const BatchnormBackwardArguments&);

}  // namespace kernels::reference
