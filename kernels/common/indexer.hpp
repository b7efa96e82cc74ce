// Maps flat positions to offsets, like PyTorch's OffsetCalculator. The host builds an indexer, and
// kernels use it.
#pragma once

#include <kernels/tensor.hpp>

#include "kernels/common/divmod.hpp"
#include "kernels/platform/annotations.hpp"

#include <cstdint>
#include <type_traits>

namespace kernels::detail {

/// Maps a position among some axes, counted with the first axis fastest, to an offset.
template <class PositionType, class OffsetType>
struct BasicIndexer {
  using Position = PositionType;
  using Offset = OffsetType;
  struct Axis {
    std::conditional_t<sizeof(Position) == 4, SmallDivider, Divider> extent;
    Offset stride = 0;
  };

  /// The slowest axis needs no division, and most indexers have no other.
  Offset slowest_stride = 0;
  int inner_rank = 0;
  Axis inner[max_rank - 1];

  constexpr Offset operator()(Position position) const {
    if (inner_rank == 0) [[likely]]
      return position * slowest_stride;
    Offset offset = 0;
    KERNELS_NO_UNROLL
    for (int axis = 0; axis < inner_rank; ++axis) {
      const Division<Position> parts = inner[axis].extent.divide(position);
      offset += parts.remainder * inner[axis].stride;
      position = parts.quotient;
    }
    return offset + position * slowest_stride;
  }
};

using Indexer = BasicIndexer<int64_t, int64_t>;
/// An indexer for tiles and steps, of which there are fewer than 2^31.
using TileIndexer = BasicIndexer<int, int64_t>;
/// An indexer for offsets in shared memory.
using SmallIndexer = BasicIndexer<int, int>;

}  // namespace kernels::detail
