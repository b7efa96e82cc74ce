// Holds the kernels and the reference to a reduction's known result.
#pragma once

#include "tests/support/support.hpp"

namespace kernels::tests {

using Mode = ReduceMode;

struct Expected {
  Values y;
  Values indices{};
  double share = 0;
  Values mean{};
};

/// The last axis is reduced by default.
inline void expect(ReductionDescriptor d, const Tensor& x, const Expected& expected,
                   const Placement& placement = {}) {
  d.x = x.descriptor;
  if (d.axes.empty()) d.axes = {-1};
  if (!expected.indices.empty()) d.indices = wanted;
  if (!expected.mean.empty()) d.mean = wanted;
  SCOPED_TRACE(to_string(d));
  for (const Tensors& out : both(d, {{"x", x}}, placement)) {
    EXPECT_TRUE(holds(out.at("y"), expected.y, expected.share));
    if (d.indices) {
      EXPECT_TRUE(holds(out.at("indices"), expected.indices));
    }
    if (d.mean) {
      EXPECT_TRUE(holds(out.at("mean"), expected.mean, expected.share));
    }
  }
}

inline Tensor row(const Values& values, DataType type = f32) {
  return {{type, {std::ssize(values)}}, values};
}

/// Matrices and their reduced axes, which between them take every traversal, split and whole.
inline std::vector<std::pair<Dims, int>> shapes_of_every_traversal() {
  return {{{2, 40'003}, 1}, {{9, 4096}, 1}, {{3001, 64}, 0}, {{40, 1024}, 0},
          {{20'000, 3}, 0}, {{300, 7}, 1},  {{9, 101}, 1}};
}

}  // namespace kernels::tests
