// The loader for GPUs without asynchronous copies, like CUB's BLOCK_LOAD_DIRECT.
#pragma once

#include "kernels/batchnorm/loaders/register_fragment.hpp"

namespace kernels::detail::batchnorm {

/// Loads each fragment straight to registers, and caches nothing. Other blocks keep memory busy
/// while this one computes. apply() goes backwards, starting with what fold() has left in the L2
/// cache.
template <class Iterator, int Inputs, int FoldedInputs = Inputs>
class DirectLoader {
 public:
  static constexpr InputCache cache = InputCache::none;

  KERNELS_DEVICE DirectLoader(const Args& args, const Iterator& iter,
                              const void* /*registers*/ = nullptr, bool /*cached*/ = false)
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
    // Strided access takes more parameters than the scalar registers can keep through the loop.
    const Params& params =
        (reads_any_strides(Iterator::specialization) ? platform::parameters(args_) : args_).params;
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

}  // namespace kernels::detail::batchnorm
