// The reduction for a small reduce size, of up to 64. A block copies a box of whole outputs to
// shared memory with coalesced loads, and then each thread folds outputs of its own. With 4 threads
// and a reduce size of 3, each digit is the thread that folds that element:
//
//   [0 0 0 1] [1 1 2 2] [2 3 3 3] [0 0 0 1] [1 1 2 2] ...
//
// An output has few elements to pay for index arithmetic, so the host has listed their offsets.
#include "kernels/reduce/dispatch.hpp"
#include "kernels/reduce/epilogue.hpp"
#include "kernels/reduce/stage.hpp"

namespace kernels::detail::reduce {
namespace {

/// Calls `visit.operator()<count>()`, for a count from Least to Most.
template <int Least, int Most, class Visit>
KERNELS_DEVICE void with_count(int count, const Visit& visit) {
  constexpr int middle = (Least + Most) / 2;
  if constexpr (Least == Most) {
    visit.template operator()<Least>();
  } else if (count <= middle) {
    with_count<Least, middle>(count, visit);
  } else {
    with_count<middle + 1, Most>(count, visit);
  }
}

/// The XOR swizzle that avoids bank conflicts. Rows whose bytes are a multiple of a high power of
/// two start in few banks. So the threads that would collide read a row's elements in different
/// orders: each flips these bits of the positions.
template <class T>
KERNELS_DEVICE int swizzle_of(const SmallTiles& shape) {
  constexpr int unit = std::max<int>(sizeof(T), 4);
  const int bytes =
      (thread_index() * shape.alignment / (bank_row_bytes / unit)) & (shape.alignment - 1) & -unit;
  return bytes / int{sizeof(T)};
}

/// Folds `Count` of an output's elements, from position `from` on. `first` points to the output's
/// first element.
template <int Count, class T, class Fold>
KERNELS_DEVICE void add_listed(const SmallTiles& shape, const T* first, int from, int swizzle,
                               const Fold& fold, typename Fold::State& state) {
  const auto element = [&](int i) {
    const int offset = shape.offsets[from + i] ^ swizzle * int{sizeof(T)};
    return *reinterpret_cast<const T*>(reinterpret_cast<const std::byte*>(first) + offset);
  };
  add_staged<Count>(fold, state, element, [&](int i) { return (from + i) ^ swizzle; });
}

template <class T, class Fold>
__global__ void __launch_bounds__(block_threads, (resident<TraversalKind::tiles, T, Fold>))
    reduce_small_tiles(KERNELS_PARAMETER Args<SmallTiles> passed, platform::Grid grid) {
  const auto& args = platform::parameters(passed);
  const SmallTiles& shape = args.shape;
  const TypedFold<T, Fold> fold(args.params.options);
  const Tile tile = tile_of(shape, grid.block());
  const Box box{.offset = tile.offset, .first_index = 0, .extent = shape.reduced.chunk};
  platform::grid_dependency_wait();
  const T* staged = stage(shape, static_cast<const T*>(args.params.x), box);

  const auto for_each_output = [&](const auto& visit) KERNELS_INLINE_LAMBDA {
    // With counters of their own, the compiler does not find the tile afresh for each output.
    int64_t output = tile.first_output + thread_index();
    int within = platform::recomputed(thread_index());
    KERNELS_NO_UNROLL
    for (int left = tile.outputs - thread_index(); left > 0;
         left = platform::recomputed(left - block_threads)) {
      visit(output, staged + shape.output_smem_offset(within), typename Fold::State{});
      output += block_threads;
      within = platform::recomputed(within + block_threads);
    }
  };

  // Each reduce size of up to 32 bytes gets a loop of its own with no swizzle, except 16 elements,
  // which need one. Bytes have too many such sizes to be worth the code.
  if constexpr (sizeof(T) > 1) {
    constexpr int most = sizeof(T) == 2 ? 15 : 32 / sizeof(T);
    if (args.params.epilogue.plain && shape.elements <= most) {
      return with_count<1, most>(shape.elements, [&]<int Count>() KERNELS_INLINE_LAMBDA {
        for_each_output([&](int64_t output, const T* first, auto state) KERNELS_INLINE_LAMBDA {
          add_listed<Count>(shape, first, 0, 0, fold, state);
          write_plain<T, Fold>(args.params.epilogue, output, fold.finish(Fold::partial_of(state)));
        });
      });
    }
  }
  const int swizzle = swizzle_of<T>(shape);
  for_each_output([&](int64_t output, const T* first, auto state) KERNELS_INLINE_LAMBDA {
    in_groups(shape.elements, [&]<int Count>(int from) KERNELS_INLINE_LAMBDA {
      add_listed<Count>(shape, first, from, swizzle, fold, state);
    });
    store_result<T>(args.params, fold, 0, output, Fold::partial_of(state));
  });
}

}  // namespace

void launch(const Variant& variant, const SmallTiles& shape, const Params& params, void* stream) {
  with_kernel_types<&Variant::has_tiles>(variant, [&](auto element, auto fold) {
    platform::launch(
        reduce_small_tiles<decltype(element), typename decltype(fold)::type>,
        {.blocks = shape.partition.blocks(), .stream = stream, .shared_bytes = shape.box_bytes},
        Args<SmallTiles>{shape, params});
  });
}

}  // namespace kernels::detail::reduce
