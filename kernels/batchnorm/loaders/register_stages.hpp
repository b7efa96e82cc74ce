// More stages for PipelinedLoader, in registers. A block that has a compute unit to itself has as
// many bytes of those as of shared memory.
#pragma once

#include "kernels/batchnorm/accessor.hpp"

namespace kernels::detail::batchnorm {

/// Keeps a block's first `count` fragments from fold() to apply(). They come from a stage in shared
/// memory and go back to one, so the code that visits a fragment exists only once. With any other
/// InputCache it keeps none.
template <InputCache cache, class Iterator, int FoldedInputs>
class RegisterStages {
 public:
  static constexpr int count = cache == InputCache::shared_and_registers
                                   ? register_stages(FoldedInputs, Iterator::channels,
                                                     is_fast_path(Iterator::specialization))
                                   : 0;

  template <class Fragment>
  KERNELS_DEVICE void save(int number, const Fragment& fragment, int input_count) {
    for_each_pack(number, fragment, input_count,
                  [](PackType& kept, const PackType* staged) { kept = *staged; });
  }

  template <class Fragment>
  KERNELS_DEVICE void restore(int number, const Fragment& fragment, int input_count) {
    for_each_pack(number, fragment, input_count,
                  [](const PackType& kept, PackType* staged) { *staged = kept; });
  }

 private:
  using PackType = typename PredicatedAccessor<Iterator>::PackType;
  static constexpr int inputs =
      is_fast_path(Iterator::specialization) ? std::min(FoldedInputs, 2) : FoldedInputs;

  /// Registers cannot be indexed at run time, so each stage has its own code.
  template <class Fragment, class Visit>
  KERNELS_DEVICE void for_each_pack(int number, const Fragment& fragment, int input_count,
                                    const Visit& visit) {
    KERNELS_UNROLL
    for (int stage = 0; stage < count; ++stage) {
      if (platform::recomputed(number) != stage) continue;
      KERNELS_UNROLL
      for (int i = 0; i < inputs * loads_per_thread; ++i) {
        const int input = i / loads_per_thread;
        if (input < 2 || input < input_count)
          visit(packs_[stage][i], fragment.pack(input, fragment.first + i % loads_per_thread));
      }
    }
  }

  PackType packs_[count > 0 ? count : 1][inputs * loads_per_thread] = {};
};

}  // namespace kernels::detail::batchnorm
