#include "src/batchnorm/transpose.hpp"

#include "src/core/axes.hpp"
#include "src/core/tensors.hpp"

#include <algorithm>
#include <bit>

namespace kernels::detail::batchnorm {
namespace {

/// The log2 of a tile's side along `extent`, where the other side lies along `other_extent`. The
/// tile is nearly square, unless one of the two is too short for that.
int tile_side_log2(int64_t extent, int64_t other_extent, int area_log2) {
  const auto covering = [](int64_t count) {
    return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count - 1)));
  };
  if (extent > other_extent) return area_log2 - std::min(covering(other_extent), area_log2 / 2);
  return std::min(covering(extent), area_log2 / 2);
}

Transpose::Side side_of(const Axis& contiguous, int tile_log2, const Axis& across,
                        const Axes& batch, int64_t Axis::* stride, int width) {
  Transpose::Side side{
      .extent = contiguous.extent,
      .tile_log2 = tile_log2,
      .tiles = SmallDivider(launchable(ceil_div(contiguous.extent, int64_t{1} << tile_log2))),
      .pitch = across.*stride};
  side.by_packs = side.extent % width == 0 && side.pitch % width == 0;
  for (std::size_t axis = 0; axis < batch.size(); ++axis) {
    side.batch_strides[axis] = batch[axis].*stride;
    side.by_packs &= batch[axis].*stride % width == 0;
  }
  return side;
}

}  // namespace

std::optional<Transpose> transpose_of(const TensorDescriptor& input,
                                      const TensorDescriptor& output) {
  if (input.element_count() < 2 || input.strides() == output.strides()) return std::nullopt;
  // An axis's stride is the output's, and its weight is the input's stride.
  Axes batch;
  for (const int dim : fastest_first(output.dims(), output.strides()))
    batch.push_back({output.dims()[dim], output.strides()[dim], input.strides()[dim]});
  batch = merged(batch);
  const Axis written = take_first(batch);
  const auto found = std::ranges::find(batch, 1, &Axis::weight);
  if (written.stride != 1 || written.weight <= 1 || found == batch.end()) return std::nullopt;
  const Axis read = *found;
  batch.erase(found);

  const int bytes = element_bytes(input.data_type());
  const int area_log2 = std::countr_zero(static_cast<unsigned>(transposed_tile_bytes / bytes));
  const int read_log2 = tile_side_log2(read.extent, written.extent, area_log2);
  Transpose transpose{
      .from = side_of(read, read_log2, written, batch, &Axis::weight, pack_width(bytes)),
      .to = side_of(written, area_log2 - read_log2, read, batch, &Axis::stride, pack_width(bytes))};
  for (std::size_t axis = 0; axis + 1 < batch.size(); ++axis)
    transpose.batch.inner[transpose.batch.inner_rank++] = Divider(batch[axis].extent);
  transpose.blocks =
      launchable(count_of(batch) * transpose.from.tiles.divisor() * transpose.to.tiles.divisor());
  return transpose;
}

}  // namespace kernels::detail::batchnorm
