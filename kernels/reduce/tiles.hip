// The reduction for short or odd fastest axes, where packs do not line up with outputs.
//
// A block copies a box of x into shared memory, and its lanes fold from there element by element.
// Either the box holds the whole depth of its outputs, or it has at most one output per lane and
// the block takes the depth in steps. x is read once, but for the packs that neighbouring boxes
// share.
#include "kernels/common/pack.hpp"
#include "kernels/reduce/boxes.hpp"
#include "kernels/reduce/dispatch.hpp"
#include "kernels/reduce/results.hpp"

namespace kernels::detail::reduce {
namespace {

/// Copies the packs from 0 to `count`, with all of a thread's loads in flight at once.
template <class T, class RouteOf>
KERNELS_DEVICE void copy_packs(const T* x, T* tile, int count, const RouteOf& route_of) {
  using Packed = Pack<T, pack_width(sizeof(T))>;
  Packed packs[batch_packs];
  int places[batch_packs];
  KERNELS_UNROLL
  for (int p = 0; p < batch_packs; ++p) {
    const int n = p * block_threads + thread_index();
    const Route route = route_of(n);
    places[p] = route.place;
    if (n < count) packs[p] = Packed::template load<Use::last>(x + route.offset);
  }
  KERNELS_UNROLL
  for (int p = 0; p < batch_packs; ++p) {
    if (p * block_threads + thread_index() < count)
      packs[p].template store<Use::again>(tile + places[p]);
  }
}

/// Returns the place of the box's first element, once the whole block can read the box.
template <class T>
KERNELS_DEVICE const T* stage(const Tiles& shape, const T* x, const Box& box) {
  constexpr int width = pack_width(sizeof(T));
  auto* tile = reinterpret_cast<T*>(shared_array<Pack<uint32_t, 4>, tile_packs + 2>());
  const int shift = shift_of<T>(shape, box);
  const int64_t start = box.offset - shift;

  const int per_segment = shape.packs_per_segment.divisor();
  const int segments = shape.segmented ? box.depth : 1;
  const auto run = static_cast<unsigned>(shift + shape.inner_span + (box.depth - 1) * shape.pitch);
  const int count =
      shape.segmented ? segments * per_segment : static_cast<int>((run + width - 1) / width);
  const auto in_one_run = [&](int n) { return Route{start + int64_t{n} * width, n * width}; };
  const auto in_segments = [&](int n) { return route_in_segments<T>(shape, box, n); };

  // Only the first and the last boxes have packs that reach outside x.
  if (start < 0 || box.offset + (segments - 1) * shape.depth.stride + int64_t{per_segment} * width >
                       shape.span) [[unlikely]] {
    KERNELS_NO_UNROLL
    for (int n = thread_index(); n < count; n += block_threads) {
      const Route route = in_segments(n);
      const auto element = [&](int i) {
        return route.offset + i >= 0 && route.offset + i < shape.span ? x[route.offset + i] : T{};
      };
      Pack<T, width>::of(element).template store<Use::again>(tile + route.place);
    }
  } else if (shape.segmented) {
    copy_packs(x, tile, count, in_segments);
  } else {
    copy_packs(x, tile, count, in_one_run);
  }
  __syncthreads();
  return tile + shift;
}

/// Folds a lane's part of a staged box, for the outputs whose first elements are at `places`.
template <int Outputs, class T, class Fold>
KERNELS_DEVICE void fold_part(const Tiles& shape, const Box& box, const T* staged,
                              const int (&places)[Outputs], const Division<int>& part,
                              const Fold& fold, typename Fold::State (&states)[Outputs]) {
  constexpr int most = Outputs == 1 ? 8 : 4;
  const int length = shape.along_depth ? box.depth : shape.line_length;
  const int lines = shape.along_depth ? shape.lines : shape.lines * box.depth;
  const int sharing = shape.along_parts.divisor();
  const int count = shape.along_parts.divide(length - part.remainder + sharing - 1).quotient;
  const int stride = sharing * shape.along_stride;
  const int64_t index_stride = sharing * shape.along_index_stride;

  KERNELS_NO_UNROLL
  for (int line = part.quotient; line < lines; line += shape.line_parts) {
    int at = shape.line_place(line) + part.remainder * shape.along_stride;
    int64_t index =
        box.first_index + shape.line_index(line) + part.remainder * shape.along_index_stride;
    const auto take =
        [&]<int Count>(std::integral_constant<int, Count> /*count*/) KERNELS_INLINE_LAMBDA {
          KERNELS_UNROLL
          for (int j = 0; j < Outputs; ++j) {
            // Loaded first, or the compiler puts loads inside the fold's conditions, as branches.
            typename Fold::Real values[Count];
            KERNELS_UNROLL
            for (int i = 0; i < Count; ++i)
              values[i] = widen<typename Fold::Real>(staged[places[j] + at + i * stride]);
            fold.template add<Count>(
                states[j], [&](int i) { return values[i]; },
                [&](int i) { return index + i * index_stride; });
          }
          at += Count * stride;
          index += Count * index_stride;
        };
    KERNELS_NO_UNROLL
    for (int rest = count; rest >= most; rest -= most) take(std::integral_constant<int, most>{});
    if (most > 4 && (count & 4) != 0) take(std::integral_constant<int, 4>{});
    if ((count & 2) != 0) take(std::integral_constant<int, 2>{});
    if ((count & 1) != 0) take(std::integral_constant<int, 1>{});
  }
}

/// For a box with the whole depth, and many outputs. A lane takes several at a time, which share
/// the cost of its loops. Returns how many of the tile's outputs that has done.
template <class T, class Fold>
KERNELS_DEVICE int fold_in_groups(const Args<Tiles>& args, const Tile& tile, const Box& box,
                                  const T* staged, const Fold& fold) {
  constexpr int group = tile_group;
  int done = 0;
  KERNELS_NO_UNROLL
  for (; tile.outputs - done > 2 * block_threads; done += group * block_threads) {
    const auto output = [&](int j) { return done + j * block_threads + thread_index(); };
    int places[group];
    KERNELS_UNROLL
    for (int j = 0; j < group; ++j)
      places[j] = args.shape.output_place(std::min(output(j), tile.outputs - 1));
    typename Fold::State states[group];
    fold_part(args.shape, box, staged, places, {0, 0}, fold, states);
    KERNELS_UNROLL
    for (int j = 0; j < group; ++j) {
      if (output(j) >= tile.outputs) break;
      write_plain<T, Fold>(args.job.results, tile.first_output + output(j),
                           fold.finish(Fold::close(states[j])));
    }
  }
  return done;
}

/// The box holds the whole depth, and each output has a lane to itself.
template <class T, class Fold>
__global__ void __launch_bounds__(block_threads, (resident<Traversal::tiles, T, Fold>))
    reduce_shallow_tiles(KERNELS_PARAMETER Args<Tiles> args, platform::Grid grid) {
  const Tiles& shape = args.shape;
  const Fold fold(args.job.options);
  const Tile tile = tile_of(shape, grid.block());
  const Box box{.offset = tile.offset, .first_index = 0, .depth = shape.depth.chunk};
  platform::follow_previous_kernel();
  const T* staged = stage(shape, static_cast<const T*>(args.job.x), box);

  int done = 0;
  // Arithmetic wider than x is too rare to be worth the code.
  if constexpr (sizeof(typename Fold::Real) == 4 || sizeof(T) == 8) {
    if (args.job.results.plain) done = fold_in_groups(args, tile, box, staged, fold);
  }
  KERNELS_NO_UNROLL
  for (int output = done + thread_index(); output < tile.outputs; output += block_threads) {
    typename Fold::State state[1];
    fold_part(shape, box, staged, {shape.output_place(output)}, {0, 0}, fold, state);
    deliver<T>(args.job, fold, 0, tile.first_output + output, Fold::close(state[0]));
  }
}

template <class T, class Fold>
__global__ void __launch_bounds__(block_threads, (resident<Traversal::tiles, T, Fold>))
    reduce_deep_tiles(KERNELS_PARAMETER Args<Tiles> args, platform::Grid grid) {
  const Tiles& shape = args.shape;
  const Fold fold(args.job.options);
  const Partition::Share share = shape.partition.share_of(grid.block());
  const Tile tile = tile_of(shape, share.tile);
  const Lane lane = lane_of(shape, tile);

  platform::follow_previous_kernel();
  typename Fold::State state[1];
  KERNELS_NO_UNROLL
  for (int step = share.split; step < shape.steps; step += shape.partition.splits) {
    if (step != share.split) __syncthreads();
    const auto [outer, chunk] = shape.depth.chunks.divide(step);
    const Box box = box_of(shape, tile, outer, chunk);
    const T* staged = stage(shape, static_cast<const T*>(args.job.x), box);
    if (lane.working) fold_part(shape, box, staged, {lane.place}, lane.part, fold, state);
  }
  deliver_tile<T>(args.job, shape, tile, share.split, fold, state[0]);
}

}  // namespace

void launch(const Variant& variant, const Tiles& shape, const Job& job, void* stream) {
  const bool shallow = shape.steps == 1 && shape.parts() == 1;
  with_kernel_types(variant, [&](auto element, auto fold) {
    using T = decltype(element);
    using Fold = typename decltype(fold)::type;
    platform::launch(shallow ? reduce_shallow_tiles<T, Fold> : reduce_deep_tiles<T, Fold>,
                     {.blocks = shape.partition.blocks(), .stream = stream},
                     Args<Tiles>{shape, job});
  });
}

}  // namespace kernels::detail::reduce
