// The reduction for short or odd fastest axes, where packs do not line up with outputs.
//
// A block copies a box of x into shared memory, and its lanes fold from there element by element.
// The box has at most one output for each lane, and the block takes the depth in steps.
#include "kernels/reduce/dispatch.hpp"
#include "kernels/reduce/results.hpp"
#include "kernels/reduce/stage.hpp"

namespace kernels::detail::reduce {
namespace {

/// Folds a lane's part of a staged box. `first` is its output's first element.
template <class T, class Fold>
KERNELS_DEVICE void fold_part(const Tiles& shape, const Box& box, const T* first,
                              const Division<int>& part, const Fold& fold,
                              typename Fold::State& state) {
  const int length = shape.along_depth ? box.depth : shape.line_length;
  const int lines = shape.along_depth ? shape.lines : shape.lines * box.depth;
  const int sharing = shape.along_parts.divisor();
  const int count = shape.along_parts.divide(length - part.remainder + sharing - 1).quotient;
  const int stride = sharing * shape.along_stride;
  const int64_t index_stride = sharing * shape.along_index_stride;

  KERNELS_NO_UNROLL
  for (int line = part.quotient; line < lines; line += shape.line_parts) {
    const T* at = first + (shape.line_place(line) + part.remainder * shape.along_stride);
    int64_t index =
        box.first_index + shape.line_index(line) + part.remainder * shape.along_index_stride;
    in_groups(count, [&]<int Count>(int /*from*/) KERNELS_INLINE_LAMBDA {
      add_staged<Count>(
          fold, state, [&](int i) { return at[i * stride]; },
          [&](int i) { return index + i * index_stride; });
      at += Count * stride;
      index += Count * index_stride;
    });
  }
}

template <class T, class Fold>
__global__ void __launch_bounds__(block_threads, (resident<Traversal::tiles, T, Fold>))
    reduce_tiles(KERNELS_PARAMETER Args<Tiles> passed, platform::Grid grid) {
  const auto& args = platform::parameters(passed);
  start_merge_early(args.job);
  const Tiles& shape = args.shape;
  const Fold fold(args.job.options);
  const Partition::Share share = shape.partition.share_of(grid.block());
  const Tile tile = tile_of(shape, share.tile);
  const Lane lane = lane_of(shape, tile);

  platform::grid_dependency_wait();
  typename Fold::State state;
  KERNELS_NO_UNROLL
  for (int step = share.split; step < shape.steps; step += shape.partition.splits) {
    if (step != share.split) __syncthreads();
    const Tiles& afresh = platform::parameters(passed).shape;
    const auto [outer, chunk] = afresh.depth.chunks.divide(step);
    const Box box = box_of(afresh, tile, outer, chunk);
    const T* staged = stage(afresh, static_cast<const T*>(args.job.x), box);
    if (lane.working) fold_part(afresh, box, staged + lane.place, lane.part, fold, state);
  }
  deliver_tile<T>(args.job, shape, tile, share.split, fold, state);
}

}  // namespace

void launch(const Variant& variant, const Tiles& shape, const Job& job, void* stream) {
  with_kernel_types(variant, [&](auto element, auto fold) {
    platform::launch(
        reduce_tiles<decltype(element), typename decltype(fold)::type>,
        {.blocks = shape.partition.blocks(), .stream = stream, .shared_bytes = shape.box_bytes},
        Args<Tiles>{shape, job});
  });
}

}  // namespace kernels::detail::reduce
