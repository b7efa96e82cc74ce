// A multistage cp.async pipeline through a circular buffer in shared memory. GPUs with asynchronous
// copies use it in all but the elementwise fast paths. Others use it only as the input cache of a
// single pass, with copies through registers. A thread reads only the packs that it copied itself,
// so the pipeline needs no barrier.
//
// The buffer is also the input cache. After fold(), it still holds the last fragments. apply()
// starts with those and goes backwards, and loads the others again, newest first, from the L2 cache
// if it can. With 3 stages and 5 fragments:
//
//   fold()    loads 0 1 2 3 4, which leaves 3 4 2 in the stages
//   apply()   visits 4 3 2 from there, and then loads 1 0 again
#pragma once

#include "kernels/batchnorm/accessor.hpp"

#include <algorithm>

namespace kernels::detail::batchnorm {

/// The thread's own 16 bytes of the step that begins `offset` bytes into dynamic shared memory.
template <class Item>
KERNELS_DEVICE Item* thread_pack(int offset) {
  static_assert(sizeof(Item) * block_threads == step_bytes);
  return reinterpret_cast<Item*>(static_cast<char*>(platform::dynamic_shared()) + offset) +
         thread_index();
}

/// The kernel takes up to `Inputs` tensors. The first `FoldedInputs` of them are folded, and so are
/// cached.
template <class Iterator, int Inputs, int FoldedInputs = Inputs>
class PipelinedLoader {
 public:
  static constexpr InputCache cache = InputCache::shared;
  using PackType = typename PredicatedAccessor<Iterator>::PackType;

  /// A thread's steps in one stage.
  struct Fragment {
    int first;
    int end;
    /// Where the steps begin, in the stages of the folded inputs and in those of the residual.
    int offset;
    int residual_offset;

    KERNELS_DEVICE PackType* pack(int input, int step) const {
      return thread_pack<PackType>(
          (input < FoldedInputs ? offset + input * fragment_bytes : residual_offset) +
          (step - first) * step_bytes);
    }

    KERNELS_DEVICE auto read(int input, int step) const { return to_floats(*pack(input, step)); }

    template <class Visit>
    KERNELS_DEVICE void for_each_step(const Visit& visit) const {
      if constexpr (is_fast_path(Iterator::specialization)) {
        if (end - first == loads_per_thread) [[likely]] {
          KERNELS_UNROLL
          for (int p = 0; p < loads_per_thread; ++p) visit(first + p);
          return;
        }
      }
      KERNELS_NO_UNROLL
      for (int step = first; step < end; ++step) visit(step);
    }
  };

  /// `cached` says whether the stages still hold what this block's fold() left in them.
  KERNELS_DEVICE PipelinedLoader(const Args& args, const Iterator& iter, bool cached = false)
      : iter_(iter),
        pipeline_(args.config.pipeline),
        params_(args.params),
        cached_(cached ? pipeline_.stages.divisor() : 0) {}

  template <class Prepare, class Visit>
  KERNELS_DEVICE void fold(const Prepare& prepare, const Visit& visit) const {
    traverse<false>(prepare, visit);
  }

  template <class Prepare, class Visit>
  KERNELS_DEVICE void apply(const Prepare& prepare, const Visit& visit) const {
    traverse<true>(prepare, visit);
  }

 private:
  KERNELS_DEVICE bool has(int input) const {
    return input < (FoldedInputs > 1 ? 2 : 1) ||
           (!is_fast_path(Iterator::specialization) && input < params_.input_count);
  }

  KERNELS_DEVICE Fragment fragment_at(int number) const {
    const int first = number * loads_per_thread;
    return {first, std::min(first + loads_per_thread, iter_.thread_steps()),
            pipeline_.stages.divide(number).remainder * pipeline_.stage_bytes,
            pipeline_.residual_offset + (number & pipeline_.residual_stage_mask) * fragment_bytes};
  }

  /// Starts the copies of a fragment, for the inputs from `first_input` on.
  KERNELS_DEVICE void fetch(const Fragment& fragment, int first_input, bool streaming) const {
    if constexpr (PredicatedAccessor<Iterator>::by_packs) {
      const int loadable = iter_.loadable_steps();
      KERNELS_UNROLL
      for (int input = 0; input < Inputs; ++input) {
        if (input < first_input || !has(input)) continue;
        const PredicatedAccessor<Iterator> tensor(params_, params_.inputs[input], iter_);
        platform::Copy copies[loads_per_thread];
        KERNELS_UNROLL
        for (int p = 0; p < loads_per_thread; ++p) {
          const int step = fragment.first + p;
          copies[p] = {fragment.pack(input, step), tensor.address(step), step < loadable};
        }
        platform::copy_async(copies, streaming);
        if (iter_.unaligned() && fragment.first <= loadable && loadable < fragment.end)
            [[unlikely]] {
          *fragment.pack(input, loadable) = tensor.gather(loadable);
        }
      }
    } else {
      KERNELS_NO_UNROLL
      for (int input = first_input; input < Inputs && has(input); ++input) {
        const PredicatedAccessor<Iterator> tensor(params_, params_.inputs[input], iter_);
        fragment.for_each_step([&](int step) KERNELS_INLINE_LAMBDA {
          *fragment.pack(input, step) = tensor.gather(step);
        });
      }
    }
  }

  /// Runs the pipeline forward or back. `turn` counts the fragments in the order in which they are
  /// visited.
  template <bool Back, class Prepare, class Visit>
  KERNELS_DEVICE void traverse(const Prepare& prepare, const Visit& visit) const {
    const int turns = iter_.fragments();
    const auto fragment_of = [&](int turn) { return fragment_at(Back ? turns - 1 - turn : turn); };
    // What the stages will still hold need not stay in the L2 cache as well.
    const int first_streaming =
        Back ? 0 : (params_.out.base == nullptr ? turns : turns - pipeline_.stages.divisor());
    const auto request = [&](int turn) KERNELS_INLINE_LAMBDA {
      if (turn < turns && (turn >= cached_ || (FoldedInputs < Inputs && has(FoldedInputs)))) {
        fetch(fragment_of(turn), turn < cached_ ? FoldedInputs : 0, turn >= first_streaming);
      }
      platform::commit_async_copies();
    };
    KERNELS_NO_UNROLL
    for (int turn = 0; turn <= pipeline_.prefetch_distance; ++turn) request(turn);
    prepare();
    KERNELS_NO_UNROLL
    for (int turn = 0; turn < turns; ++turn) {
      platform::wait_async_copies(pipeline_.prefetch_distance);
      visit(fragment_of(turn));
      request(turn + pipeline_.prefetch_distance + 1);
    }
  }

  const Iterator& iter_;
  const Pipeline& pipeline_;
  const Params& params_;
  int cached_;
};

}  // namespace kernels::detail::batchnorm
