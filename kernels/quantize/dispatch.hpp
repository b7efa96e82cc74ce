// From the run-time types to a kernel.
#pragma once

#include "kernels/formats/elements.hpp"
#include "kernels/quantize/launch.hpp"

namespace kernels::detail::quantize {

/// Launches `kernel_for(value, element)`, whose arguments are tags of those two types.
template <class Args, class KernelFor>
void launch_typed(const Args& args, DataType element, int64_t blocks, void* stream,
                  const KernelFor& kernel_for) {
  with_float_type(args.high_precision.type, [&](auto value_tag) {
    with_element_type(element, [&](auto element_tag) {
      platform::launch(kernel_for(value_tag, element_tag), {.blocks = blocks, .stream = stream},
                       args);
    });
  });
}

}  // namespace kernels::detail::quantize
