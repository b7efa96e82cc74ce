// A tensor as the traversals see it: the fewest axes, in memory order.
#pragma once

#include <kernels/tensor.hpp>

#include "kernels/common/indexer.hpp"

#include <cstdint>
#include <vector>

namespace kernels::detail {

struct Axis {
  int64_t extent = 1;
  int64_t stride = 0;
  /// What a step adds to the index within the reduced axes; 0 when no index is wanted.
  int64_t weight = 0;
  bool reduced = false;
};

/// From the fastest to the slowest.
using Axes = std::vector<Axis>;

/// A tensor's dims by rising stride, with the broadcast ones last. Extents of 1 are dropped.
std::vector<int> fastest_first(const Dims& dims, const Dims& strides);

/// Joins neighbours that are of one kind and continue each other.
Axes merged(const Axes& axes);

Axes kept_of(const Axes& axes);
Axes reduced_of(const Axes& axes);
/// Removes and returns the fastest axis, or gives one of extent 1.
Axis take_first(Axes& axes);

/// The product of the extents.
int64_t count_of(const Axes& axes);

/// The elements from the first to the last, for axes that are not empty.
int64_t span_of(const Axes& axes);

/// Maps a position among the axes to the sum of its strides, or of another member.
template <class Result = Indexer>
Result indexer_of(const Axes& axes, int64_t Axis::* member = &Axis::stride) {
  using Offset = typename Result::Offset;
  Result indexer;
  int64_t extent = 1;
  int64_t stride = 0;
  for (const Axis& axis : axes) {
    if (extent != 1 && axis.*member != extent * stride) {
      auto& inner = indexer.inner[indexer.inner_rank++];
      inner = {decltype(inner.extent)(static_cast<typename Result::Position>(extent)),
               static_cast<Offset>(stride)};
      extent = 1;
    }
    if (extent == 1) stride = axis.*member;
    extent *= axis.extent;
  }
  indexer.slowest_stride = static_cast<Offset>(stride);
  return indexer;
}

/// The limit on blocks and on steps. It is a little below 2^31, so that a kernel can step past the
/// end.
inline constexpr int launch_limit = 2'000'000'000;

/// Returns a count of blocks or of steps as an int. Refuses one from the limit on, which takes
/// terabytes of data.
int launchable(int64_t count);

}  // namespace kernels::detail
