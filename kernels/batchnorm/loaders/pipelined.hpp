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
//
// With RegisterStages, fold() also keeps the first fragments there, and apply() puts those back
// into a stage where it would have loaded them.
#pragma once

#include "kernels/batchnorm/accessor.hpp"
#include "kernels/batchnorm/loaders/register_stages.hpp"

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
template <InputCache Cache, class Iterator, int Inputs, int FoldedInputs>
class PipelinedLoader {
 public:
  /// To its users, stages in registers make no difference.
  static constexpr InputCache cache = InputCache::shared;
  using Registers = RegisterStages<Cache, Iterator, FoldedInputs>;
  using Accessor = PredicatedAccessor<Iterator>;
  using PackType = typename Accessor::PackType;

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

  /// `cached` says whether all stages still hold what this block's fold() left in them.
  KERNELS_DEVICE PipelinedLoader(const Args& args, const Iterator& iter,
                                 Registers* registers = nullptr, bool cached = false)
      : iter_(iter),
        pipeline_(args.config.pipeline),
        params_(args.params),
        registers_(registers),
        cached_(cached ? pipeline_.stages.divisor() : 0) {}

  template <class Prepare, class Visit>
  KERNELS_DEVICE void fold(const Prepare& prepare, const Visit& visit) const {
    traverse<false>(prepare, visit);
    prefetch_next_round();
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

  /// Starts the copies of a fragment, for the inputs from `first_input` on. `next` is the first
  /// step of the fragment that is fetched after it.
  KERNELS_DEVICE void fetch(const Fragment& fragment, int first_input, bool streaming,
                            int next) const {
    const int loadable = iter_.loadable_steps();
    KERNELS_UNROLL
    for (int input = 0; input < Inputs; ++input) {
      if (input < first_input || !has(input)) continue;
      const Accessor tensor(params_, params_.inputs[input], iter_);
      if (!tensor.by_packs()) continue;
      platform::copy_async(
          copies_of(fragment, input, [&](int step) { return tensor.address(step); }).at, streaming);
      if constexpr (!Accessor::any_kind) {
        if (iter_.unaligned() && fragment.first <= loadable && loadable < fragment.end) [[unlikely]]
          *fragment.pack(input, loadable) = tensor.gather(loadable);
      }
    }
    if constexpr (Accessor::any_kind) {
      KERNELS_NO_UNROLL
      for (int input = first_input; input < Inputs && has(input); ++input) {
        if (params_.inputs[input].access != AccessKind::packs || loadable < fragment.end)
          fetch_strided(fragment, input, next);
      }
    }
  }

  struct Copies {
    platform::Copy at[loads_per_thread];
  };

  template <class AddressOf>
  KERNELS_DEVICE Copies copies_of(const Fragment& fragment, int input,
                                  const AddressOf& address_of) const {
    Copies copies;
    KERNELS_UNROLL
    for (int p = 0; p < loads_per_thread; ++p) {
      const int step = fragment.first + p;
      copies.at[p] = {fragment.pack(input, step), address_of(step), step < iter_.loadable_steps()};
    }
    return copies;
  }

  /// Fetches an input of any AccessKind, as far as fetch() has not. Packs that are not aligned come
  /// through registers, so the thread waits for them.
  KERNELS_DEVICE void fetch_strided(const Fragment& fragment, int input, int next) const {
    const Accessor tensor(params_, params_.inputs[input], iter_);
    unsigned left_out =
        ~0U << std::clamp(iter_.loadable_steps() - fragment.first, 0, int{loads_per_thread});
    if (tensor.is_indexed()) {
      platform::copy_async_through_l1(
          copies_of(fragment, input, [&](int step) { return tensor.indexed_address(step); }).at);
    } else if (!tensor.by_packs()) {
      if (params_.inputs[input].prefetched && next >= 0 &&
          next + loads_per_thread <= iter_.loadable_steps()) {
        KERNELS_UNROLL
        for (int p = 0; p < loads_per_thread; ++p)
          platform::prefetch_l2(tensor.indexed_address(next + p));
      }
      PackType packs[loads_per_thread] = {};
      left_out = tensor.load_strided(fragment.first, packs);
      KERNELS_UNROLL
      for (int p = 0; p < loads_per_thread; ++p)
        *fragment.pack(input, fragment.first + p) = packs[p];
    }
    if (left_out % (1U << loads_per_thread) == 0) [[likely]]
      return;
    KERNELS_NO_UNROLL
    for (int step = fragment.first; step < fragment.end; ++step, left_out /= 2) {
      if (left_out % 2 != 0) *fragment.pack(input, step) = tensor.gather(step);
    }
  }

  /// Memory would be idle while the blocks merge their partials, so this brings the first steps of
  /// the next round's block to the L2 cache.
  KERNELS_DEVICE void prefetch_next_round() const {
    if constexpr (Registers::count > 0) {
      if (iter_.coordinate(0).column + pipeline_.round_columns >= iter_.tiling().row_length) return;
      const int steps = std::min(pipeline_.prefetched_steps, iter_.loadable_steps());
      KERNELS_UNROLL
      for (int input = 0; input < FoldedInputs; ++input) {
        if (!has(input)) continue;
        const Accessor tensor(params_, params_.inputs[input], iter_);
        KERNELS_NO_UNROLL
        for (int step = 0; step < steps; ++step)
          platform::prefetch_l2(tensor.address(step) + pipeline_.round_columns);
      }
    }
  }

  /// Runs the pipeline forward or back. `turn` counts the fragments in the order in which they are
  /// visited.
  template <bool Back, class Prepare, class Visit>
  KERNELS_DEVICE void traverse(const Prepare& prepare, const Visit& visit) const {
    const int turns = iter_.fragments();
    const auto number_of = [&](int turn) { return Back ? turns - 1 - turn : turn; };
    // What the stages will still hold need not stay in the L2 cache as well.
    const int first_streaming =
        Back ? 0 : (params_.out.base == nullptr ? turns : turns - pipeline_.stages.divisor());
    const auto request = [&](int turn) KERNELS_INLINE_LAMBDA {
      const bool in_registers = Registers::count > 0 && number_of(turn) < Registers::count;
      const bool restores = Back && in_registers && cached_ > 0 && turn >= cached_;
      const bool cached = turn < cached_ || restores;
      if (turn < turns && restores)
        registers_->restore(number_of(turn), fragment_at(number_of(turn)), params_.input_count);
      if (turn < turns && (!cached || (FoldedInputs < Inputs && has(FoldedInputs)))) {
        fetch(fragment_at(number_of(turn)), cached ? FoldedInputs : 0,
              turn >= first_streaming || in_registers, number_of(turn + 1) * loads_per_thread);
      }
      platform::commit_async_copies();
    };
    const auto take = [&](int turn) KERNELS_INLINE_LAMBDA {
      platform::wait_async_copies(pipeline_.prefetch_distance);
      visit(fragment_at(number_of(turn)));
      if (!Back && turn < Registers::count)
        registers_->save(turn, fragment_at(turn), params_.input_count);
    };
    const int ahead = pipeline_.prefetch_distance + 1;
    if constexpr (Accessor::any_kind) {
      // A second copy of fetch() would overflow the instruction cache.
      prepare();
      KERNELS_NO_UNROLL
      for (int turn = -ahead; turn < turns; ++turn) {
        if (turn >= 0) take(turn);
        request(turn + ahead);
      }
    } else {
      KERNELS_NO_UNROLL
      for (int turn = 0; turn < ahead; ++turn) request(turn);
      prepare();
      KERNELS_NO_UNROLL
      for (int turn = 0; turn < turns; ++turn) {
        take(turn);
        request(turn + ahead);
      }
    }
  }

  const Iterator& iter_;
  const Pipeline& pipeline_;
  const Params& params_;
  Registers* registers_;
  int cached_;
};

}  // namespace kernels::detail::batchnorm
