// The formulas of batchnorm.hpp in double, with the variance taken in a pass of its own.
#include "src/batchnorm/outputs.hpp"
#include "src/reference/activations.hpp"
#include "src/reference/channel_loop.hpp"
#include "src/reference/run.hpp"
#include "src/reference/values.hpp"

#include <array>
#include <cmath>
#include <vector>

namespace kernels::reference {
namespace {

using Element = ChannelLoop::Element;

/// A tensor and its memory. One that was left out reads as `absent`, and takes no stores.
class View {
 public:
  template <class Tensor>
  View(const Tensor& tensor, const void* data, double absent = 0)
      : tensor_(detail::if_present(tensor)), data_(const_cast<void*>(data)), absent_(absent) {}

  explicit operator bool() const { return tensor_ != nullptr; }
  DataType type() const { return tensor_->data_type(); }

  double at(int64_t offset) const { return *this ? load(type(), data_, offset) : absent_; }
  void set_at(int64_t offset, double value) const {
    if (*this) store(type(), data_, offset, value);
  }

  // These two count the elements in row-major order.
  double get(std::size_t position) const { return at(offset_of(position)); }
  void set(std::size_t position, double value) const { set_at(offset_of(position), value); }

 private:
  int64_t offset_of(std::size_t position) const {
    int64_t offset = 0;
    auto rest = static_cast<int64_t>(position);
    for (int d = *this ? tensor_->rank() : 0; d-- > 0; rest /= tensor_->dims()[d]) {
      offset += rest % tensor_->dims()[d] * tensor_->strides()[d];
    }
    return offset;
  }

  const TensorDescriptor* tensor_;
  void* data_;
  double absent_;
};

struct BatchStatistics {
  double count = 0;
  double mean = 0;
  double m2 = 0;

  double inv_std(double epsilon) const {
    return 1 / std::sqrt(m2 / std::max(count, 1.0) + epsilon);
  }
};

std::vector<BatchStatistics> batch_statistics_of(const ChannelLoop& loop, const View& x) {
  std::vector<BatchStatistics> all(loop.channels());
  const auto sums = loop.sums([&](const Element& e) { return std::array{x.at(e.x)}; });
  for (std::size_t c = 0; c < all.size(); ++c) {
    const double sum = std::isfinite(sums[c][0]) ? sums[c][0] : NAN;
    all[c] = {loop.count(), sum / std::max(loop.count(), 1.0)};
  }
  const auto squares = loop.sums([&](const Element& e) {
    const double deviation = x.at(e.x) - all[e.channel].mean;
    return std::array{deviation * deviation};
  });
  for (std::size_t c = 0; c < all.size(); ++c) all[c].m2 = squares[c][0];
  return all;
}

/// Saves a batch's statistics, and moves the running ones.
template <class Descriptor>
void record(const Descriptor& d, const typename Descriptor::Arguments& arguments,
            const std::vector<BatchStatistics>& batch) {
  const View mean(d.running_mean, arguments.running_mean);
  const View variance(d.running_variance, arguments.running_variance);
  const View next_mean =
      d.next_running_mean ? View(d.next_running_mean, arguments.next_running_mean) : mean;
  const View next_variance = d.next_running_mean
                                 ? View(d.next_running_variance, arguments.next_running_variance)
                                 : variance;
  for (std::size_t c = 0; c < batch.size(); ++c) {
    const BatchStatistics& statistics = batch[c];
    const auto moved = [&](double previous, double toward) {
      return statistics.count < 2
                 ? previous
                 : (1 - arguments.momentum) * previous + arguments.momentum * toward;
    };
    View(d.saved_mean, arguments.saved_mean).set(c, statistics.mean);
    View(d.saved_inv_std, arguments.saved_inv_std).set(c, statistics.inv_std(d.epsilon));
    next_mean.set(c, moved(mean.get(c), statistics.mean));
    next_variance.set(c, moved(variance.get(c), statistics.m2 / (statistics.count - 1)));
  }
}

/// x, and the channels that take it to z.
class Layer {
 public:
  struct Channel {
    double scale = 1;
    double bias = 0;
    double mean = 0;
    double inv_std = 0;
  };

  template <class Descriptor>
  Layer(const Descriptor& d, const typename Descriptor::Arguments& arguments)
      : loop(d),
        channels(loop.channels()),
        x_(d.x, arguments.x),
        residual_(d.residual, arguments.residual),
        activation_(d.activation) {
    for (std::size_t c = 0; c < channels.size(); ++c) {
      channels[c].scale = View(d.scale, arguments.scale, 1).get(c);
      channels[c].bias = View(d.bias, arguments.bias, 0).get(c);
    }
  }

