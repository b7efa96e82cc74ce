// The reduction for short or odd fastest axes and a long reduce size.
//
// A box has one pack for each thread. In boxes that lie a whole number of packs apart, the same
// position belongs to the same output. So a thread keeps one accumulator for each element of its
// pack, and folds such a series of boxes in registers. For a sum down the rows of an [N, 3] matrix
// with the columns a, b and c:
//
//           thread 0   thread 1   thread 2
//   box 0:  [a b c a]  [b c a b]  [c a b c]
//   box 1:  [a b c a]  [b c a b]  [c a b c]
//
// Only the one box of partials that is left passes through shared memory, where it is regrouped by
// output. x is read once, but for the packs that neighbouring boxes share.
#include "kernels/reduce/add_fragment.hpp"
#include "kernels/reduce/boxes.hpp"
#include "kernels/reduce/dispatch.hpp"
#include "kernels/reduce/epilogue.hpp"
#include "kernels/reduce/fragment.hpp"

namespace kernels::detail::reduce {
namespace {

/// One thread's pack in each box of a series.
struct PackSeries {
  /// The offsets in shared memory of the box's first element, and of the pack.
  int shift;
  int smem_offset;
  /// The pack's offset and index in the first box, and their strides from one box to the next.
  int64_t offset;
  int64_t stride;
  int64_t index;
  int64_t index_stride;
  int length;
  /// The last box can be short. This many of the pack's elements are within it.
  int last_count;
};

template <class T>
KERNELS_DEVICE PackSeries series_of(const PeriodicTiles& shape, const Tile& tile, int step) {
  constexpr int width = pack_width(sizeof(T));
  const auto [outer, phase] = shape.period.divide(step);
  const Box box = box_of(shape, tile, outer, phase);
  const PackOffsets offsets = pack_offsets<width>(shape, box, thread_index());
  const int shift = shift_of<width>(shape, box);

  const int last = shape.reduced.chunks.divisor() - 1;
  const auto [later, rest] = shape.period.divide(last - phase);
  const int last_extent = chunk_of(shape.reduced, last - rest).count;
  const int64_t apart = int64_t{shape.period.divisor()} * shape.reduced.chunk;
  return {.shift = shift,
          .smem_offset = offsets.smem_offset,
          .offset = offsets.offset,
          .stride = apart * shape.reduced.stride,
          .index = box.first_index,
          .index_stride = apart * shape.reduced_index_stride,
          .length = later + 1,
          .last_count = last_extent == shape.reduced.chunk
                            ? width
                            : shift + last_extent * shape.pitch - offsets.smem_offset};
}

template <class T, class Fold, int Width>
KERNELS_DEVICE void fold_series(const PackSeries& series, const T* x, int64_t span,
                                const TypedFold<T, Fold>& fold, const FoldOptions& options,
                                typename Fold::State (&states)[Width]) {
  // A few blocks with long series need all the loads in flight that their registers hold.
  constexpr bool has_spare_registers = Width == 4 && sizeof(typename Fold::Partial) == 4;
  constexpr int packs = has_spare_registers ? 2 * loads_per_thread : loads_per_thread;
  const T padding = fold.padding();
  const auto offset = [&](int n) { return series.offset + n * series.stride; };
  const auto index = [&](int n) { return series.index + n * series.index_stride; };
  const auto count = [&](int n) { return n == series.length - 1 ? series.last_count : Width; };
  const auto is_whole = [&](int n) {
    return offset(n) >= 0 && offset(n) + Width <= span && count(n) >= Width;
  };

  // Packs at either end of the series can reach outside x, or past the reduced axis.
  int low = 0;
  int high = series.length;
  KERNELS_NO_UNROLL
  while (low < high && !is_whole(low)) ++low;
  KERNELS_NO_UNROLL
  while (low < high && !is_whole(high - 1)) --high;

  KERNELS_NO_UNROLL
  for (int n = low; n < high; n += packs) {
    Fragment<T, packs, Width, Packing::across_outputs> fragment;
    KERNELS_UNROLL
    for (int p = 0; p < packs; ++p) {
      fragment.present[p] = p == 0 || p < high - n;
      fragment.offset[p] = offset(n) + p * series.stride;
      fragment.first_index[p] = index(n) + p * series.index_stride;
    }
    add_fragment(fold, options, states, fragment,
                 fragment.template load<CacheHint::streaming>(x, padding));
  }

  KERNELS_NO_UNROLL
  while (low > 0 || high < series.length) {
    const int n = low > 0 ? --low : high++;
    if (count(n) <= 0) continue;
    const int64_t first = offset(n);
    const auto has = [&](int j) {
      const int64_t at = platform::opaque(first) + j;
      return j < platform::opaque(count(n)) && at >= 0 && at < span;
    };
    const auto pack = Pack<T, Width>::of([&](int j) { return has(j) ? x[first + j] : padding; });
    KERNELS_UNROLL
    for (int j = 0; j < Width; ++j) {
      if (Fold::kind == FoldKind::variance && !has(j)) continue;
      fold.template add<1>(
          states[j], [&](int) { return fold.value_of(pack[j]); },
          [&](int) { return has(j) ? index(n) : -1; });
    }
  }
}

/// Merges a thread's part of a box of partials. `partial_at` takes an offset from the output's
/// first element.
template <class Fold, class PartialAt>
KERNELS_DEVICE typename Fold::Partial merge_part(const Tiles& shape, const Division<int>& part,
                                                 const PartialAt& partial_at) {
  const int length = shape.rows_along_chunks ? shape.reduced.chunk : shape.row_length;
  const int rows = shape.rows_along_chunks ? shape.rows : shape.rows * shape.reduced.chunk;
  auto merged = Fold::partial_of({});
  KERNELS_NO_UNROLL
  for (int row = part.quotient; row < rows; row += shape.row_threads) {
    const int smem_offset = shape.row_smem_offset(row);
    const int64_t index = shape.row_index(row);
    KERNELS_NO_UNROLL
    for (int i = part.remainder; i < length; i += shape.column_threads.divisor()) {
      auto partial = partial_at(smem_offset + i * shape.column_stride);
      if constexpr (Fold::kind == FoldKind::indexed_extreme) {
        partial = Fold::moved(partial, index + i * shape.column_index_stride);
      }
      merged = Fold::merge(merged, partial);
    }
  }
  return merged;
}

/// A box of partials in shared memory. One that would limit the blocks in flight passes through in
/// rounds, each with some elements of every pack.
template <class Fold, int Width>
class PartialBox {
  using Partial = typename Fold::Partial;
  static constexpr int packs = block_threads + 2;
  /// One entry of padding after each pack avoids bank conflicts. reduce_and_store_tile() needs as
  /// much shared memory as one more.
  static constexpr bool whole =
      (packs + 1) * (Width + 2) * sizeof(Partial) <= platform::streaming_shared_bytes;
  static constexpr int per_round = whole ? Width : 32 / sizeof(Partial);

