// Copies a tensor into another layout. A block copies the aligned packs around its tile's rows from
// the source to shared memory. From there it puts together the aligned packs of the destination.
// So any extents and pointers move as vectors, but for the ends of the destination's rows.
#include "kernels/batchnorm/transpose.hpp"

#include "kernels/common/block_reduce.hpp"
#include "kernels/common/pack.hpp"

#include <algorithm>

namespace kernels::detail::batchnorm {
namespace {

/// A word of padding after every 32 spreads a column over the banks.
constexpr int staged_words = staged_tile_packs * 4 * 33 / 32;
/// Six fill an H100's compute unit. AMD's shared memory holds fewer.
[[maybe_unused]] constexpr int transposing_blocks = std::min(
    6, platform::streaming_blocks(6) * platform::streaming_shared_bytes / (4 * staged_words));

/// A tile as one of the two tensors has it.
template <class T>
class TileView {
 public:
  static constexpr int width = pack_width(sizeof(T));

  /// An aligned pack. Its first element is at `column` of the tile's `row`, which can be below 0.
  struct Place {
    int row;
    int column;
    int64_t offset;
    bool touches_tile;
  };

  KERNELS_DEVICE TileView(const Transpose::Side& side, int tile, const Transpose::Side& other,
                          int other_tile, int64_t batch_offset)
      : side_(side) {
    const int64_t column = int64_t{tile} * side.tile_extent.divisor();
    const int64_t row = int64_t{other_tile} * other.tile_extent.divisor();
    first_ = batch_offset + row * side.pitch + column;
    rows_ = at_most(other.extent - row, other.tile_extent.divisor());
    columns_ = at_most(side.extent - column, side.tile_extent.divisor());
    if (side.dense) {
      columns_ *= rows_;
      rows_ = 1;
    }
  }

  /// How many elements of a row's first pack come before the tile.
  KERNELS_DEVICE int head_of(int row) const {
    const auto base =
        static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(side_.base) / sizeof(T));
    return static_cast<int>((base + static_cast<unsigned>(first_) +
                             static_cast<unsigned>(row) * static_cast<unsigned>(side_.pitch)) %
                            width);
  }

  /// The thread's i-th pack.
  KERNELS_DEVICE Place place(int i) const {
    const auto [row, pack] = side_.packs_per_row.divide(i * block_threads + thread_index());
    const int column = pack * width - head_of(row);
    return {row, column, first_ + std::min(row, rows_) * side_.pitch + column,
            row < rows_ && column < columns_};
  }

  KERNELS_DEVICE bool has(int column) const {
    return static_cast<unsigned>(column) < static_cast<unsigned>(columns_);
  }
  KERNELS_DEVICE T* at(int64_t offset) const { return static_cast<T*>(side_.base) + offset; }

 private:
  const Transpose::Side& side_;
  int64_t first_;
  int rows_;
  int columns_;
};

/// An element in shared memory.
template <class T>
KERNELS_DEVICE T* staged(int index) {
  constexpr unsigned per_word = 4 / sizeof(T);
  const auto element = static_cast<unsigned>(index);
  return reinterpret_cast<T*>(shared_array<uint32_t, staged_words>()) +
         (element + element / (32 * per_word) * per_word);
}

/// Returns where the tile's first element is in shared memory.
template <class T>
KERNELS_DEVICE int read_tile(const Transpose& args, const TileView<T>& from) {
  constexpr int width = TileView<T>::width;
  const auto is_inside = [&](int64_t first, int count) {
    return first >= 0 && first + count <= args.from.span;
  };
  Pack<T, width> packs[loads_per_thread] = {};
  KERNELS_UNROLL
  for (int i = 0; i < loads_per_thread; ++i) {
    const auto place = from.place(i);
    if (place.touches_tile && is_inside(place.offset, width))
      packs[i] = Pack<T, width>::template load<CacheHint::keep>(from.at(place.offset));
  }
  KERNELS_UNROLL
  for (int i = 0; i < loads_per_thread; ++i) {
    const auto place = from.place(i);
    if (!place.touches_tile) continue;
    T* to = staged<T>(from.head_of(0) + place.row * args.staged_pitch + place.column);
    if (is_inside(place.offset, width)) [[likely]] {
      KERNELS_UNROLL
      for (int word = 0; word < 4; ++word)
        reinterpret_cast<uint32_t*>(to)[word] = packs[i].words[word];
    } else {
      KERNELS_NO_UNROLL
      for (int j = 0; j < width; ++j) {
        if (is_inside(place.offset + j, 1)) to[j] = *from.at(place.offset + j);
      }
    }
  }
  return from.head_of(0);
}

template <class T>
KERNELS_DEVICE void write_tile(const Transpose& args, const TileView<T>& to, int first_staged) {
  constexpr int width = TileView<T>::width;
  KERNELS_NO_UNROLL
  for (int i = 0; i < loads_per_thread; ++i) {
    const auto place = to.place(i);
    if (!place.touches_tile) continue;
    const auto write = [&](const auto& index_of) KERNELS_INLINE_LAMBDA {
      const auto pack = Pack<T, width>::of([&](int j) {
        return *staged<T>(first_staged +
                          (to.has(place.column + j) ? index_of(place.column + j) : 0));
      });
      if (to.has(place.column) && to.has(place.column + width - 1))
        return pack.template store<CacheHint::keep>(to.at(place.offset));
      KERNELS_UNROLL
      for (int j = 0; j < width; ++j) {
        if (to.has(place.column + j)) *to.at(place.offset + j) = pack[j];
      }
    };
    // The destination's rows are the source's columns.
    if (args.to.dense) {
      write([&](int element) {
        const auto [row, column] = args.to.tile_extent.divide(element);
        return column * args.staged_pitch + row;
      });
    } else {
      write([&](int column) { return column * args.staged_pitch + place.row; });
    }
  }
}

/// Only the size of `T` matters.
template <class T>
__global__ void __launch_bounds__(block_threads, transposing_blocks)
    transpose(KERNELS_PARAMETER Transpose args, platform::Grid grid) {
  const auto [rest, to_tile] = args.to.tiles.divide(grid.block());
  const auto [batch, from_tile] = args.from.tiles.divide(rest);
  const TileView<T> from(args.from, from_tile, args.to, to_tile,
                         args.batch.offset(batch, args.from.batch_strides));
  platform::grid_dependency_wait();
  const int first_staged = read_tile(args, from);
  const TileView<T> to(args.to, to_tile, args.from, from_tile,
                       args.batch.offset(batch, args.to.batch_strides));
  __syncthreads();
  write_tile(args, to, first_staged);
}

}  // namespace

void launch_transpose(const Transpose& args, int element_bytes, void* stream) {
  platform::launch(element_bytes == 2 ? transpose<Half> : transpose<float>,
                   {.blocks = args.blocks, .stream = stream}, args);
}

}  // namespace kernels::detail::batchnorm
