#pragma once

#include "kernels/batchnorm/accessor.hpp"

namespace kernels::detail::batchnorm {

/// The loader of an elementwise fast path, whose block has at most one fragment. It loads that to
/// registers.
template <class Iterator, int Inputs>
class SingleFragmentLoader {
 public:
  KERNELS_DEVICE SingleFragmentLoader(const Args& args, const Iterator& iter) : iter_(iter) {
    KERNELS_UNROLL
    for (int input = 0; input < Inputs; ++input) {
      const PredicatedAccessor<Iterator> tensor(args.params, args.params.inputs[input], iter);
      KERNELS_UNROLL
      for (int step = 0; step < loads_per_thread; ++step) {
        packs_[input][step] = platform::opaque(PackType{});
        if (step < iter.loadable_steps()) {
          // A streaming hint would cost short blocks 1%.
          packs_[input][step] = PackType::template load<CacheHint::keep>(tensor.address(step));
        } else if (iter.unaligned() && step < iter.thread_steps()) [[unlikely]] {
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
    return to_floats(platform::opaque(packs_[input][step]));
  }

  template <class Visit>
  KERNELS_DEVICE void for_each_step(const Visit& visit) const {
    KERNELS_UNROLL
    for (int step = 0; step < loads_per_thread; ++step) {
      if (step < iter_.thread_steps()) visit(step);
    }
  }

 private:
  using PackType = typename PredicatedAccessor<Iterator>::PackType;

  const Iterator& iter_;
  PackType packs_[Inputs][loads_per_thread];
};

}  // namespace kernels::detail::batchnorm
