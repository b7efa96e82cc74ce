// The references' loops. Work is cut into parts by its size alone, so a result never depends on
// the number of threads.
#pragma once

#include <kernels/tensor.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <system_error>
#include <thread>
#include <vector>

namespace kernels::reference {

using std::int64_t;

/// Elements that are worth a thread's while.
inline constexpr int64_t grain = 1 << 16;

/// Calls `body(begin, end)` for ranges of `step` that cover 0 to `count`, on several threads.
inline void in_parallel(int64_t count, int64_t step,
                        const std::function<void(int64_t, int64_t)>& body) {
  step = std::max<int64_t>(step, 1);
  std::atomic<int64_t> next = 0;
  const auto work = [&] {
    for (int64_t begin = next.fetch_add(step); begin < count; begin = next.fetch_add(step)) {
      body(begin, std::min(begin + step, count));
    }
  };
  const int64_t threads =
      count <= step ? 1 : std::min<int64_t>(std::thread::hardware_concurrency(), count / step);
  std::vector<std::thread> helpers;
  for (int64_t i = 1; i < threads; ++i) {
    try {
      helpers.emplace_back(work);
    } catch (const std::system_error&) {
      break;  // The threads that did start do all the work.
    }
  }
  work();
  for (std::thread& helper : helpers) helper.join();
}

/// Positions in row-major order, with their offsets in `N` tensors.
template <std::size_t N>
class Space {
 public:
  using Offsets = std::array<int64_t, N>;

  /// Adds a dim that is faster than those before it.
  void add(int64_t extent, const Offsets& strides) {
    size_ *= extent;
    dims_.push_back({extent, strides});
  }

  int64_t size() const { return size_; }

  /// Calls `visit(position, offsets)`.
  template <class Visit>
  void for_each(int64_t begin, int64_t end, const Visit& visit) const {
    if (begin >= end) return;
    std::array<int64_t, max_rank> at{};
    Offsets offsets{};
    const auto move = [&](std::size_t d, int64_t steps) {
      at[d] += steps;
      for (std::size_t n = 0; n < N; ++n) offsets[n] += steps * dims_[d].strides[n];
    };
    int64_t rest = begin;
    for (std::size_t d = dims_.size(); d-- > 0; rest /= dims_[d].extent)
      move(d, rest % dims_[d].extent);

    for (int64_t position = begin; position < end; ++position) {
      visit(position, offsets);
      for (std::size_t d = dims_.size(); d-- > 0;) {
        if (at[d] + 1 < dims_[d].extent) {
          move(d, 1);
          break;
        }
        move(d, -at[d]);
      }
    }
  }

  /// Likewise for all positions, in parallel. Each costs as much as `weight` elements.
  template <class Visit>
  void for_all(const Visit& visit, int64_t weight = 1) const {
    in_parallel(size_, grain / std::max<int64_t>(weight, 1),
                [&](int64_t begin, int64_t end) { for_each(begin, end, visit); });
  }

 private:
  struct Dim {
    int64_t extent;
    Offsets strides;
  };
  std::vector<Dim> dims_;
  int64_t size_ = 1;
};

/// The elements of batchnorm's data tensors, in x's memory order, each with its channel.
class ChannelLoop {
 public:
  struct Element {
    int64_t channel;
    /// Offsets in the three tensors.
    int64_t x;
    int64_t dy;
    int64_t out;
  };

  ChannelLoop(const TensorDescriptor& x, const TensorDescriptor& dy, const TensorDescriptor& out)
      : channels_(static_cast<std::size_t>(x.dims()[1])) {
    std::vector<int> order(x.dims().size());
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(),
              [&](int a, int b) { return x.strides()[a] > x.strides()[b]; });
    for (const int d : order) {
      space_.add(x.dims()[d], {d == 1 ? 1 : 0, x.strides()[d], dy.strides()[d], out.strides()[d]});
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
        [&](int64_t /*position*/, const auto& at) { visit(Element{at[0], at[1], at[2], at[3]}); });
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
        add(part[at[0]], terms(Element{at[0], at[1], at[2], at[3]}));
      });
    });
    for (std::size_t part = 1; part < parts.size(); ++part) {
      for (std::size_t c = 0; c < channels_; ++c) add(parts[0][c], parts[part][c]);
    }
    return parts[0];
  }

 private:
  std::size_t channels_;
  Space<4> space_;
};

}  // namespace kernels::reference
