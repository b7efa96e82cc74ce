// Where an element's value, code and scale lie. Built on the host, used in kernels.
#pragma once

#include "kernels/common/indexer.hpp"
#include "kernels/formats/scale_layout.hpp"
#include "kernels/platform/annotations.hpp"

#include <cstdint>
#include <span>

namespace kernels::detail {

/// The offsets of an element's value, code and scales, each in elements of its own tensor.
struct Offsets {
  int64_t value = 0;
  int64_t code = 0;
  int64_t scale = 0;
  int64_t tensor_scale = 0;
};

struct Dim {
  int64_t extent = 1;
  /// The extent of a scale block.
  Divider scale_block;
  /// How many parts a traversal cuts the dim into. A part is an element, a Vec8, a scale block or a
  /// tile.
  Divider parts;
  int64_t value_stride = 0;
  int64_t code_stride = 0;
  ScaleStrides scale;
  int64_t tensor_scale_stride = 0;

  /// What an element's index adds to the offset of its scale.
  constexpr int64_t scale_of(int64_t index) const {
    return scale(scale_block.divide(index).quotient);
  }

  constexpr void advance(Offsets& offsets, int64_t index) const {
    offsets.value += index * value_stride;
    offsets.code += index * code_stride;
    offsets.scale += scale_of(index);
    offsets.tensor_scale += index * tensor_scale_stride;
  }
};

/// The dims in the order in which a traversal counts their parts, the fastest first.
struct Geometry {
  int rank = 0;
  Dim dims[max_rank];

  constexpr std::span<Dim> used() { return {dims, dims + rank}; }

  constexpr int64_t parts() const {
    int64_t count = 1;
    for (int d = 0; d < rank; ++d) count *= dims[d].parts.divisor();
    return count;
  }

  /// Calls `visit(d, part)` for a position among the parts of the dims from `first` on.
  template <class Visit>
  constexpr void split(int64_t position, int first, const Visit& visit) const {
    KERNELS_NO_UNROLL
    for (int d = first; d < rank; ++d) {
      const Division<int64_t> division = dims[d].parts.divide(position);
      visit(d, division.remainder);
      position = division.quotient;
    }
  }

  /// The offsets of a position among the dims from `first` on, whose parts must be single elements.
  constexpr Offsets offsets(int64_t position, int first) const {
    Offsets sum;
    split(position, first, [&](int d, int64_t index) { dims[d].advance(sum, index); });
    return sum;
  }
};

}  // namespace kernels::detail