 public:
  static constexpr int rounds = Width / per_round;

  KERNELS_DEVICE void write(int round, int smem_offset,
                            const typename Fold::State (&states)[Width]) const {
    KERNELS_UNROLL
    for (int j = 0; j < per_round; ++j)
      (&at(smem_offset))[j] = Fold::partial_of(states[round * per_round + j]);
  }

  /// What belongs to another round reads as empty.
  KERNELS_DEVICE Partial read(int round, unsigned smem_offset) const {
    if constexpr (whole) return at(smem_offset);
    const Partial partial = at(smem_offset);
    return static_cast<int>(smem_offset % Width / per_round) == round ? partial
                                                                      : Fold::partial_of({});
  }

 private:
  KERNELS_DEVICE Partial& at(unsigned smem_offset) const {
    return table_[whole ? smem_offset + smem_offset / Width
                        : smem_offset / Width * per_round + smem_offset % per_round];
  }

  Partial* table_ = shared_array<Partial, packs*(whole ? Width + 1 : per_round)>();
};

template <class T, class Fold>
__global__ void __launch_bounds__(block_threads, (resident<TraversalKind::periodic, T, Fold>))
    reduce_periodic(KERNELS_PARAMETER Args<PeriodicTiles> passed, platform::Grid grid) {
  // Each phase reads the parameters afresh, as together they are more than the registers hold.
  const auto args = [&]() -> const auto& { return platform::parameters(passed); };
  start_merge_early(args().params);
  constexpr int width = pack_width(sizeof(T));
  const TypedFold<T, Fold> fold(args().params.options);
  const Partition::BlockIndex block = args().shape.partition.block_index(grid.block());
  Tile tile = tile_of(args().shape, block.tile);
  tile.first_output = platform::opaque(tile.first_output);

  const PartialBox<Fold, width> box;
  const int packs = thread_index() < args().shape.packs_per_box ? 1 : 0;
  const auto has_pack = [&] { return platform::opaque(packs) != 0; };

  typename Fold::State state;
  KERNELS_NO_UNROLL
  for (int step = block.split; step < args().shape.steps; step += args().shape.partition.splits) {
    const PackSeries series = series_of<T>(args().shape, tile, platform::opaque(step));
    platform::grid_dependency_wait();
    typename Fold::State states[width];
    if (has_pack()) {
      fold_series(series, static_cast<const T*>(args().params.x),
                  platform::opaque(args().shape.span), fold, args().params.options, states);
    }

    KERNELS_UNROLL
    for (int round = 0; round < box.rounds; ++round) {
      if (round > 0 || step != block.split) __syncthreads();
      if (has_pack()) box.write(round, series.smem_offset, states);
      __syncthreads();
      const PeriodicTiles& shape = args().shape;
      if (const ThreadPart thread = thread_part_of(shape, tile); thread.working) {
        const auto of_output = [&](int smem_offset) {
          return box.read(round, series.shift + thread.smem_offset + smem_offset);
        };
        fold.add_partial(state, merge_part<Fold>(shape, thread.part, of_output));
      }
    }
  }
  reduce_and_store_tile<T>(args().params, args().shape, tile, block.split, fold, state);
}

}  // namespace

void launch(const Variant& variant, const PeriodicTiles& shape, const Params& params,
            void* stream) {
  with_kernel_types<&Variant::has_tiles>(variant, [&](auto element, auto fold) {
    platform::launch(reduce_periodic<decltype(element), typename decltype(fold)::type>,
                     {.blocks = shape.partition.blocks(), .stream = stream},
                     Args<PeriodicTiles>{shape, params});
  });
}

}  // namespace kernels::detail::reduce
