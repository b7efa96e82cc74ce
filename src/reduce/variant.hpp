// Picks the fold and the arithmetic for a reduction's mode and types.
#pragma once

#include <kernels/reduction.hpp>

#include "kernels/reduce/launch.hpp"
#include "src/reduce/tuning.hpp"

namespace kernels::detail::reduce {

// The descriptor is complete.
Variant variant_for(const ReductionDescriptor& d, int64_t reduce_size, const Tuning& tuning);
FoldOptions fold_options_for(const ReductionDescriptor& d);

}  // namespace kernels::detail::reduce
