// What the tiled traversals share: where a block's boxes lie in x, and which thread owns which
// output.
#pragma once

#include "kernels/common/block_reduce.hpp"
#include "kernels/reduce/epilogue.hpp"
#include "kernels/reduce/launch.hpp"

namespace kernels::detail::reduce {

struct Chunk {
  int64_t first;
  int count;
};

KERNELS_DEVICE Chunk chunk_of(const Tiles::ChunkedAxis& axis, int number) {
  const int64_t first = int64_t{number} * axis.chunk;
  return {first, at_most(axis.extent - first, axis.chunk)};
}

/// A block's outputs.
struct Tile {
  int64_t offset;
  int64_t first_output;
  int outputs;
};

KERNELS_DEVICE Tile tile_of(const Tiles& shape, int number) {
  const auto [outer, chunk] = shape.kept.chunks.divide(number);
  const Chunk kept = chunk_of(shape.kept, chunk);
  return {.offset = shape.tile_offset(outer) + kept.first * shape.kept.stride,
          .first_output = (outer * shape.kept.extent + kept.first) * shape.inner_outputs,
          .outputs = kept.count * shape.inner_outputs};
}

/// The part of x that a block takes at once.
struct Box {
  int64_t offset;
  int64_t first_index;
  /// The box's extent along the chunked reduced axis.
  int extent;
};

/// Where a pack lies in x and in shared memory.
struct PackOffsets {
  int64_t offset;
  int smem_offset;
};

/// `outer` is a position among the reduced axes outside the box.
KERNELS_DEVICE Box box_of(const Tiles& shape, const Tile& tile, int outer, int chunk) {
  const Chunk reduced = chunk_of(shape.reduced, chunk);
  return {.offset = tile.offset + shape.step_offset(outer) + reduced.first * shape.reduced.stride,
          .first_index = shape.step_index(outer) + reduced.first * shape.reduced_index_stride,
          .extent = reduced.count};
}

/// The offset of the box's first element within its first pack.
template <int Width>
KERNELS_DEVICE int shift_of(const Tiles& shape, const Box& box) {
  return static_cast<int>((shape.misalignment + box.offset) & (Width - 1));
}

/// The gaps between segments that come before the box's n-th pack, in x and in shared memory.
template <int Width>
KERNELS_DEVICE PackOffsets segment_gap(const Tiles& shape, int shift, int n) {
  const auto segment = static_cast<unsigned>(shape.packs_per_segment.divide(n).quotient);
  const int run = shape.packs_per_segment.divisor() * Width;
  return {(shift + segment * (shape.reduced.stride - run)) & -Width,
          (shift + static_cast<int>(segment) * (shape.pitch - run)) & -Width};
}

template <int Width>
KERNELS_DEVICE PackOffsets pack_offsets(const Tiles& shape, const Box& box, int n) {
  const int shift = shift_of<Width>(shape, box);
  const PackOffsets gap = segment_gap<Width>(shape, shift, n);
  return {box.offset - shift + n * Width + gap.offset, n * Width + gap.smem_offset};
}

/// A thread's part of a box that has at most one output for each thread.
struct ThreadPart {
  bool working;
  /// The offset of its output's first element.
  int smem_offset;
  /// The thread's first row (the quotient) and first column (the remainder) among those elements.
  Division<int> part;
};

KERNELS_DEVICE ThreadPart thread_part_of(const Tiles& shape, const Tile& tile) {
  const auto [part, output] = shape.output_threads.divide(thread_index());
  return {.working = part < shape.threads_per_output() && output < tile.outputs,
          .smem_offset = shape.output_smem_offset(output),
          .part = shape.column_threads.divide(part)};
}

/// Merges the states of the threads that share an output, and stores the results. The whole block
/// must call it.
template <class T, class Fold>
KERNELS_DEVICE void reduce_and_store_tile(const Params& params, const Tiles& shape,
                                          const Tile& tile, int split, const Fold& fold,
                                          const typename Fold::State& state) {
  using Partial = typename Fold::Partial;
  const Partial mine[1] = {Fold::partial_of(state)};
  block_reduce_columns(mine, shape.threads_per_output(), shape.output_threads.divisor(),
                       Fold::merge, [&](int output, int /*j*/, const Partial& partial) {
                         if (output < tile.outputs)
                           store_result<T>(params, fold, split, tile.first_output + output,
                                           partial);
                       });
}

}  // namespace kernels::detail::reduce
