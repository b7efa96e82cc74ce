// Finds an element in a tensor of any strides, like PyTorch's OffsetCalculator. Tensors over the
// same axes share their extents, and each brings its own strides.
#pragma once

#include "kernels/common/divmod.hpp"
#include "kernels/platform/annotations.hpp"

#include <limits>

namespace kernels::detail::batchnorm {

inline constexpr int max_data_rank = 5;

/// Some axes, the first fastest. The slowest needs no division, and so is left out.
struct Extents {
  int inner_rank = 0;
  Divider inner[max_data_rank - 1];

  constexpr int64_t offset(int64_t position, const int64_t* strides) const {
    int64_t sum = 0;
    KERNELS_NO_UNROLL
    for (int axis = 0; axis < inner_rank; ++axis) {
      const Division<int64_t> parts = inner[axis].divide(position);
      sum += parts.remainder * strides[axis];
      position = parts.quotient;
    }
    return sum + position * strides[inner_rank];
  }
};

/// A tensor's strides along SmallExtents. Sums of them wrap around, and come right in the end.
struct SmallStrides {
  /// From a position to the next.
  unsigned position = 0;
  /// What is added to that where the first axis wraps around, and where the second does too.
  unsigned first_wrap = 0;
  unsigned second_wrap = 0;
};

/// Up to three axes whose positions and offsets are below 2^31. An offset then takes a dozen
/// instructions and no branch.
struct SmallExtents {
  static constexpr int unbounded = std::numeric_limits<int>::max();

  /// The positions along the first axis, and along the first two.
  SmallDivider first{unbounded};
  SmallDivider first_two{unbounded};

  constexpr unsigned offset(int position, const SmallStrides& strides) const {
    return static_cast<unsigned>(position) * strides.position +
           static_cast<unsigned>(first.divide(position).quotient) * strides.first_wrap +
           static_cast<unsigned>(first_two.divide(position).quotient) * strides.second_wrap;
  }

  // The positions from this one on that come before the first axis wraps around, or the second.
  constexpr int left_in_first(int position) const {
    return first.divisor() - first.divide(position).remainder;
  }
  constexpr int left_in_first_two(int position) const {
    return first_two.divisor() - first_two.divide(position).remainder;
  }
};

}  // namespace kernels::detail::batchnorm
