// The loader for AMD Instinct GPUs, whose accumulation registers can hold a whole tile.
#pragma once

#include "kernels/batchnorm/loaders/register_fragment.hpp"

#include <algorithm>

namespace kernels::detail::batchnorm {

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
