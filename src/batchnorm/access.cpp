#include "src/batchnorm/access.hpp"

#include <algorithm>

namespace kernels::detail::batchnorm {
namespace {

/// Whether a tensor is broadcast along any of the axes from `first_axis` on.
bool is_broadcast(const TensorRef& tensor, const Extents& extents, int first_axis = 0) {
  const int64_t* end = tensor.strides + extents.inner_rank + 1;
  return std::find(tensor.strides + first_axis, end, 0) != end;
}

/// Whether the tensor's packs lie as a dense tensor's do, `pitch` elements from row to row.
bool has_pitched_packs(const TensorRef& tensor, const Tiling& tiling, int element_bytes) {
  // Where a pack reaches past its row, there must be memory of the tensor there.
  return misalignment_of(tensor.base, element_bytes) == 0 && tensor.pitched &&
         (!tiling.unaligned || tensor.pitch >= tiling.row_length) &&
         (tensor.pitch - tiling.row_length) % pack_width(element_bytes) == 0;
}

/// For a tensor that has no such packs.
AccessKind strided_access_of(const TensorRef& tensor, const SmallExtents& extents,
                             int element_bytes) {
  if (!tensor.is_small) return AccessKind::elements;
  const int width = pack_width(element_bytes);
  const bool starts_aligned = misalignment_of(tensor.base, element_bytes) == 0;
  const SmallStrides& strides = tensor.small_strides;
  const int first = extents.first.divisor();
  if (strides.position == 1 && (first == SmallExtents::unbounded || first % width == 0)) {
    const bool stays_aligned = (strides.first_wrap | strides.second_wrap) % width == 0;
    return starts_aligned && stays_aligned ? AccessKind::indexed : AccessKind::unaligned;
  }
  return strides.position == 0 && first >= width ? AccessKind::constant : AccessKind::strided;
}

}  // namespace

void Regularity::add(const TensorRef& tensor, const Arrangement& data) {
  const int64_t gap = tensor.pitch - data.channels() * data.plane();
  const bool keeps_packs = tensor.pitched && gap % pack_width(data.element_bytes()) == 0;
  by_packs &= keeps_packs;
  aligned &= keeps_packs || is_broadcast(tensor, data.element_extents());
  asynchronous &= keeps_packs || strided_access_of(tensor, data.small_extents(),
                                                   data.element_bytes()) == AccessKind::indexed;
  may_join &= !keeps_packs || gap == 0;
}

TensorRef in_rows(TensorRef tensor, const LaunchConfig& config, const Params& params,
                  int element_bytes) {
  const Tiling& tiling = config.tiling;
  if (tiling.samples_per_tile_row * tiling.joined_samples > 1) {
    tensor.pitched &= tensor.pitch == tiling.channels * tiling.plane;
    tensor.pitch = tiling.row_length;
  }
  // No pack lies past the last row, so the stride is capped there and cannot overflow.
  const int64_t rows = int64_t{tiling.rows_per_step} *
                       (config.splits.interleaved ? config.splits.count.divisor() : 1);
  tensor.byte_stride =
      tiling.tile_channels.divisor() == 1
          ? tensor.pitch * element_bytes - int64_t{tiling.packs_per_row.divisor()} * 16
          : tensor.pitch * element_bytes * std::min(rows, tiling.rows);
  tensor.access = has_pitched_packs(tensor, tiling, element_bytes)
                      ? AccessKind::packs
                      : strided_access_of(tensor, params.small_extents, element_bytes);

  // A prefetch of what other blocks read too would crowd one place in the L2 cache.
  const bool repeats =
      tensor.strides[0] == 0 && params.small_extents.first.divisor() > step_bytes / element_bytes;
  tensor.prefetched = tensor.access != AccessKind::elements && tensor.strides[0] <= 1 && !repeats &&
                      !is_broadcast(tensor, params.element_extents, 1);
  return tensor;
}

}  // namespace kernels::detail::batchnorm
