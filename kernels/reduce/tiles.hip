// The reduction for short or odd fastest axes, where packs do not line up with outputs.
//
// A block copies a box of x into shared memory as aligned packs, whatever axes they cross, and its
// lanes fold from there element by element. Either the box holds the whole depth of its outputs,
// or it has at most one output per lane and the block takes the depth in steps. x is read once,
// but for the packs that neighbouring boxes share.
#include "kernels/common/merge.hpp"
#include "kernels/common/pack.hpp"
#include "kernels/reduce/dispatch.hpp"
#include "kernels/reduce/results.hpp"

namespace kernels::detail::reduce {
namespace {

struct Chunk {
  int64_t first;
  int count;
};

KERNELS_DEVICE Chunk chunk_of(const Tiles::Cut& cut, int64_t number) {
  const int64_t first = number * cut.chunk;
  return {first, cut.extent - first < cut.chunk ? static_cast<int>(cut.extent - first) : cut.chunk};
}

/// One step of one tile.
struct Box {
  int64_t offset;
  int64_t first_index;
  int kept;
  int depth;
};

KERNELS_DEVICE Box box_of(const Tiles& shape, int64_t tile_offset, int kept, int64_t step) {
  const Division<int64_t> parts = shape.depth.chunks.divide(step);
  const Chunk depth = chunk_of(shape.depth, parts.remainder);
  return {tile_offset + shape.step_offset(parts.quotient) + depth.first * shape.depth.stride,
          shape.step_index(parts.quotient) + depth.first * shape.depth_index_stride, kept,
          depth.count};
}

/// Copies a box to shared memory, and returns the place of its first element there.
template <class T>
KERNELS_DEVICE const T* stage(const Tiles& shape, const T* x, const Box& box) {
  constexpr int width = pack_width(sizeof(T));
  using Packed = Pack<T, width>;
  auto* tile = reinterpret_cast<T*>(shared_array<Pack<uint32_t, 4>, tile_packs + 2>());

  const int shift = static_cast<int>((shape.misalignment + box.offset) & (width - 1));
  const int segments = shape.segmented ? box.depth : 1;
  const int run =
      shape.inner_span + (shape.segmented ? (box.kept - 1) * static_cast<int>(shape.kept.stride)
                                          : (box.depth - 1) * shape.pitch);
  Packed packs[batch_packs];
  int places[batch_packs];
  KERNELS_UNROLL
  for (int p = 0; p < batch_packs; ++p) {
    const Division<int> parts = shape.packs_per_segment.divide(p * block_threads + thread_index());
    const int start = shift + parts.quotient * shape.pitch;
    const int within = parts.remainder * width - (start & (width - 1));
    const int64_t offset = box.offset + parts.quotient * shape.depth.stride + within;
    places[p] = -1;
    if (parts.quotient >= segments || within >= run) continue;

    if (offset >= 0 && offset + width <= shape.span) {
      packs[p] = Packed::template load<Use::last>(x + offset);
      places[p] = start + within;
    } else {
      // Only the first and the last pack of all x can reach outside it.
      KERNELS_NO_UNROLL
      for (int i = 0; i < width; ++i) {
        if (offset + i >= 0 && offset + i < shape.span) tile[start + within + i] = x[offset + i];
      }
    }
  }
  KERNELS_UNROLL
  for (int p = 0; p < batch_packs; ++p) {
    if (places[p] >= 0) packs[p].template store<Use::again>(tile + places[p]);
  }
  __syncthreads();
  return tile + shift;
}

/// Folds a lane's part of one output, whose first element is at `first`.
template <class T, class Fold>
KERNELS_DEVICE void fold_part(const Tiles& shape, const Box& box, const T* first,
                              const Division<int>& part, const Fold& fold,
                              typename Fold::State& state) {
  using Real = typename Fold::Real;
  constexpr int size = 4;
  const int length = shape.along_depth ? box.depth : shape.line_length;
  const int lines = shape.along_depth ? shape.lines : shape.lines * box.depth;
  const int step = shape.along_parts.divisor();
  const int64_t place_step = step * shape.along_stride;
  const int64_t index_step = step * shape.along_index_stride;

  KERNELS_NO_UNROLL
  for (int line = part.quotient; line < lines; line += shape.line_parts) {
    const T* at = first + (shape.line_place(line) + part.remainder * shape.along_stride);
    int64_t index =
        box.first_index + shape.line_index(line) + part.remainder * shape.along_index_stride;
    int rest = length - part.remainder;
    KERNELS_NO_UNROLL
    for (; rest > (size - 1) * step; rest -= size * step) {
      fold.template add<size>(
          state, [&](int i) { return widen<Real>(at[i * place_step]); },
          [&](int i) { return index + i * index_step; });
      at += size * place_step;
      index += size * index_step;
    }
    if (rest <= 0) continue;
    Real tail[size - 1];
    KERNELS_UNROLL
    for (int i = 0; i < size - 1; ++i) {
      tail[i] = i * step < rest ? widen<Real>(at[i * place_step]) : fold.neutral();
    }
    fold.template add<size - 1>(
        state, [&](int i) { return tail[i]; },
        [&](int i) { return i * step < rest ? index + i * index_step : -1; });
  }
}

template <class T, class Fold>
__global__ void __launch_bounds__(block_threads)
    reduce_tiles(KERNELS_PARAMETER Args<Tiles> args, platform::Grid grid) {
  using Partial = typename Fold::Partial;
  platform::release_next_kernel();
  const Tiles& shape = args.shape;
  const Fold fold(args.job.options);
  const auto* x = static_cast<const T*>(args.job.x);

  const Partition::Share share = shape.partition.share_of(grid.block());
  const Division<int64_t> tile = shape.kept.chunks.divide(share.tile);
  const Chunk kept = chunk_of(shape.kept, tile.remainder);
  const int64_t offset = shape.tile_offset(tile.quotient) + kept.first * shape.kept.stride;
  const int64_t first_output =
      (tile.quotient * shape.kept.extent + kept.first) * shape.inner_outputs;
  const int outputs = kept.count * shape.inner_outputs;
  const int parts = shape.along_parts.divisor() * shape.line_parts;

  if (shape.steps == 1 && parts == 1) {
    const Box box = box_of(shape, offset, kept.count, 0);
    const T* staged = stage(shape, x, box);
    KERNELS_NO_UNROLL
    for (int output = thread_index(); output < outputs; output += block_threads) {
      typename Fold::State state;
      fold_part(shape, box, staged + shape.output_place(output), {0, 0}, fold, state);
      write(args.job.results, first_output + output, fold.finish(Fold::close(state)));
    }
    return;
  }

  const Division<int> thread = shape.lanes.divide(thread_index());
  const bool working = thread.quotient < parts && thread.remainder < outputs;
  const Division<int> part = shape.along_parts.divide(thread.quotient);
  const int place = shape.output_place(thread.remainder);
  typename Fold::State state;
  KERNELS_NO_UNROLL
  for (int64_t step = share.split; step < shape.steps; step += shape.partition.splits) {
    if (step != share.split) __syncthreads();
    const Box box = box_of(shape, offset, kept.count, step);
    const T* staged = stage(shape, x, box);
    if (working) fold_part(shape, box, staged + place, part, fold, state);
  }

  const Partial mine[1] = {Fold::close(state)};
  merge_down(mine, parts, shape.lanes.divisor(), Fold::merge,
             [&](int output, int /*j*/, const Partial& partial) {
               if (output < outputs) {
                 deliver(args.job, fold, share.split, first_output + output, partial);
               }
             });
}

}  // namespace

void launch(const Variant& variant, const Tiles& shape, const Job& job, void* stream) {
  const Args<Tiles> args{shape, job};
  with_kernel_types(variant, [&](auto element, auto fold) {
    platform::launch(reduce_tiles<decltype(element), typename decltype(fold)::type>,
                     {.blocks = shape.partition.blocks(), .stream = stream}, args);
  });
}

}  // namespace kernels::detail::reduce
