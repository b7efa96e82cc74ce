// A block that merges the partials of a split reduction. Each output has a column of threads,
// which take its splits in turn. With 2 x 2 threads, each digit is the thread that loads that
// partial:
//
//             output 0  output 1
//   split 0:  0         1
//   split 1:  2         3
//   split 2:  0         1
//
// Its time is that of one thread's chain of instructions. So the constructor does what it can while
// the partials are still computed, and they pass through shared memory only where an output spans
// several wavefronts.
#pragma once

#include "kernels/common/block_reduce.hpp"
#include "kernels/reduce/epilogue.hpp"

#include <algorithm>

namespace kernels::detail::reduce {

template <class Fold>
class SplitMerge {
 public:
  using Partial = typename Fold::Partial;

  KERNELS_DEVICE SplitMerge(const Params& params, int block)
      : params_(params),
        columns_(1 << params.partials.columns_log2),
        threads_(params.partials.rows * columns_),
        group_(std::max(columns_, platform::wave_size())),
        stride_(params.partials.rows * params.partials.outputs),
        end_(params.partials.splits * params.partials.outputs) {
    const Partials& partials = params.partials;
    const int row = thread_index() >> partials.columns_log2;
    const int output = block * columns_ + (thread_index() & (columns_ - 1));
    const bool working = row < partials.rows && output < partials.outputs;
    destination_ = destination_of<Fold>(params.epilogue, working ? output : 0);
    first_ = working ? row * partials.outputs + output : end_;
  }

  /// Whether the thread may leave, as it has no partial and finish() has no barrier.
  KERNELS_DEVICE bool is_idle() const { return threads_ <= group_ && thread_index() >= group_; }

  /// Calls `visit(offset)` for each of the thread's partials.
  template <class Visit>
  KERNELS_DEVICE void for_each_offset(const Visit& visit) const {
    KERNELS_NO_UNROLL
    for (int offset = first_; offset < end_; offset += stride_) visit(offset);
  }

  /// Merges the thread's partials, `Count` at a time. `load(offsets, partials)` fills such a batch,
  /// whose last offset can repeat.
  template <int Count, class Load>
  KERNELS_DEVICE Partial merge_own(const Load& load) const {
    Partial merged = Fold::partial_of({});
    KERNELS_NO_UNROLL
    for (int at = first_; at < end_; at += Count * stride_) {
      const Partial batch = merge_strided<Count>(at, stride_, end_, load);
      merged = at == first_ ? batch : Fold::merge(merged, batch);
    }
    return merged;
  }

  /// Merges the threads' partials, and writes the outputs.
  KERNELS_DEVICE void finish(const Fold& fold, Partial merged) const {
    KERNELS_NO_UNROLL
    for (int mask = columns_; mask < std::min(threads_, group_); mask *= 2)
      merged = Fold::merge(merged, shuffle_xor(merged, mask));
    const bool writes = first_ < params_.partials.outputs;
    if (threads_ > group_) {
      Partial* table = shared_array<Partial, block_threads>();
      table[thread_index()] = merged;
      __syncthreads();
      if (writes)
        merged = merge_strided<block_threads / 32>(thread_index(), group_, threads_, from(table));
    }
    if (writes) write<Fold>(params_, destination_, fold.finish(merged));
  }

  /// A `load` for partials that are ready.
  static KERNELS_DEVICE auto from(const Partial* table) {
    return [=]<int Count>(const int(&offsets)[Count], Partial(&partials)[Count]) {
      KERNELS_UNROLL
      for (int i = 0; i < Count; ++i) partials[i] = table[offsets[i]];
    };
  }

 private:
  /// Merges the first `Count` partials at `first`, `first + stride`, ... below `end`.
  template <int Count, class Load>
  static KERNELS_DEVICE Partial merge_strided(int first, int stride, int end, const Load& load) {
    // Loads without conditions take fewer instructions.
    int offsets[Count] = {first};
    KERNELS_UNROLL
    for (int i = 1; i < Count; ++i)
      offsets[i] = first + i * stride < end ? first + i * stride : offsets[i - 1];
    Partial loaded[Count];
    load(offsets, loaded);
    return tree_reduce<Count>(
        [&](int i) {
          return i == 0 || first + i * stride < end ? loaded[i] : Fold::partial_of({});
        },
        Fold::merge);
  }

  const Params& params_;
  int columns_;
  int threads_;
  /// The threads that merge without shared memory.
  int group_;
  // The offsets of the thread's partials.
  int first_;
  int stride_;
  int end_;
  Destination destination_;
};

}  // namespace kernels::detail::reduce
