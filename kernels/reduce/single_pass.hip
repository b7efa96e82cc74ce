// A split reduction in one launch. Each block reduces its split of a tile, and publishes the
// partials. The tile's first block then polls for them all, and merges them.
//
// The workspace may hold anything, so that block begins by clearing its tile's partials. A ready
// flag that it sees later is this call's. The others first have to read x, so the clearing nearly
// always comes before they publish.
//
// A partial can fail to come: its block may not be resident, or may have been so early that the
// clearing erased it. So a thread polls only `max_spins` times. Then its block falls back, and
// reduces the straggler's split itself, with the same bits. No block can wait forever.
#include "kernels/reduce/add_fragment.hpp"
#include "kernels/reduce/dispatch.hpp"
#include "kernels/reduce/epilogue.hpp"
#include "kernels/reduce/flagged_partials.hpp"
#include "kernels/reduce/matrix_tiles.hpp"

#include <functional>

namespace kernels::detail::reduce {
namespace {

/// A tile's partials, as [splits, Outputs]. Adjacent threads share an output, and take its splits
/// in turn.
template <class Fold, int Outputs>
class TileMerge {
 public:
  using Partial = typename Fold::Partial;
  static constexpr int lanes = block_threads / Outputs;
  static constexpr unsigned no_straggler = ~0U;

  KERNELS_DEVICE TileMerge(const Partials& partials, int tile)
      : flagged_(partials.data, tile * partials.splits * Outputs), splits_(partials.splits) {}

  /// A barrier must come before the block publishes or polls.
  KERNELS_DEVICE void clear() const {
    KERNELS_NO_UNROLL
    for (int split = lane(); split < splits_; split += lanes) flagged_.store(offset_of(split), {});
    if (thread_index() == 0) *vote() = no_straggler;
  }

  KERNELS_DEVICE void publish(int split, int i, const Partial& partial) const {
    flagged_.store(split * Outputs + i, Words::of(partial));
  }

  /// Gives a split that is not ready. If there is none, it calls `take(i, partial)` once for each
  /// output. The whole block must call it.
  template <class Take>
  KERNELS_DEVICE unsigned poll_and_merge(int& spins_left, const Take& take) const {
    Partial merged = Fold::partial_of({});
    KERNELS_NO_UNROLL
    for (int first = lane(); first < splits_; first += batch * lanes) {
      Partial partials[batch];
      poll(first, spins_left, partials);
      const Partial more = tree_reduce<batch>([&](int i) { return partials[i]; }, Fold::merge);
      merged = first < lanes ? more : Fold::merge(merged, more);
    }
    __syncthreads();
    const unsigned straggler = *vote();
    if (straggler == no_straggler) [[likely]] {
      merged = unrolled_block_reduce<lanes>(merged, Fold::merge);
      if (lane() == 0) take(output(), merged);
    } else {
      // All threads must have read the vote before it is reset. None votes again before a further
      // barrier.
      __syncthreads();
      if (thread_index() == 0) *vote() = no_straggler;
    }
    return straggler;
  }

 private:
  using Words = typename FlaggedPartials<Partial>::Words;
  static constexpr int batch = polled_at_once(Outputs, sizeof(Partial));

  static KERNELS_DEVICE unsigned* vote() { return shared_array<unsigned, 1>(); }
  static KERNELS_DEVICE int lane() { return thread_index() & (lanes - 1); }
  static KERNELS_DEVICE int output() { return static_cast<unsigned>(thread_index()) / lanes; }
  static KERNELS_DEVICE int offset_of(int split) { return split * Outputs + output(); }

  KERNELS_DEVICE void poll(int first, int& spins_left, Partial (&partials)[batch]) const {
    Words words[batch];
    KERNELS_UNROLL
    for (int i = 0; i < batch; ++i) {
      words[i] = i == 0 || first + i * lanes < splits_ ? Words{} : Words::of(Fold::partial_of({}));
    }
    bool are_ready = false;
    do {
      KERNELS_UNROLL
      for (int i = 0; i < batch; ++i) {
        if (words[i].flag() == 0) words[i] = flagged_.load(offset_of(first) + i * block_threads);
      }
      are_ready = tree_reduce<batch>([&](int i) { return words[i].flag(); }, std::bit_and()) != 0;
    } while (!are_ready && --spins_left >= 0);

    KERNELS_UNROLL
    for (int i = 0; i < batch; ++i) partials[i] = words[i].partial();
    if (are_ready) [[likely]]
      return;
    spins_left = 0;
    KERNELS_UNROLL
    for (int i = 0; i < batch; ++i) {
      if (words[i].flag() == 0) atomicMin(vote(), first + i * lanes);
    }
  }

  FlaggedPartials<Partial> flagged_;
  int splits_;
};

template <class Tile, class Fold>
__global__ void __launch_bounds__(block_threads,
                                  (resident<Tile::kind, typename Tile::Element, Fold>))
    reduce_in_single_pass(KERNELS_PARAMETER Args<Matrices> passed, platform::Grid grid) {
  using T = typename Tile::Element;
  using Partial = typename Fold::Partial;
  using Merge = TileMerge<Fold, Tile::outputs>;
  const auto& args = platform::parameters(passed);
  const Params& params = args.params;
  const TypedFold<T, Fold> fold(params.options);
  const Partition::BlockIndex block = args.shape.partition.block_index(grid.block());
  const Tile tile(args.shape, block.tile);
  const Merge merge(params.partials, block.tile);
  const T padding = fold.padding();

  platform::grid_dependency_wait();
  if (block.split == 0) merge.clear();
  int spins_left = params.partials.max_spins;
  KERNELS_NO_UNROLL
  for (int split = block.split;;) {
    typename Fold::State states[Tile::thread_outputs];
    tile.for_each_fragment(
        split,
        [&](const auto& fragment) KERNELS_INLINE_LAMBDA {
          return fragment.template load<CacheHint::streaming>(static_cast<const T*>(params.x),
                                                              padding);
        },
        [&](const auto& fragment, const auto& x)
            KERNELS_INLINE_LAMBDA { add_fragment(fold, params.options, states, fragment, x); });
    Partial partials[Tile::thread_outputs];
    KERNELS_UNROLL
    for (int j = 0; j < Tile::thread_outputs; ++j) partials[j] = Fold::partial_of(states[j]);
    tile.merge(partials, Fold::merge,
               [&](int i, const Partial& partial) { merge.publish(split, i, partial); });
    if (block.split != 0) return;

    // Without spins, a thread must see what its own block has just published.
    __syncthreads();
    const unsigned straggler =
        merge.poll_and_merge(spins_left, [&](int i, const Partial& total) KERNELS_INLINE_LAMBDA {
          if (tile.has_output(i)) store_output<T>(params, fold, tile.first_output() + i, total);
        });
    if (straggler == Merge::no_straggler) return;
    split = static_cast<int>(straggler);
  }
}

}  // namespace

void launch(const Variant& variant, const Matrices& shape, const Params& params, void* stream) {
  with_kernel_types<&Variant::has_single_pass>(variant, [&](auto element, auto fold) {
    using T = decltype(element);
    using Fold = typename decltype(fold)::type;
    platform::launch(shape.reduces_rows ? reduce_in_single_pass<MatrixRow<T>, Fold>
                                        : reduce_in_single_pass<MatrixColumns<T>, Fold>,
                     {.blocks = shape.partition.blocks(), .stream = stream},
                     Args<Matrices>{shape, params});
  });
}

}  // namespace kernels::detail::reduce
