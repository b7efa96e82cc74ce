// The second pass of a split reduction. It reads the partials, which the cache still holds.
//
// Its time is that of one thread's chain of instructions. So it does what it can while the first
// kernel still runs, and it passes through shared memory only where an output spans several
// wavefronts.
#include "kernels/common/block_reduce.hpp"
#include "kernels/reduce/dispatch.hpp"
#include "kernels/reduce/epilogue.hpp"

namespace kernels::detail::reduce {
namespace {

/// Merges the partials at `first`, `first + stride`, ... below `end`, as many as a thread loads at
/// once.
template <class Fold, class Partial>
KERNELS_DEVICE Partial merge_strided(const Partial* partials, int first, int stride, int end) {
  // Loads without conditions take fewer instructions.
  Partial loaded[merge_loads];
  KERNELS_UNROLL
  for (int i = 0; i < merge_loads; ++i) loaded[i] = partials[std::min(first + i * stride, end - 1)];
  return tree_reduce<merge_loads>(
      [&](int i) { return first + i * stride < end ? loaded[i] : Fold::partial_of({}); },
      Fold::merge);
}

// With more blocks in mind, the compiler would save registers by waiting between the loads.
template <class Fold>
__global__ void __launch_bounds__(block_threads, 2)
    merge_splits(KERNELS_PARAMETER Params params, platform::Grid grid) {
  using Partial = typename Fold::Partial;
  const Partials& partials = params.partials;
  const Fold fold(params.options);
  const int columns = 1 << partials.columns_log2;
  const int rows = partials.rows;
  const int threads = rows * columns;
  // The threads that merge without shared memory.
  const int group = std::max(columns, platform::wave_size());
  const int row = thread_index() >> partials.columns_log2;
  const int output = grid.block() * columns + (thread_index() & (columns - 1));
  const bool working = row < rows && output < partials.outputs;
  if (threads <= group && thread_index() >= group) return;
  const Destination destination = destination_of<Fold>(params.epilogue, working ? output : 0);
  const auto* data = static_cast<const Partial*>(partials.data);
  const int stride = rows * partials.outputs;
  const int end = partials.splits * partials.outputs;
  const int first = working ? row * partials.outputs + output : end;

  platform::grid_dependency_wait();
  Partial merged = merge_strided<Fold>(data, first, stride, end);
  KERNELS_NO_UNROLL
  for (int at = first + merge_loads * stride; at < end; at += merge_loads * stride)
    merged = Fold::merge(merged, merge_strided<Fold>(data, at, stride, end));

  KERNELS_NO_UNROLL
  for (int mask = columns; mask < std::min(threads, group); mask *= 2)
    merged = Fold::merge(merged, shuffle_xor(merged, mask));
  if (threads > group) {
    static_assert(block_threads / 32 <= merge_loads);
    Partial* table = shared_array<Partial, block_threads>();
    table[thread_index()] = merged;
    __syncthreads();
    if (row == 0) merged = merge_strided<Fold>(table, thread_index(), group, threads);
  }
  if (working && row == 0) write<Fold>(params, destination, fold.finish(merged));
}

}  // namespace

void launch_merge(const Variant& variant, const Params& params, void* stream) {
  with_fold(variant, [&](auto fold) {
    platform::launch(merge_splits<typename decltype(fold)::type>,
                     {.blocks = params.partials.blocks(), .stream = stream}, params);
  });
}

}  // namespace kernels::detail::reduce
