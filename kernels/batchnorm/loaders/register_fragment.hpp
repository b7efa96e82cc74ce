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
      // Otherwise clang 19 loads to other registers, and waits for each load to copy them. With
      // several inputs, this would make it spill.
      if constexpr (Inputs == 1) packs[input][p] = platform::opaque(packs[input][p]);
      if (tensor.by_packs() && first + p < iter.loadable_steps())
        packs[input][p] = PackType::template load<hint>(tensor.address(first + p));
    }
  }

  /// Loads the packs that load() left out.
  KERNELS_DEVICE void gather(int input, const PredicatedAccessor<Iterator>& tensor,
                             const Iterator& iter) {
    const int loadable = tensor.by_packs() ? iter.loadable_steps() : 0;
    if (tensor.by_packs() && (!iter.unaligned() || end <= loadable)) [[likely]]
      return;
    KERNELS_NO_UNROLL
    for (int step = first; step < first + Steps; ++step) {
      PackType pack[1] = {packs[input][0]};
      if (step >= loadable && step < end &&
          (tensor.by_packs() || tensor.load_strided(step, pack) % 2 != 0))
        pack[0] = tensor.gather(step);
      move_up(input);
      packs[input][Steps - 1] = pack[0];
    }
  }

 private:
  KERNELS_DEVICE void move_up(int input) const {
    KERNELS_UNROLL
    for (int p = 1; p < Steps; ++p) packs[input][p - 1] = packs[input][p];
  }
};

}  // namespace kernels::detail::batchnorm
