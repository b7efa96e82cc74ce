// A loader brings a block's input to its threads, one fragment at a time. A fragment is a few
// consecutive steps, whose loads are in flight together. The whole block must call:
//
//   fold(prepare, visit)      to go through the input for the reduction
//   apply(prepare, visit)     to go through it again, to write the output
//
// Both call `prepare()` once, and then `visit(fragment)` for each fragment, which has:
//
//   for_each_step(visit)      calls `visit(step)` for each of the thread's steps; call it only once
//   read(input, step)         the thread's pack of an input, as floats, for the step being visited,
//                             or before that for the first step
//   first, end                the range of those steps
//
// SingleFragmentLoader is for kernels that only apply, and has neither fold() nor the range.
#pragma once

#include "kernels/batchnorm/loaders/direct.hpp"
#include "kernels/batchnorm/loaders/pipelined.hpp"
#include "kernels/batchnorm/loaders/register_cached.hpp"
#include "kernels/batchnorm/loaders/single_fragment.hpp"

#include <type_traits>

namespace kernels::detail::batchnorm {

template <InputCache cache, class Iterator, int Inputs, int FoldedInputs = Inputs>
using LoaderFor =
    std::conditional_t<is_pipelined(cache), PipelinedLoader<cache, Iterator, Inputs, FoldedInputs>,
                       DirectLoader<Iterator, Inputs, FoldedInputs>>;

/// The resident blocks per compute unit that a kernel's launch bound asks for.
template <class Iterator>
constexpr int min_blocks_of(Pass pass, InputCache cache) {
  if (cache == InputCache::shared_and_registers) return 1;
  // Four strided packs in flight take a register for each element.
  if (is_pipelined(cache) && reads_any_strides(Iterator::specialization)) return 2;
  const int blocks =
      resident_blocks(pass, Iterator::channels, is_fast_path(Iterator::specialization));
  // Without asynchronous copies, a pipeline is as large as still lets two blocks be resident.
  if (cache == InputCache::shared) return platform::may_have_async_copy ? blocks : 2;
  // Eight channels' sums and coefficients, and any activation, take more than 128 registers.
  if (pass == Pass::fold_gradients && Iterator::channels > 4 &&
      !is_fast_path(Iterator::specialization))
    return 3;
  return platform::streaming_blocks(blocks);
}

}  // namespace kernels::detail::batchnorm