  void use_statistics(const View& mean, const View& inv_std) {
    for (std::size_t c = 0; c < channels.size(); ++c) {
      channels[c].mean = mean.get(c);
      channels[c].inv_std = inv_std.get(c);
    }
  }

  void use_statistics(const View& mean, const View& inv_std, const View& variance, double epsilon) {
    use_statistics(mean, inv_std);
    for (std::size_t c = 0; variance && c < channels.size(); ++c) {
      channels[c].inv_std = 1 / std::sqrt(variance.get(c) + epsilon);
    }
  }

  std::vector<BatchStatistics> use_batch_statistics(double epsilon) {
    std::vector<BatchStatistics> batch = batch_statistics_of(loop, x_);
    for (std::size_t c = 0; c < channels.size(); ++c) {
      channels[c].mean = batch[c].mean;
      channels[c].inv_std = batch[c].inv_std(epsilon);
    }
    return batch;
  }

  double h(const Element& e) const {
    return (x_.at(e.x) - channels[e.channel].mean) * channels[e.channel].inv_std;
  }

  double z(const Element& e) const {
    const Channel& channel = channels[e.channel];
    return channel.scale * h(e) + channel.bias + residual_.at(e.extra);
  }

  Activated activated(const Element& e) const { return activate(activation_, z(e)); }

  void write(const View& y) const {
    loop.for_all([&](const Element& e) { y.set_at(e.out, activated(e).value); });
  }

  ChannelLoop loop;
  std::vector<Channel> channels;

 private:
  View x_;
  View residual_;
  Activation activation_;
};

/// The gradient at a layer's z.
class Gradient {
 public:
  template <class Descriptor>
  Gradient(const Layer& layer, const Descriptor& d, const typename Descriptor::Arguments& arguments)
      : layer_(layer),
        dy_(d.dy, arguments.dy),
        y_(d.y, arguments.y),
        dscale_(d.dscale, arguments.dscale),
        dbias_(d.dbias, arguments.dbias),
        activation_(d.activation),
        type_(d.x.data_type()) {}

  double g(const Element& e) const {
    const double dy = dy_.at(e.dy);
    if (activation_.mode == ActivationMode::relu && is_clipped(e)) return 0;
    if (!y_) return layer_.activated(e).gradient(dy);
    const bool below = y_.at(e.extra) <= rounded_to(type_, activation_.lower.value_or(0));
    return below ? dy * activation_.slope.value_or(0) : dy;
  }

  /// Gives each channel's count, sum(g) and sum(g * h), and writes the last two as dbias and
  /// dscale.
  std::vector<std::array<double, 3>> fold() const {
    auto sums = layer_.loop.sums([&](const Element& e) {
      const double gradient = g(e);
      return std::array{1.0, gradient, gradient * layer_.h(e)};
    });
    for (std::size_t c = 0; c < sums.size(); ++c) {
      dbias_.set(c, sums[c][1]);
      dscale_.set(c, sums[c][2]);
    }
    return sums;
  }

 private:
  /// Whether a ReLU's y, as it is stored, has reached a bound that it clips to.
  bool is_clipped(const Element& e) const {
    const double y = y_ ? y_.at(e.extra) : rounded_to(type_, layer_.z(e));
    const double lower = activation_.lower.value_or(0);
    const double upper = activation_.upper.value_or(HUGE_VALF);
    const bool leaks = activation_.slope.value_or(0) != 0;
    if (leaks && !y_ && layer_.z(e) <= lower) return false;
    return (!leaks && y <= rounded_to(type_, lower)) ||
           (upper != HUGE_VAL && y >= rounded_to(type_, upper));
  }

