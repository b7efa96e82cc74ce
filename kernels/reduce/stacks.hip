// The reduction for short or odd fastest axes and a long depth.
//
// A box has one pack for each thread. Boxes that lie a whole number of packs apart are laid out
// alike, so a thread folds each element of its pack down such a stack of boxes, in registers. Only
// the one box of partials that is left passes through shared memory. x is read once, but for the
// packs that neighbouring boxes share.
#include "kernels/common/fragment.hpp"
#include "kernels/reduce/boxes.hpp"
#include "kernels/reduce/dispatch.hpp"
#include "kernels/reduce/results.hpp"

namespace kernels::detail::reduce {
namespace {

/// One thread's pack, in each box of a stack.
struct Pile {
  /// The places of the box's first element, and of the pack.
  int shift;
  int place;
  /// Of the pack in the lowest box, and from one box to the next.
  int64_t offset;
  int64_t stride;
  int64_t index;
  int64_t index_stride;
  int height;
  /// The highest box can be short. This many of the pack's elements are within it.
  int top_count;
};

template <class T>
KERNELS_DEVICE Pile pile_of(const Stacks& shape, const Tile& tile, int step) {
  constexpr int width = pack_width(sizeof(T));
  const auto [outer, lowest] = shape.stacks.divide(step);
  const Box box = box_of(shape, tile, outer, lowest);
  const Route route = route_of<width>(shape, box, thread_index());
  const int shift = shift_of<width>(shape, box);

  const int last = shape.depth.chunks.divisor() - 1;
  const auto [above, rest] = shape.stacks.divide(last - lowest);
  const int top_depth = chunk_of(shape.depth, last - rest).count;
  const int64_t apart = int64_t{shape.stacks.divisor()} * shape.depth.chunk;
  return {.shift = shift,
          .place = route.place,
          .offset = route.offset,
          .stride = apart * shape.depth.stride,
          .index = box.first_index,
          .index_stride = apart * shape.depth_index_stride,
          .height = above + 1,
          .top_count = top_depth == shape.depth.chunk
                           ? width
                           : shift + top_depth * shape.pitch - route.place};
}

template <class T, class Fold, int Width>
KERNELS_DEVICE void fold_pile(const Pile& pile, const T* x, int64_t span, const Fold& fold,
                              typename Fold::State (&states)[Width]) {
  // A few blocks with tall stacks need all the loads in flight that their registers hold.
  constexpr bool roomy = Width == 4 && sizeof(typename Fold::Partial) == 4;
  constexpr int packs = roomy ? 2 * loads_per_thread : loads_per_thread;
  const T padding = narrow<T>(fold.neutral());
  const auto offset = [&](int level) { return pile.offset + level * pile.stride; };
  const auto index = [&](int level) { return pile.index + level * pile.index_stride; };
  const auto count = [&](int level) { return level == pile.height - 1 ? pile.top_count : Width; };
  const auto is_whole = [&](int level) {
    return offset(level) >= 0 && offset(level) + Width <= span && count(level) >= Width;
  };

  // Packs at either end can reach outside x, or past the depth.
  int low = 0;
  int high = pile.height;
  KERNELS_NO_UNROLL
  while (low < high && !is_whole(low)) ++low;
  KERNELS_NO_UNROLL
  while (low < high && !is_whole(high - 1)) --high;

  KERNELS_NO_UNROLL
  for (int level = low; level < high; level += packs) {
    Batch<T, packs, Width, Packing::across_outputs> batch;
    KERNELS_UNROLL
    for (int p = 0; p < packs; ++p) {
      batch.present[p] = p == 0 || p < high - level;
      batch.offset[p] = offset(level) + p * pile.stride;
      batch.first_index[p] = index(level) + p * pile.index_stride;
    }
    add_batch(fold, states, batch, batch.template load<CacheHint::streaming>(x, padding));
  }

  KERNELS_NO_UNROLL
  while (low > 0 || high < pile.height) {
    const int level = low > 0 ? --low : high++;
    if (count(level) <= 0) continue;
    const int64_t first = offset(level);
    const auto has = [&](int j) {
      const int64_t at = platform::opaque(first) + j;
      return j < platform::opaque(count(level)) && at >= 0 && at < span;
    };
    const auto pack = Pack<T, Width>::of([&](int j) { return has(j) ? x[first + j] : padding; });
    KERNELS_UNROLL
    for (int j = 0; j < Width; ++j) {
      fold.template add<1>(
          states[j], [&](int) { return widen<typename Fold::Real>(pack[j]); },
          [&](int) { return has(j) ? index(level) : -1; });
    }
  }
}

/// Merges a lane's part of a box of partials. `partial_at` takes a place from the output's first.
template <class Fold, class PartialAt>
KERNELS_DEVICE typename Fold::Partial merge_part(const Tiles& shape, const Division<int>& part,
                                                 const PartialAt& partial_at) {
  const int length = shape.along_depth ? shape.depth.chunk : shape.line_length;
  const int lines = shape.along_depth ? shape.lines : shape.lines * shape.depth.chunk;
  auto merged = Fold::close({});
  KERNELS_NO_UNROLL
  for (int line = part.quotient; line < lines; line += shape.line_parts) {
    const int place = shape.line_place(line);
    const int64_t index = shape.line_index(line);
    KERNELS_NO_UNROLL
    for (int i = part.remainder; i < length; i += shape.along_parts.divisor()) {
      auto partial = partial_at(place + i * shape.along_stride);
      if constexpr (Fold::kind == FoldKind::indexed_extreme) {
        partial = Fold::moved(partial, index + i * shape.along_index_stride);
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
  /// A spare place after each pack keeps a wave's writes on separate banks. deliver_tile() needs as
  /// much room as one more.
  static constexpr bool whole =
      (packs + 1) * (Width + 2) * sizeof(Partial) <= platform::streaming_shared_bytes;
  static constexpr int per_round = whole ? Width : 32 / sizeof(Partial);

 public:
  static constexpr int rounds = Width / per_round;

  KERNELS_DEVICE void write(int round, int place,
                            const typename Fold::State (&states)[Width]) const {
    KERNELS_UNROLL
    for (int j = 0; j < per_round; ++j)
      (&at(place))[j] = Fold::close(states[round * per_round + j]);
  }

  /// What belongs to another round reads as empty.
  KERNELS_DEVICE Partial read(int round, unsigned place) const {
    if constexpr (whole) return at(place);
    const Partial partial = at(place);
    return static_cast<int>(place % Width / per_round) == round ? partial : Fold::close({});
  }

 private:
  KERNELS_DEVICE Partial& at(unsigned place) const {
    return table_[whole ? place + place / Width : place / Width * per_round + place % per_round];
  }

  Partial* table_ = shared_array<Partial, packs*(whole ? Width + 1 : per_round)>();
};

template <class T, class Fold>
__global__ void __launch_bounds__(block_threads, (resident<Traversal::stacks, T, Fold>))
    reduce_stacks(KERNELS_PARAMETER Args<Stacks> passed, platform::Grid grid) {
  // Each phase reads the parameters afresh, as together they are more than the registers hold.
  const auto args = [&]() -> const auto& { return platform::parameters(passed); };
  start_merge_early(args().job);
  constexpr int width = pack_width(sizeof(T));
  const Fold fold(args().job.options);
  const Partition::Share share = args().shape.partition.share_of(grid.block());
  Tile tile = tile_of(args().shape, share.tile);
  tile.first_output = platform::opaque(tile.first_output);

  const PartialBox<Fold, width> box;
  const int packs = thread_index() < args().shape.packs_per_box ? 1 : 0;
  const auto has_pack = [&] { return platform::opaque(packs) != 0; };

  typename Fold::State state;
  KERNELS_NO_UNROLL
  for (int step = share.split; step < args().shape.steps; step += args().shape.partition.splits) {
    const Pile pile = pile_of<T>(args().shape, tile, platform::opaque(step));
    platform::grid_dependency_wait();
    typename Fold::State states[width];
    if (has_pack()) {
      fold_pile(pile, static_cast<const T*>(args().job.x), platform::opaque(args().shape.span),
                fold, states);
    }

    KERNELS_UNROLL
    for (int round = 0; round < box.rounds; ++round) {
      if (round > 0 || step != share.split) __syncthreads();
      if (has_pack()) box.write(round, pile.place, states);
      __syncthreads();
      const Stacks& shape = args().shape;
      if (const Lane lane = lane_of(shape, tile); lane.working) {
        const auto of_output = [&](int place) {
          return box.read(round, pile.shift + lane.place + place);
        };
        fold.absorb(state, merge_part<Fold>(shape, lane.part, of_output));
      }
    }
  }
  deliver_tile<T>(args().job, args().shape, tile, share.split, fold, state);
}

}  // namespace

void launch(const Variant& variant, const Stacks& shape, const Job& job, void* stream) {
  with_kernel_types(variant, [&](auto element, auto fold) {
    platform::launch(reduce_stacks<decltype(element), typename decltype(fold)::type>,
                     {.blocks = shape.partition.blocks(), .stream = stream},
                     Args<Stacks>{shape, job});
  });
}

}  // namespace kernels::detail::reduce
