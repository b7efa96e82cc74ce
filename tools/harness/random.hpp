// Seeded data and draws that are the same with every compiler and standard library.
#pragma once

#include "tools/harness/problem.hpp"

#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

namespace kernels::tools {

/// SplitMix64, which can start anywhere in its sequence, so that threads can fill one tensor.
class Random {
 public:
  explicit Random(std::uint64_t seed, int64_t skip = 0)
      : state_(mix(seed) + static_cast<std::uint64_t>(skip) * step) {}

  std::uint64_t bits() { return mix(state_ += step); }
  /// From 0 up to 1.
  double uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }
  /// Close to a standard normal.
  double normal() { return (uniform() + uniform() + uniform() - 1.5) * 2; }
  /// From `low` to `high`, both included.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(bits() % static_cast<std::uint64_t>(high - low + 1));
  }
  bool one_in(int n) { return between(1, n) == 1; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

  /// The numbers below `count`, in any order.
  std::vector<int> permutation(int count) {
    std::vector<int> order;
    for (int i = 0; i < count; ++i) {
      order.push_back(i);
      std::swap(order.back(), order[between(0, i)]);
    }
    return order;
  }

 private:
  static constexpr std::uint64_t step = 0x9E3779B97F4A7C15;

  static std::uint64_t mix(std::uint64_t z) {
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
  }

  std::uint64_t state_;
};

/// Data that suits each of a problem's inputs.
Tensors random_inputs(const Problem& problem, std::uint64_t seed = 1);

/// Strides that lay out `dims` in `order`, slowest first, with `gaps[d]` elements after dim d.
Dims strides_in(const Dims& dims, const std::vector<int>& order, const Dims& gaps = {});

}  // namespace kernels::tools
