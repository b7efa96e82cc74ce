// Picks a specialization's kernel for the pass, the type and the tiling.
#pragma once

#include "kernels/batchnorm/backward.hpp"
#include "kernels/batchnorm/forward.hpp"

namespace kernels::detail::batchnorm {

using Kernel = void (*)(Args, platform::Grid);

template <class Iterator, InputCache cache>
Kernel kernel_of(Pass pass) {
  // An elementwise fast path caches nothing, so one kernel serves every InputCache.
  constexpr InputCache elementwise_cache =
      is_fast_path(Iterator::specialization) ? InputCache::none : cache;
  switch (pass) {
    case Pass::fold_statistics: return train<Iterator, cache>;
    case Pass::normalize: return normalize<Iterator, elementwise_cache>;
    case Pass::fold_gradients: return backward<Iterator, cache>;
    case Pass::input_gradient: break;
  }
  return input_gradient<Iterator, elementwise_cache>;
}

template <class Iterator>
constexpr bool has_kernel_with_register_stages(Pass pass) {
  return platform::may_have_async_copy &&
         has_register_stages(pass, Iterator::specialization, Iterator::channels > 1);
}

/// Only what the platform's schedules can ask for is compiled.
template <class Iterator>
Kernel kernel_of(Pass pass, InputCache cache) {
  constexpr bool fast_path = is_fast_path(Iterator::specialization);
  constexpr InputCache both = InputCache::shared_and_registers;
  if constexpr (has_kernel_with_register_stages<Iterator>(Pass::fold_statistics)) {
    if (cache == both && is_forward(pass)) return train<Iterator, both>;
  }
  if constexpr (has_kernel_with_register_stages<Iterator>(Pass::fold_gradients)) {
    if (cache == both) return backward<Iterator, both>;
  }
  if constexpr (Iterator::specialization == Specialization::relu_strided) {
    if constexpr (platform::may_have_async_copy)
      return is_forward(pass) ? train<Iterator, InputCache::shared>
                              : backward<Iterator, InputCache::shared>;
    return nullptr;
  } else if constexpr (!platform::may_lack_async_copy) {
    return kernel_of<Iterator, InputCache::shared>(pass);
  } else {
    if constexpr (fast_path) {
      if (cache == InputCache::registers)
        return is_forward(pass) ? train_in_registers<Iterator> : backward_in_registers<Iterator>;
    }
    if constexpr (fast_path || platform::may_have_async_copy) {
      if (cache == InputCache::shared) return kernel_of<Iterator, InputCache::shared>(pass);
    }
    return kernel_of<Iterator, InputCache::none>(pass);
  }
}

template <Specialization specialization>
void launch(Pass pass, InputCache cache, DataType type, const Args& args, void* stream) {
  const bool skips_shared_memory = !folds(pass) && is_fast_path(specialization);
  with_float_type(type, [&]<class T>(T /*element*/) {
    platform::launch(
        args.config.tiling.tile_channels.divisor() == 1
            ? kernel_of<TileIterator<T, 1, specialization>>(pass, cache)
            : kernel_of<TileIterator<T, pack_width(sizeof(T)), specialization>>(pass, cache),
        {.blocks = args.config.blocks(),
         .stream = stream,
         .shared_bytes = skips_shared_memory ? 0 : args.config.pipeline.bytes},
        args);
  });
}

}  // namespace kernels::detail::batchnorm
