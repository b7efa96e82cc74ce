// Copies a tensor into another layout. A block takes a tile over the two tensors' contiguous axes,
// reads it along the source's, and writes it along the destination's. In between, the tile lies in
// shared memory as it does in the source.
#include "kernels/batchnorm/transpose.hpp"
#include "kernels/common/block_reduce.hpp"
#include "kernels/common/pack.hpp"

namespace kernels::detail::batchnorm {
namespace {

/// A tile as one of the two tensors has it: rows of contiguous elements.
template <class T>
struct TileView {
  T* first;
  int64_t pitch;
  int rows;
  int columns;
  int columns_log2;
};

/// Calls `visit(i, row, column, address)` for the thread's i-th pack, if it is within the tensor.
template <int Width, class T, class Visit>
KERNELS_DEVICE void for_each_pack(const TileView<T>& tile, const Visit& visit) {
  KERNELS_UNROLL
  for (int i = 0; i < transposed_tile_bytes / int{sizeof(T)} / Width / block_threads; ++i) {
    const int element = (i * block_threads + thread_index()) * Width;
    const int row = element >> tile.columns_log2;
    const int column = element - (row << tile.columns_log2);
    if (row < tile.rows && column < tile.columns)
      visit(i, row, column, tile.first + (row * tile.pitch + column));
  }
}

/// The tile in shared memory. A word of padding after every 32 spreads a column over the banks.
template <class T>
KERNELS_DEVICE T& staged(int source_row, int source_column, int source_columns_log2) {
  constexpr int per_word = 4 / sizeof(T);
  constexpr int elements = transposed_tile_bytes / sizeof(T);
  const auto element = static_cast<unsigned>((source_row << source_columns_log2) + source_column);
  return shared_array<T, elements + elements / 32>()[element +
                                                     element / (32 * per_word) * per_word];
}

template <int Width, class T>
KERNELS_DEVICE void read_tile(const TileView<T>& from) {
  Pack<T, Width> packs[transposed_tile_bytes / sizeof(T) / Width / block_threads] = {};
  for_each_pack<Width>(from, [&](int i, int /*row*/, int /*column*/, const T* address) {
    packs[i] = Pack<T, Width>::template load<CacheHint::keep>(address);
  });
  for_each_pack<Width>(from, [&](int i, int row, int column, const T* /*address*/) {
    T* to = &staged<T>(row, column, from.columns_log2);
    KERNELS_UNROLL
    for (int j = 0; j < Width; ++j) to[j] = packs[i][j];
  });
}

template <int Width, class T>
KERNELS_DEVICE void write_tile(const TileView<T>& to, int source_columns_log2) {
  for_each_pack<Width>(to, [&](int /*i*/, int row, int column, T* address) {
    Pack<T, Width>::of([&](int j) {
      return staged<T>(column + j, row, source_columns_log2);
    }).template store<CacheHint::keep>(address);
  });
}

/// Only the size of `T` matters.
template <class T>
__global__ void __launch_bounds__(block_threads, 4)
    transpose(KERNELS_PARAMETER Transpose args, platform::Grid grid) {
  const auto [rest, to_tile] = args.to.tiles.divide(grid.block());
  const auto [batch, from_tile] = args.from.tiles.divide(rest);
  const auto view_of = [&, batch = batch](const Transpose::Side& side, int tile,
                                          const Transpose::Side& other, int other_tile) {
    const int64_t column = int64_t{tile} << side.tile_log2;
    const int64_t row = int64_t{other_tile} << other.tile_log2;
    return TileView<T>{static_cast<T*>(side.base) + (args.batch.offset(batch, side.batch_strides) +
                                                     row * side.pitch + column),
                       side.pitch, at_most(other.extent - row, 1 << other.tile_log2),
                       at_most(side.extent - column, 1 << side.tile_log2), side.tile_log2};
  };
  constexpr int width = pack_width(sizeof(T));
  platform::grid_dependency_wait();

  const TileView<T> from = view_of(args.from, from_tile, args.to, to_tile);
  if (args.from.by_packs) {
    read_tile<width>(from);
  } else {
    read_tile<1>(from);
  }
  __syncthreads();
  const TileView<T> to = view_of(args.to, to_tile, args.from, from_tile);
  if (args.to.by_packs) {
    write_tile<width>(to, from.columns_log2);
  } else {
    write_tile<1>(to, from.columns_log2);
  }
}

}  // namespace

void launch_transpose(const Transpose& args, int element_bytes, void* stream) {
  platform::launch(element_bytes == 2 ? transpose<Half> : transpose<float>,
                   {.blocks = args.blocks, .stream = stream}, args);
}

}  // namespace kernels::detail::batchnorm
