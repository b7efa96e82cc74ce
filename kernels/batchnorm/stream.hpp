// Brings a share's inputs to its lanes, a batch of steps at a time.
//
// A Stream passes them through a ring in shared memory. A lane uses only the packs that it fetched
// itself, so the ring needs no barrier. When a fold has gone through the batches, the ring still
// holds the last of them. The pass that applies the result starts there and goes back, and fetches
// the rest again, newest first, from the cache if it can.
//
// Both kinds call `prepare()` once the first loads are under way, and then `visit(batch)` for each
// batch. The whole block must call them.
#pragma once

#include "kernels/batchnorm/mover.hpp"
#include "kernels/batchnorm/registers.hpp"

#include <type_traits>

namespace kernels::detail::batchnorm {

/// The thread's own 16 bytes of the step that begins `offset` bytes into shared memory.
template <class Item>
KERNELS_DEVICE Item* own(int offset) {
  static_assert(sizeof(Item) * block_threads == step_bytes);
  return reinterpret_cast<Item*>(static_cast<char*>(platform::dynamic_shared()) + offset) +
         thread_index();
}

/// The kernel takes up to `Inputs` tensors. The ring's slots have room for the first `Folded`.
template <class Share, int Inputs, int Folded = Inputs>
class Stream {
 public:
  static constexpr Hold hold = Hold::ring;
  using Packed = typename Mover<Share>::Packed;

  /// A lane's steps in one slot.
  struct Batch {
    int first;
    int end;
    /// Where they begin, in the ring and among the residual's slots.
    int offset;
    int residual_offset;

    KERNELS_DEVICE Packed* pack(int input, int step) const {
      return own<Packed>((input < Folded ? offset + input * batch_bytes : residual_offset) +
                         (step - first) * step_bytes);
    }

    KERNELS_DEVICE auto read(int input, int step) const { return values_of(*pack(input, step)); }

