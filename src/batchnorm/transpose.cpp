#include "src/batchnorm/transpose.hpp"

#include "src/core/axes.hpp"
#include "src/core/tensors.hpp"

#include <algorithm>
#include <utility>

namespace kernels::detail::batchnorm {
namespace {

/// A destination's rows are left whole up to the first of these lengths, and else cut to the
/// second.
constexpr int whole_row_bytes = 384;
constexpr int written_row_bytes = 256;
/// Smaller tiles would leave most threads idle. Strided access then finds its neighbours nearby.
constexpr int least_tile_bytes = 2048;

/// `contiguous` is the tensor's own contiguous axis, and `across` the other's.
Transpose::Side side_of(const TensorDescriptor& tensor, int64_t Axis::* stride,
                        const Axis& contiguous, const Axis& across, const Axes& batch) {
  Transpose::Side side{
      .span = static_cast<int64_t>(tensor.size_bytes()) / element_bytes(tensor.data_type()),
      .extent = contiguous.extent,
      .pitch = across.*stride};
  for (std::size_t axis = 0; axis < batch.size(); ++axis)
    side.batch_strides[axis] = batch[axis].*stride;
  return side;
}

/// Cuts a side's rows into even tiles of at most `most` elements, a multiple of the pack's `width`.
void cut(Transpose::Side& side, int most, int width) {
  const int64_t tiles = ceil_div(side.extent, most);
  const int even = static_cast<int>(ceil_div(ceil_div(side.extent, tiles), width)) * width;
  side.tile_extent = SmallDivider(at_most(side.extent, even));
  side.tiles = SmallDivider(launchable(tiles));
  side.dense = tiles == 1 && side.pitch == side.extent;
}

/// Completes the tiles for any alignment, and says whether a block can hold one.
bool fit(Transpose& transpose, int width) {
  bool fits = true;
  for (const auto& [side, other] :
       {std::pair{&transpose.from, &transpose.to}, {&transpose.to, &transpose.from}}) {
    const int rows = other->tile_extent.divisor();
    const int packs =
        ceil_div(side->tile_extent.divisor() * (side->dense ? rows : 1) + width - 1, width);
    side->packs_per_row = SmallDivider(packs);
    fits &= packs * (side->dense ? 1 : rows) <= transposed_tile_packs;
  }
  const Transpose::Side& from = transpose.from;
  // No two rows may share a pack, unless they do in the source.
  const int apart = from.tile_extent.divisor() + width - 1;
  transpose.staged_pitch = from.dense
                               ? from.tile_extent.divisor()
                               : apart + static_cast<int>((from.pitch - apart) & (width - 1));
  return fits && transpose.to.tile_extent.divisor() * transpose.staged_pitch + 2 * width <=
                     staged_tile_packs * width;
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
  const int width = pack_width(bytes);
  Transpose transpose{.from = side_of(input, &Axis::weight, read, written, batch),
                      .to = side_of(output, &Axis::stride, written, read, batch)};
  const auto lengthen = [&](Transpose::Side& side, const Transpose::Side& other) {
    int most = ceil_div(transposed_tile_packs, other.tile_extent.divisor()) * width;
    for (cut(side, most, width); !fit(transpose, width); cut(side, most, width)) most -= width;
  };
  // Short rows cost the most where they are written, so those come first.
  cut(transpose.to,
      (written.extent * bytes <= whole_row_bytes ? whole_row_bytes : written_row_bytes) / bytes,
      width);
  lengthen(transpose.from, transpose.to);
  lengthen(transpose.to, transpose.from);
  if (transpose.from.tile_extent.divisor() * transpose.to.tile_extent.divisor() * bytes <
      least_tile_bytes)
    return std::nullopt;

  for (std::size_t axis = 0; axis + 1 < batch.size(); ++axis)
    transpose.batch.inner[transpose.batch.inner_rank++] = Divider(batch[axis].extent);
  transpose.blocks =
      launchable(count_of(batch) * transpose.from.tiles.divisor() * transpose.to.tiles.divisor());
  return transpose;
}

}  // namespace kernels::detail::batchnorm
