// The reduction kernels as the host sees them.
#pragma once

#include "kernels/reduce/box_shapes.hpp"
#include "kernels/reduce/params.hpp"
#include "kernels/reduce/shapes.hpp"
#include "kernels/reduce/variant.hpp"

namespace kernels::detail::reduce {

void launch(const Variant& variant, const Rows& shape, const Params& params, void* stream);
void launch(const Variant& variant, const Columns& shape, const Params& params, void* stream);
void launch(const Variant& variant, const Tiles& shape, const Params& params, void* stream);
void launch(const Variant& variant, const SmallTiles& shape, const Params& params, void* stream);
void launch(const Variant& variant, const PeriodicTiles& shape, const Params& params, void* stream);
void launch(const Variant& variant, const Matrices& shape, const Params& params, void* stream);
/// Launches the second pass, which follows any other traversal that had more than one split.
void launch_merge(const Variant& variant, const Params& params, void* stream);

}  // namespace kernels::detail::reduce
