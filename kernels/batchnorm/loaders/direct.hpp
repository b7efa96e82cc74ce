// Loaders that bring a block's input straight to registers.
#pragma once

#include "kernels/batchnorm/accessor.hpp"

#include <algorithm>

namespace kernels::detail::batchnorm {

/// A thread's packs of one fragment, in registers. Registers cannot be indexed at run time, so
/// after each step the packs move up, and the current step's are always the first.
template <class Iterator, int Inputs, int Steps = loads_per_thread>
struct RegisterFragment {
  using PackType = typename PredicatedAccessor<Iterator>::PackType;

  int first;
  int end;
  mutable PackType packs[Inputs][Steps];

  static KERNELS_DEVICE RegisterFragment at(const Iterator& iter, int number) {
    return {number * Steps, std::min((number + 1) * Steps, iter.thread_steps()), {}};
  }

  KERNELS_DEVICE auto read(int input, int /*step*/) const {
    return to_floats(platform::opaque(packs[input][0]));
  }

  /// Consumes the fragment: each step shifts the registers, so a second call would read wrong data.
  template <class Visit>
  KERNELS_DEVICE void for_each_step(const Visit& visit) const {
    const auto take = [&](int step) KERNELS_INLINE_LAMBDA {
      if (step < end) visit(step);
      KERNELS_UNROLL
      for (int input = 0; input < Inputs; ++input) move_up(input);
    };
    if constexpr (is_fast_path(Iterator::specialization)) {
      KERNELS_UNROLL
      for (int p = 0; p < Steps; ++p) take(first + p);
    } else {
      KERNELS_NO_UNROLL
      for (int step = first; step < end; ++step) take(step);
    }
  }

  /// Starts to load the packs that lie wholly within the tensor.
  template <CacheHint hint>
  KERNELS_DEVICE void load(int input, const PredicatedAccessor<Iterator>& tensor,
                           const Iterator& iter) {
    KERNELS_UNROLL
    for (int p = 0; p < Steps; ++p) {
      if (PredicatedAccessor<Iterator>::by_packs && first + p < iter.loadable_steps())
        packs[input][p] = PackType::template load<hint>(tensor.address(first + p));
    }
  }

  /// Loads the packs that load() left out, element by element.
  KERNELS_DEVICE void gather(int input, const PredicatedAccessor<Iterator>& tensor,
                             const Iterator& iter) {
    const int loadable = PredicatedAccessor<Iterator>::by_packs ? iter.loadable_steps() : 0;
    if (PredicatedAccessor<Iterator>::by_packs && (!iter.unaligned() || end <= loadable)) [[likely]]
      return;
    KERNELS_NO_UNROLL
    for (int step = first; step < first + Steps; ++step) {
      const PackType pack = step >= loadable && step < end ? tensor.gather(step) : packs[input][0];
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

/// Loads each fragment straight to registers, and caches nothing. Other blocks keep memory busy
/// while this one computes. apply() goes backwards, starting with what fold() has left in the L2
/// cache.
template <class Iterator, int Inputs, int FoldedInputs = Inputs>
class DirectLoader {
 public:
  static constexpr InputCache cache = InputCache::none;

  KERNELS_DEVICE DirectLoader(const Args& args, const Iterator& iter, bool /*cached*/ = false)
      : args_(args), iter_(iter) {}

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
  static constexpr int always = FoldedInputs > 1 ? 2 : 1;
  static constexpr int most = is_fast_path(Iterator::specialization) ? always : Inputs;
  /// With several inputs, fewer steps give enough loads in flight, which leaves registers for the
  /// arithmetic.
  static constexpr int steps = Iterator::channels > 4 && most > 2
                                   ? 1
                                   : (most > 1 && (Iterator::channels > 1 ||
                                                   !is_fast_path(Iterator::specialization))
                                          ? 2
                                          : loads_per_thread);

  KERNELS_DEVICE int count() const { return ceil_div(iter_.steps(), steps); }

  template <CacheHint hint>
  KERNELS_DEVICE auto load(int number) const {
    const Params& params = args_.params;
    auto fragment = RegisterFragment<Iterator, most, steps>::at(iter_, number);
    const auto for_each_input = [&](const auto& visit) KERNELS_INLINE_LAMBDA {
      KERNELS_UNROLL
      for (int input = 0; input < most; ++input) {
        if (input < always || input < params.input_count)
          visit(input, PredicatedAccessor<Iterator>(params, params.inputs[input], iter_));
      }
    };
    for_each_input(
        [&](int input, const PredicatedAccessor<Iterator>& tensor)
            KERNELS_INLINE_LAMBDA { fragment.template load<hint>(input, tensor, iter_); });
    for_each_input([&](int input, const PredicatedAccessor<Iterator>& tensor)
                       KERNELS_INLINE_LAMBDA { fragment.gather(input, tensor, iter_); });
    return fragment;
  }

  const Args& args_;
  const Iterator& iter_;
};

/// Loads all of the block's packs at once, and keeps them in registers from fold() to apply().
template <class Iterator, int Inputs>
class RegisterCachedLoader {
 public:
  static constexpr InputCache cache = InputCache::registers;

  KERNELS_DEVICE RegisterCachedLoader(const Params& params, const Iterator& iter)
      : params_(params), iter_(iter) {
    KERNELS_UNROLL
    for (int number = 0; number < capacity; ++number) {
      Fragment& fragment = fragments_[number] = Fragment::at(iter, number);
      if (number >= iter.fragments()) continue;
      KERNELS_UNROLL
      for (int input = 0; input < Inputs; ++input)
        fragment.template load<CacheHint::streaming>(input, accessor(input), iter);
    }
  }

  template <class Prepare, class Visit>
  KERNELS_DEVICE void fold(const Prepare& prepare, const Visit& visit) const {
    prepare();
    // Only the choice of registers is unrolled, which keeps the code within the instruction cache.
    KERNELS_NO_UNROLL
    for (int number = 0; number < iter_.fragments(); ++number) {
      Fragment fragment = Fragment::at(iter_, number);
      take<0, capacity>(number, fragment);
      KERNELS_UNROLL
      for (int input = 0; input < Inputs; ++input) fragment.gather(input, accessor(input), iter_);
      visit(fragment);
    }
  }

  template <class Prepare, class Visit>
  KERNELS_DEVICE void apply(const Prepare& prepare, const Visit& visit) const {
    fold(prepare, visit);
  }

 private:
  using Fragment = RegisterFragment<Iterator, Inputs>;
  static constexpr int capacity =
      std::max(platform::accumulation_packs / loads_per_thread / Inputs, 1);

  KERNELS_DEVICE PredicatedAccessor<Iterator> accessor(int input) const {
    return {params_, params_.inputs[input], iter_};
  }

  template <int First, int End>
  KERNELS_DEVICE void take(int number, Fragment& fragment) const {
    constexpr int middle = (First + End) / 2;
    if constexpr (End - First == 1) {
      KERNELS_UNROLL
      for (int i = 0; i < Inputs * loads_per_thread; ++i) {
        fragment.packs[i / loads_per_thread][i % loads_per_thread] =
            platform::read_accumulation_registers(
                fragments_[First].packs[i / loads_per_thread][i % loads_per_thread]);
      }
    } else if (number < middle) {
      take<First, middle>(number, fragment);
    } else {
      take<middle, End>(number, fragment);
    }
  }

  const Params& params_;
  const Iterator& iter_;
  Fragment fragments_[capacity];
};

}  // namespace kernels::detail::batchnorm
