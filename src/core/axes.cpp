#include "src/core/axes.hpp"

#include "src/core/errors.hpp"

#include <algorithm>
#include <iterator>
#include <tuple>

namespace kernels::detail {
namespace {

Axes select(const Axes& axes, bool reduced) {
  Axes chosen;
  chosen.reserve(axes.size());
  std::copy_if(axes.begin(), axes.end(), std::back_inserter(chosen),
               [&](const Axis& axis) { return axis.reduced == reduced; });
  return chosen;
}

}  // namespace

std::vector<int> fastest_first(const Dims& dims, const Dims& strides) {
  std::vector<int> order;
  order.reserve(dims.size());
  for (int d = 0; d < std::ssize(dims); ++d) {
    if (dims[d] != 1) order.push_back(d);
  }
  std::sort(order.begin(), order.end(), [&](int a, int b) {
    return std::tuple(strides[a] == 0, strides[a], -a) <
           std::tuple(strides[b] == 0, strides[b], -b);
  });
  return order;
}

Axes merged(const Axes& axes) {
  Axes fewer;
  fewer.reserve(axes.size());
  for (const Axis& axis : axes) {
    if (!fewer.empty() && fewer.back().reduced == axis.reduced &&
        axis.stride == fewer.back().extent * fewer.back().stride &&
        axis.weight == fewer.back().extent * fewer.back().weight) {
      fewer.back().extent *= axis.extent;
    } else {
      fewer.push_back(axis);
    }
  }
  return fewer;
}

Axes kept_of(const Axes& axes) { return select(axes, false); }

Axes reduced_of(const Axes& axes) { return select(axes, true); }

Axis take_first(Axes& axes) {
  if (axes.empty()) return {};
  const Axis first = axes.front();
  axes.erase(axes.begin());
  return first;
}

int64_t count_of(const Axes& axes) {
  int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.extent;
  return count;
}

int64_t span_of(const Axes& axes) {
  int64_t span = 1;
  for (const Axis& axis : axes) span += (axis.extent - 1) * axis.stride;
  return span;
}

int launchable(int64_t count) {
  require_support(count < launch_limit, "x is too large: it takes ", count,
                  " blocks or steps, and the limit is ", launch_limit);
  return static_cast<int>(count);
}

}  // namespace kernels::detail