  const Layer& layer_;
  View dy_;
  View y_;
  View dscale_;
  View dbias_;
  Activation activation_;
  DataType type_;
};

// These two take a tensor of [..., 3, channels] as an array of three for each channel.

std::vector<std::array<double, 3>> load_totals(const View& view, std::size_t channels,
                                               std::size_t part = 0) {
  std::vector<std::array<double, 3>> totals(channels);
  for (std::size_t i = 0; i < 3 * channels; ++i)
    totals[i % channels][i / channels] = view.get(3 * channels * part + i);
  return totals;
}

void store_totals(const View& view, const std::vector<std::array<double, 3>>& totals) {
  const std::size_t channels = totals.size();
  for (std::size_t i = 0; i < 3 * channels; ++i) view.set(i, totals[i % channels][i / channels]);
}

}  // namespace

template <>
void compute(const BatchnormInferenceDescriptor& d, const BatchnormInferenceArguments& arguments) {
  Layer layer(d, arguments);
  layer.use_statistics({d.mean, arguments.mean}, {d.inv_std, arguments.inv_std},
                       {d.variance, arguments.variance}, d.epsilon);
  layer.write({d.y, arguments.y});
}

template <>
void compute(const BatchnormTrainingDescriptor& d, const BatchnormTrainingArguments& arguments) {
  if (detail::writes_nothing(d)) return;
  Layer layer(d, arguments);
  record(d, arguments, layer.use_batch_statistics(d.epsilon));
  if (d.num_batches_tracked) *static_cast<std::uint64_t*>(arguments.num_batches_tracked) += 1;
  layer.write({d.y, arguments.y});
}

template <>
void compute(const BatchnormBackwardDescriptor& d, const BatchnormBackwardArguments& arguments) {
  if (detail::writes_nothing(d)) return;
  Layer layer(d, arguments);
  if (d.frozen_mean) {
    layer.use_statistics({d.frozen_mean, arguments.frozen_mean},
                         {d.frozen_inv_std, arguments.frozen_inv_std},
                         {d.frozen_variance, arguments.frozen_variance}, d.epsilon);
  } else if (d.saved_mean) {
    layer.use_statistics({d.saved_mean, arguments.saved_mean},
                         {d.saved_inv_std, arguments.saved_inv_std});
  } else {
    layer.use_batch_statistics(d.epsilon);
  }

  const Gradient gradient(layer, d, arguments);
  const auto sums =
      d.sums ? load_totals({d.sums, arguments.sums}, layer.channels.size()) : gradient.fold();
  const View dx(d.dx, arguments.dx);
  const View dresidual(d.dresidual, arguments.dresidual);
  layer.loop.for_all([&](const Element& e) {
    const Layer::Channel& channel = layer.channels[e.channel];
    const auto [m, dbias, dscale] = sums[e.channel];
    const double g = gradient.g(e);
    const double lost = d.frozen_mean ? 0 : dbias / m + layer.h(e) * dscale / m;
    dx.set_at(e.out, channel.scale * channel.inv_std * (g - lost));
    dresidual.set_at(e.dresidual, g);
  });
}

template <>
void compute(const BatchnormStatisticsDescriptor& d,
             const BatchnormStatisticsArguments& arguments) {
  std::vector<std::array<double, 3>> totals;
  for (const auto& [count, mean, m2] : batch_statistics_of(ChannelLoop(d), {d.x, arguments.x})) {
    totals.push_back({count, mean, m2});
  }
  store_totals({d.statistics, arguments.statistics}, totals);
}

template <>
void compute(const BatchnormMergeDescriptor& d, const BatchnormMergeArguments& arguments) {
  std::vector<BatchStatistics> batch(static_cast<std::size_t>(d.parts.dims()[2]));
  const auto for_each_part = [&](const auto& add) {
    for (int64_t part = 0; part < d.parts.dims()[0]; ++part) {
      const auto totals =
          load_totals({d.parts, arguments.parts}, batch.size(), static_cast<std::size_t>(part));
      for (std::size_t c = 0; c < batch.size(); ++c) {
        if (const auto [count, mean, m2] = totals[c]; count != 0)
          add(batch[c], BatchStatistics{count, mean, m2});
      }
    }
  };
  for_each_part([](BatchStatistics& all, const BatchStatistics& part) { all.count += part.count; });
  for_each_part([](BatchStatistics& all, const BatchStatistics& part) {
    all.mean += part.count / all.count * part.mean;
  });
  for_each_part([](BatchStatistics& all, const BatchStatistics& part) {
    all.m2 += part.m2 + part.count * std::pow(part.mean - all.mean, 2);
  });
  record(d, arguments, batch);
}

template <>
void compute(const BatchnormGradientSumsDescriptor& d,
             const BatchnormGradientSumsArguments& arguments) {
  Layer layer(d, arguments);
  layer.use_statistics({d.saved_mean, arguments.saved_mean},
                       {d.saved_inv_std, arguments.saved_inv_std});
  store_totals({d.sums, arguments.sums}, Gradient(layer, d, arguments).fold());
}

template Status run(const BatchnormInferenceDescriptor&, const BatchnormInferenceArguments&);
template Status run(const BatchnormTrainingDescriptor&, const BatchnormTrainingArguments&);
template Status run(const BatchnormBackwardDescriptor&, const BatchnormBackwardArguments&);
template Status run(const BatchnormStatisticsDescriptor&, const BatchnormStatisticsArguments&);
template Status run(const BatchnormMergeDescriptor&, const BatchnormMergeArguments&);
template Status run(const BatchnormGradientSumsDescriptor&, const BatchnormGradientSumsArguments&);

}  // namespace kernels::reference
