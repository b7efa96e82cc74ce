// The linear and the tiled (swizzled) layouts of scales.
#pragma once

#include "kernels/common/divmod.hpp"

namespace kernels::detail {

/// What a scale block's index along one dim adds to its scale's offset. The tiled (swizzled)
/// layouts give each of three groups of the index's bits a stride, and the linear one has only the
/// high group.
struct ScaleStrides {
  int64_t high = 0;
  int high_shift = 0;
  int middle = 0;
  int middle_shift = 0;
  int low = 0;

  constexpr bool is_linear() const { return high_shift == 0; }

  constexpr int64_t operator()(int64_t index) const {
    const int within = static_cast<int>(index) & ((1 << high_shift) - 1);
    return (index >> high_shift) * high +
           ((within >> middle_shift) * middle + (within & ((1 << middle_shift) - 1)) * low);
  }
};

/// The entries of tiled scales that belong to no scale block. Each matrix has a band of them below
/// its rows, and one to their right.
struct Padding {
  int64_t count = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t matrix_stride = 0;
  int64_t below = 0;
  Divider per_matrix;
  Divider below_width;
  Divider right_width;
  ScaleStrides row_strides;
  ScaleStrides column_strides;

  constexpr int64_t offset(int64_t position) const {
    const auto [matrix, index] = per_matrix.divide(position);
    const bool is_below = index < below;
    const auto [row, column] =
        is_below ? below_width.divide(index) : right_width.divide(index - below);
    return matrix * matrix_stride + row_strides(is_below ? rows + row : row) +
           column_strides(is_below ? column : columns + column);
  }
};

}  // namespace kernels::detail
