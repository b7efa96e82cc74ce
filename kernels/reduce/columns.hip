// The columns kernels, in a file of their own so that they compile beside the others.
#include "kernels/reduce/columns.hpp"

#include "kernels/reduce/direct.hpp"

namespace kernels::detail::reduce {

void launch(const Variant& variant, const Columns& shape, const Params& params, void* stream) {
  launch_direct<ColumnTraversal>(variant, shape, params, stream);
}

}  // namespace kernels::detail::reduce
