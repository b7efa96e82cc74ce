// The reduction for short or odd fastest axes, where packs do not line up with outputs.
//
// In each step a block copies a box of x to shared memory with coalesced loads, and its threads
// fold from there element by element. The box has at most one output for each thread. For a sum
// down the rows of an [N, 3] matrix by 6 threads, each digit is the thread that folds that element:
//
//   [0 1 2 3] [4 5 0 1] [2 3 4 5] ...      threads 0 and 3 share the first output
#include "kernels/reduce/dispatch.hpp"
#include "kernels/reduce/epilogue.hpp"
#include "kernels/reduce/stage.hpp"

namespace kernels::detail::reduce {
namespace {

/// Folds a thread's part of a staged box. `first` points to its output's first element.
template <class T, class Fold>
KERNELS_DEVICE void fold_part(const Tiles& shape, const Box& box, const T* first,
                              const Division<int>& part, const Fold& fold,
                              typename Fold::State& state) {
  const int length = shape.rows_along_chunks ? box.extent : shape.row_length;
  const int rows = shape.rows_along_chunks ? shape.rows : shape.rows * box.extent;
  const int threads = shape.column_threads.divisor();
  const int count = shape.column_threads.divide(length - part.remainder + threads - 1).quotient;
  const int stride = threads * shape.column_stride;
  const int64_t index_stride = threads * shape.column_index_stride;

  KERNELS_NO_UNROLL
  for (int row = part.quotient; row < rows; row += shape.row_threads) {
    const T* at = first + (shape.row_smem_offset(row) + part.remainder * shape.column_stride);
    int64_t index =
        box.first_index + shape.row_index(row) + part.remainder * shape.column_index_stride;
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
__global__ void __launch_bounds__(block_threads, (resident<TraversalKind::tiles, T, Fold>))
    reduce_tiles(KERNELS_PARAMETER Args<Tiles> passed, platform::Grid grid) {
  const auto& args = platform::parameters(passed);
  start_merge_early(args.params);
  const Tiles& shape = args.shape;
  const TypedFold<T, Fold> fold(args.params.options);
  const Partition::BlockIndex block = shape.partition.block_index(grid.block());
  const Tile tile = tile_of(shape, block.tile);
  const ThreadPart thread = thread_part_of(shape, tile);

  platform::grid_dependency_wait();
  typename Fold::State state;
  KERNELS_NO_UNROLL
  for (int step = block.split; step < shape.steps; step += shape.partition.splits) {
    if (step != block.split) __syncthreads();
    const Tiles& afresh = platform::parameters(passed).shape;
    const auto [outer, chunk] = afresh.reduced.chunks.divide(step);
    const Box box = box_of(afresh, tile, outer, chunk);
    const T* staged = stage(afresh, static_cast<const T*>(args.params.x), box);
    if (thread.working)
      fold_part(afresh, box, staged + thread.smem_offset, thread.part, fold, state);
  }
  reduce_and_store_tile<T>(args.params, shape, tile, block.split, fold, state);
}

}  // namespace

void launch(const Variant& variant, const Tiles& shape, const Params& params, void* stream) {
  with_kernel_types<&Variant::has_tiles>(variant, [&](auto element, auto fold) {
    platform::launch(
        reduce_tiles<decltype(element), typename decltype(fold)::type>,
        {.blocks = shape.partition.blocks(), .stream = stream, .shared_bytes = shape.box_bytes},
        Args<Tiles>{shape, params});
  });
}

}  // namespace kernels::detail::reduce
