// Finds an element in a tensor of any strides, like PyTorch's OffsetCalculator. Tensors over the
// same axes share their Extents, and each brings its own strides.
#pragma once

#include "kernels/common/divmod.hpp"
#include "kernels/platform/annotations.hpp"

namespace kernels::detail::batchnorm {

inline constexpr int max_data_rank = 5;

/// Where some consecutive positions lie in a tensor.
struct Span {
  /// The first one's offset.
  int64_t offset;
  /// How many of them come before the fastest axis wraps around.
  int run;
  /// Whether the second axis does not wrap around within them.
  bool within_two_axes;
};

/// Some axes, the first fastest. The slowest needs no division, and so is left out.
struct Extents {
  int inner_rank = 0;
  Divider inner[max_data_rank - 1];
  /// Has a bit at each multiple of the fastest axis's extent, up to a pack's width.
  unsigned wraps = 1;

  /// The offset of a position, which is counted among the axes from `first_axis` on.
  constexpr int64_t offset(int64_t position, const int64_t* strides, int first_axis = 0) const {
    int64_t sum = 0;
    KERNELS_NO_UNROLL
    for (int axis = first_axis; axis < inner_rank; ++axis) {
      const Division<int64_t> parts = inner[axis].divide(position);
      sum += parts.remainder * strides[axis];
      position = parts.quotient;
    }
    return sum + position * strides[inner_rank];
  }

  /// The same as span(0, count, any strides), if the two fastest axes have that many positions.
  constexpr Span first_span(int count) const {
    return {0, inner_rank == 0 ? count : at_most(inner[0].divisor(), count), true};
  }

  constexpr Span span(int64_t position, int count, const int64_t* strides) const {
    if (inner_rank == 0) return {position * strides[0], count, true};
    const auto [rest, first] = inner[0].divide(position);
    const int64_t run = inner[0].divisor() - first;
    if (inner_rank == 1) return {first * strides[0] + rest * strides[1], at_most(run, count), true};
    const auto [slower, second] = inner[1].divide(rest);
    return {first * strides[0] + second * strides[1] + offset(slower, strides, 2),
            at_most(run, count),
            run + (inner[1].divisor() - 1 - second) * inner[0].divisor() >= count};
  }
};

}  // namespace kernels::detail::batchnorm
