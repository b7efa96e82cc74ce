// reference::run, once for all operations: the plan's checks, and then `compute`.
#pragma once

#include <kernels/reference.hpp>

#include "src/core/descriptor.hpp"

namespace kernels::reference {

/// Specialized by each operation, for a complete descriptor and checked arguments.
template <class Descriptor>
KERNELS_HIDDEN void compute(const Descriptor& d, const typename Descriptor::Arguments& arguments);

template <class Descriptor>
Status run(const Descriptor& descriptor, const typename Descriptor::Arguments& arguments) {
  return detail::guarded<Status>([&] {
    const Descriptor complete = detail::inferred(descriptor);
    detail::check_support(complete);
    detail::check_arguments(complete, arguments);
    compute(complete, arguments);
    return Status();
  });
}

}  // namespace kernels::reference
