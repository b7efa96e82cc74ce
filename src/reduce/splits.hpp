// With too few tiles to fill the device, several blocks split each tile's reduced axes, and a
// second kernel merges their partials.
#pragma once

#include "src/reduce/choice.hpp"

#include <cstddef>

namespace kernels::detail::reduce {

struct Split {
  Shape shape;
  Partials partials;
  std::size_t partials_bytes = 0;
};

/// Splits a shape among as many blocks as pays, as far as the partials fit in `workspace_limit`.
Split split_up(const Shape& shape, const Variant& variant, int64_t outputs,
               std::size_t workspace_limit, const platform::DeviceFacts& device,
               const Tuning& tuning);

}  // namespace kernels::detail::reduce
