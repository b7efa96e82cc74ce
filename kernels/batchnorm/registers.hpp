// Brings a share's inputs straight to registers, for GPUs that cannot copy ahead into a ring. These
// are used as a Stream is.
#pragma once

#include "kernels/batchnorm/mover.hpp"

#include <algorithm>

namespace kernels::detail::batchnorm {

/// A lane's packs of one batch. Registers cannot be indexed, so after each step the packs move up,
/// and the step's own are always the first.
template <class Share, int Inputs, int Steps = loads_per_thread>
struct Handful {
  using Packed = typename Mover<Share>::Packed;

  int first;
  int end;
  mutable Packed packs[Inputs][Steps];

  static KERNELS_DEVICE Handful at(const Share& share, int number) {
    return {number * Steps, std::min((number + 1) * Steps, share.lane_steps()), {}};
  }

  KERNELS_DEVICE auto read(int input, int /*step*/) const {
    return values_of(platform::opaque(packs[input][0]));
  }

  /// Only once.
  template <class Visit>
  KERNELS_DEVICE void for_each_step(const Visit& visit) const {
    const auto take = [&](int step) KERNELS_INLINE_LAMBDA {
      if (step < end) visit(step);
      KERNELS_UNROLL
      for (int input = 0; input < Inputs; ++input) move_up(input);
    };
    if constexpr (is_lean(Share::grade)) {
      KERNELS_UNROLL
      for (int p = 0; p < Steps; ++p) take(first + p);
    } else {
      KERNELS_NO_UNROLL
      for (int step = first; step < end; ++step) take(step);
    }
  }

  /// Starts to load the packs that lie within the tensor.
  template <CacheHint hint>
  KERNELS_DEVICE void load(int input, const Mover<Share>& tensor, const Share& share) {
    KERNELS_UNROLL
    for (int p = 0; p < Steps; ++p) {
      if (Mover<Share>::by_packs && first + p < share.loadable_steps())
        packs[input][p] = Packed::template load<hint>(tensor.address(first + p));
    }
  }

  /// Adds those that load() left out.
  KERNELS_DEVICE void gather(int input, const Mover<Share>& tensor, const Share& share) {
    const int loadable = Mover<Share>::by_packs ? share.loadable_steps() : 0;
    if (Mover<Share>::by_packs && (!share.ragged() || end <= loadable)) [[likely]]
      return;
    KERNELS_NO_UNROLL
    for (int step = first; step < first + Steps; ++step) {
      const Packed pack = step >= loadable && step < end ? tensor.gather(step) : packs[input][0];
      move_up(input);
      packs[input][Steps - 1] = pack;
    }
  }

 private:
  KERNELS_DEVICE void move_up(int input) const {
    KERNELS_UNROLL
    for (int p = 1; p < Steps; ++p) packs[input][p - 1] = packs[input][p];
  }
};

/// Holds nothing. Other blocks keep memory busy while this one computes. A pass that applies goes
/// backwards, to what a fold has left in the cache.
template <class Share, int Inputs, int Folded = Inputs>
class Flow {
 public:
  static constexpr Hold hold = Hold::nothing;

  KERNELS_DEVICE Flow(const Args& args, const Share& share, bool /*held*/ = false)
      : args_(args), share_(share) {}

  template <class Prepare, class Visit>
  KERNELS_DEVICE void fold(const Prepare& prepare, const Visit& visit) const {
    prepare();
    KERNELS_NO_UNROLL
    for (int number = 0; number < count(); ++number) visit(load<CacheHint::keep>(number));
  }

  template <class Prepare, class Visit>
  KERNELS_DEVICE void apply(const Prepare& prepare, const Visit& visit) const {
    prepare();
    KERNELS_NO_UNROLL
    for (int number = count() - 1; number >= 0; --number) visit(load<CacheHint::streaming>(number));
  }

 private:
  static constexpr int always = Folded > 1 ? 2 : 1;
  static constexpr int most = is_lean(Share::grade) ? always : Inputs;
  /// Several inputs make loads enough in fewer steps, which leaves registers for the arithmetic.
  static constexpr int steps = Share::channels > 4 && most > 2
                                   ? 1
                                   : (most > 1 && (Share::channels > 1 || !is_lean(Share::grade))
                                          ? 2
                                          : loads_per_thread);

  KERNELS_DEVICE int count() const { return ceil_div(share_.steps(), steps); }

  template <CacheHint hint>
  KERNELS_DEVICE auto load(int number) const {
    const Job& job = args_.job;
    auto batch = Handful<Share, most, steps>::at(share_, number);
    const auto for_each_input = [&](const auto& visit) KERNELS_INLINE_LAMBDA {
      KERNELS_UNROLL
      for (int input = 0; input < most; ++input) {
        if (input < always || input < job.input_count)
          visit(input, Mover<Share>(job, job.inputs[input], share_));
      }
    };
    for_each_input([&](int input, const Mover<Share>& tensor)
                       KERNELS_INLINE_LAMBDA { batch.template load<hint>(input, tensor, share_); });
    for_each_input([&](int input, const Mover<Share>& tensor)
                       KERNELS_INLINE_LAMBDA { batch.gather(input, tensor, share_); });
    return batch;
  }

  const Args& args_;
  const Share& share_;
};

/// Loads a whole share at once, and holds it from the fold to the pass that applies the result.
template <class Share, int Inputs>
class Hoard {
 public:
  static constexpr Hold hold = Hold::registers;

  KERNELS_DEVICE Hoard(const Job& job, const Share& share) : job_(job), share_(share) {
    KERNELS_UNROLL
    for (int number = 0; number < capacity; ++number) {
      Batch& batch = batches_[number] = Batch::at(share, number);
      if (number >= share.batches()) continue;
      KERNELS_UNROLL
      for (int input = 0; input < Inputs; ++input)
        batch.template load<CacheHint::streaming>(input, mover(input), share);
    }
  }

  template <class Prepare, class Visit>
  KERNELS_DEVICE void fold(const Prepare& prepare, const Visit& visit) const {
    prepare();
    // Only the choice of registers is unrolled, which keeps the code within its cache.
    KERNELS_NO_UNROLL
    for (int number = 0; number < share_.batches(); ++number) {
      Batch batch = Batch::at(share_, number);
      take<0, capacity>(number, batch);
      KERNELS_UNROLL
      for (int input = 0; input < Inputs; ++input) batch.gather(input, mover(input), share_);
      visit(batch);
    }
  }

  template <class Prepare, class Visit>
  KERNELS_DEVICE void apply(const Prepare& prepare, const Visit& visit) const {
    fold(prepare, visit);
  }

 private:
  using Batch = Handful<Share, Inputs>;
  static constexpr int capacity =
      std::max(platform::accumulation_packs / loads_per_thread / Inputs, 1);

  KERNELS_DEVICE Mover<Share> mover(int input) const { return {job_, job_.inputs[input], share_}; }

  template <int First, int End>
  KERNELS_DEVICE void take(int number, Batch& batch) const {
    constexpr int middle = (First + End) / 2;
    if constexpr (End - First == 1) {
      KERNELS_UNROLL
      for (int i = 0; i < Inputs * loads_per_thread; ++i) {
        batch.packs[i / loads_per_thread][i % loads_per_thread] =
            platform::read_accumulation_registers(
                batches_[First].packs[i / loads_per_thread][i % loads_per_thread]);
      }
    } else if (number < middle) {
      take<First, middle>(number, batch);
    } else {
      take<middle, End>(number, batch);
    }
  }

  const Job& job_;
  const Share& share_;
  Batch batches_[capacity];
};

}  // namespace kernels::detail::batchnorm
