// The elements of batchnorm's data tensors, in x's memory order, each with its statistic.
#pragma once

#include "src/batchnorm/fields.hpp"
#include "src/reference/loops.hpp"

#include <bit>
#include <numeric>

namespace kernels::reference {

class ChannelLoop {
 public:
  struct Element {
    /// The statistics are counted in row-major order.
    int64_t channel;
    /// Offsets in the tensors that there are.
    int64_t x;
    int64_t dy;
    /// y or dx.
    int64_t out;
    /// The residual, or y going backward.
    int64_t extra;
    int64_t dresidual;
  };

  template <class Descriptor>
  explicit ChannelLoop(const Descriptor& d) {
    const Dims dims = detail::statistic_dims(d.x, d.mode);
    const TensorDescriptor statistics(DataType::f32, dims);
    channels_ = static_cast<std::size_t>(statistics.element_count());

    std::vector<Space<6>::Offsets> strides(dims.size());
    detail::for_each_operand(d, [&](const auto& operand, const TensorDescriptor* tensor) {
      if (tensor == nullptr || detail::category_of(operand.role) != detail::BatchnormCategory::data)
        return;
      std::size_t field = operand.access == detail::Access::read ? 4 : 3;
      if (operand.name == "x") field = 1;
      if (operand.name == "dy") field = 2;
      if (operand.name == "dresidual") field = 5;
      for (std::size_t dim = 0; dim < dims.size(); ++dim)
        strides[dim][field] = tensor->strides()[dim];
    });
    for (const int dim : slowest_first(d.x)) {
      strides[dim][0] = dims[dim] == 1 ? 0 : statistics.strides()[dim];
      space_.add(d.x.dims()[dim], strides[dim]);
    }
  }

  std::size_t channels() const { return channels_; }
  /// Elements per channel.
  double count() const {
    return static_cast<double>(space_.size()) / static_cast<double>(channels_);
  }

  template <class Visit>
  void for_all(const Visit& visit) const {
    space_.for_all(
        [&](int64_t /*position*/, const auto& at) { visit(std::bit_cast<Element>(at)); });
  }

  /// Each channel's sums of the array that `terms(element)` gives.
  template <class Terms>
  auto sums(const Terms& terms) const {
    using Sums = std::vector<decltype(terms(Element{}))>;
    const auto add = [](auto& sums, const auto& more) {
      std::transform(sums.begin(), sums.end(), more.begin(), sums.begin(), std::plus{});
    };
    const int64_t step =
        std::max({grain, space_.size() / 64, 16 * static_cast<int64_t>(channels_)});
    std::vector<Sums> parts(static_cast<std::size_t>(space_.size() / step + 1), Sums(channels_));
    in_parallel(space_.size(), step, [&](int64_t begin, int64_t end) {
      Sums& part = parts[begin / step];
      space_.for_each(begin, end, [&](int64_t /*position*/, const auto& at) {
        add(part[at[0]], terms(std::bit_cast<Element>(at)));
      });
    });
    for (std::size_t part = 1; part < parts.size(); ++part) {
      for (std::size_t c = 0; c < channels_; ++c) add(parts[0][c], parts[part][c]);
    }
    return parts[0];
  }

 private:
  static std::vector<int> slowest_first(const TensorDescriptor& x) {
    std::vector<int> order(x.dims().size());
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(),
              [&](int a, int b) { return x.strides()[a] > x.strides()[b]; });
    return order;
  }

  std::size_t channels_;
  Space<6> space_;
};

}  // namespace kernels::reference
