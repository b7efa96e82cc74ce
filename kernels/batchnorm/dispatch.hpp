// Picks a grade's kernel for the pass, the type and the slices.
#pragma once

#include "kernels/batchnorm/backward.hpp"
#include "kernels/batchnorm/forward.hpp"

#include <array>
#include <cstddef>

namespace kernels::detail::batchnorm {

using Kernel = void (*)(Args, platform::Grid);

template <class Share, Hold hold>
Kernel kernel_of(Pass pass) {
  // A lean kernel that only applies is the same for any hold.
  constexpr Hold applying = is_lean(Share::grade) ? Hold::nothing : hold;
  // In the order of Pass.
  const std::array kernels = {train<Share, hold>, normalize<Share, applying>, backward<Share, hold>,
                              input_gradient<Share, applying>};
  return kernels[static_cast<std::size_t>(pass)];
}

/// Only what the platform's schedules can ask for is compiled.
template <class Share>
Kernel kernel_of(Pass pass, Hold hold) {
  constexpr bool lean = is_lean(Share::grade);
  if constexpr (!platform::may_lack_async_copy) {
    return kernel_of<Share, Hold::ring>(pass);
  } else {
    if constexpr (lean) {
      if (hold == Hold::registers)
        return is_forward(pass) ? train_in_registers<Share> : backward_in_registers<Share>;
    }
    if constexpr (lean || platform::may_have_async_copy) {
      if (hold == Hold::ring) return kernel_of<Share, Hold::ring>(pass);
    }
    return kernel_of<Share, Hold::nothing>(pass);
  }
}

template <Grade grade>
void launch(Pass pass, Hold hold, DataType type, const Args& args, void* stream) {
  const bool glances = !folds(pass) && is_lean(grade);
  with_float_type(type, [&]<class T>(T /*element*/) {
    platform::launch(args.sweep.slices.slice_channels.divisor() == 1
                         ? kernel_of<Share<T, 1, grade>>(pass, hold)
                         : kernel_of<Share<T, pack_width(sizeof(T)), grade>>(pass, hold),
                     {.blocks = args.sweep.blocks(),
                      .stream = stream,
                      .shared_bytes = glances ? 0 : args.sweep.ring.bytes},
                     args);
  });
}

}  // namespace kernels::detail::batchnorm