    template <class Visit>
    KERNELS_DEVICE void for_each_step(const Visit& visit) const {
      if constexpr (is_lean(Share::grade)) {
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

  /// `held` says whether the ring is as a fold left it.
  KERNELS_DEVICE Stream(const Args& args, const Share& share, bool held = false)
      : share_(share),
        ring_(args.sweep.ring),
        job_(args.job),
        held_(held ? ring_.slots.divisor() : 0) {}

  template <class Prepare, class Visit>
  KERNELS_DEVICE void fold(const Prepare& prepare, const Visit& visit) const {
    sweep<false>(prepare, visit);
  }

  template <class Prepare, class Visit>
  KERNELS_DEVICE void apply(const Prepare& prepare, const Visit& visit) const {
    sweep<true>(prepare, visit);
  }

 private:
  KERNELS_DEVICE bool has(int input) const {
    return input < (Folded > 1 ? 2 : 1) || (!is_lean(Share::grade) && input < job_.input_count);
  }

  KERNELS_DEVICE Batch batch_at(int number) const {
    const int first = number * loads_per_thread;
    return {first, std::min(first + loads_per_thread, share_.lane_steps()),
            ring_.slots.divide(number).remainder * ring_.slot_bytes,
            ring_.residual_offset + (number & ring_.residual_slot_mask) * batch_bytes};
  }

  /// Of the inputs from `first_input` on.
  KERNELS_DEVICE void fetch(const Batch& batch, int first_input, bool streaming) const {
    if constexpr (Mover<Share>::by_packs) {
      const int loadable = share_.loadable_steps();
      KERNELS_UNROLL
      for (int input = 0; input < Inputs; ++input) {
        if (input < first_input || !has(input)) continue;
        const Mover<Share> tensor(job_, job_.inputs[input], share_);
        platform::Copy copies[loads_per_thread];
        KERNELS_UNROLL
        for (int p = 0; p < loads_per_thread; ++p) {
          const int step = batch.first + p;
          copies[p] = {batch.pack(input, step), tensor.address(step), step < loadable};
        }
        platform::copy_async(copies, streaming);
        if (share_.ragged() && batch.first <= loadable && loadable < batch.end) [[unlikely]] {
          *batch.pack(input, loadable) = tensor.gather(loadable);
        }
      }
    } else {
      KERNELS_NO_UNROLL
      for (int input = first_input; input < Inputs && has(input); ++input) {
        const Mover<Share> tensor(job_, job_.inputs[input], share_);
        batch.for_each_step([&](int step) KERNELS_INLINE_LAMBDA {
          *batch.pack(input, step) = tensor.gather(step);
        });
      }
    }
  }

  /// Turns count the batches in the order of the sweep.
  template <bool Back, class Prepare, class Visit>
  KERNELS_DEVICE void sweep(const Prepare& prepare, const Visit& visit) const {
    const int turns = share_.batches();
    const auto batch_of = [&](int turn) { return batch_at(Back ? turns - 1 - turn : turn); };
    // What the ring will still hold need not stay in the cache as well.
    const int first_streaming =
        Back ? 0 : (job_.out.base == nullptr ? turns : turns - ring_.slots.divisor());
    const auto request = [&](int turn) KERNELS_INLINE_LAMBDA {
      if (turn < turns && (turn >= held_ || (Folded < Inputs && has(Folded)))) {
        fetch(batch_of(turn), turn < held_ ? Folded : 0, turn >= first_streaming);
      }
      platform::commit_async_copies();
    };
    KERNELS_NO_UNROLL
    for (int turn = 0; turn <= ring_.lookahead; ++turn) request(turn);
    prepare();
    KERNELS_NO_UNROLL
    for (int turn = 0; turn < turns; ++turn) {
      platform::wait_async_copies(ring_.lookahead);
      visit(batch_of(turn));
      request(turn + ring_.lookahead + 1);
    }
  }

  const Share& share_;
  const Ring& ring_;
  const Job& job_;
  int held_;
};

template <Hold hold, class Share, int Inputs, int Folded = Inputs>
using SourceOf = std::conditional_t<hold == Hold::ring, Stream<Share, Inputs, Folded>,
                                    Flow<Share, Inputs, Folded>>;

/// A kernel's launch bound.
template <class Share>
constexpr int bound_of(Pass pass, Hold hold) {
  const int blocks = resident_blocks(pass, Share::channels, is_lean(Share::grade));
  // A ring that cannot be filled ahead is as large as leaves room for two blocks.
  if (hold == Hold::ring) return platform::may_have_async_copy ? blocks : 2;
  // Eight channels' sums and coefficients, and any activation, take more than 128 registers.
  if (pass == Pass::fold_gradients && Share::channels > 4 && !is_lean(Share::grade)) return 3;
  return platform::streaming_blocks(blocks);
}

/// For a lean pass that only applies. Its share is one batch, which it loads to registers.
template <class Share, int Inputs>
class Glance {
 public:
  KERNELS_DEVICE Glance(const Args& args, const Share& share) : share_(share) {
    KERNELS_UNROLL
    for (int input = 0; input < Inputs; ++input) {
      const Mover<Share> tensor(args.job, args.job.inputs[input], share);
      KERNELS_UNROLL
      for (int step = 0; step < loads_per_thread; ++step) {
        packs_[input][step] = platform::opaque(Packed{});
        if (step < share.loadable_steps()) {
          // A hint of last use costs short blocks 1%.
          packs_[input][step] = Packed::template load<CacheHint::keep>(tensor.address(step));
        } else if (share.ragged() && step < share.lane_steps()) [[unlikely]] {
          packs_[input][step] = tensor.gather(step);
        }
      }
    }
  }

  template <class Prepare, class Visit>
  KERNELS_DEVICE void apply(const Prepare& prepare, const Visit& visit) const {
    prepare();
    visit(*this);
  }

  KERNELS_DEVICE auto read(int input, int step) const {
    return values_of(platform::opaque(packs_[input][step]));
  }

  template <class Visit>
  KERNELS_DEVICE void for_each_step(const Visit& visit) const {
    KERNELS_UNROLL
    for (int step = 0; step < loads_per_thread; ++step) {
      if (step < share_.lane_steps()) visit(step);
    }
  }

 private:
  using Packed = typename Mover<Share>::Packed;

  const Share& share_;
  Packed packs_[Inputs][loads_per_thread];
};

}  // namespace kernels::detail::batchnorm
