// The rows kernels, in a file of their own so that they compile beside the others.
#include "kernels/reduce/rows.hpp"

#include "kernels/reduce/direct.hpp"

namespace kernels::detail::reduce {

void launch(const Variant& variant, const Rows& shape, const Params& params, void* stream) {
  launch_direct<RowTraversal>(variant, shape, params, stream);
}

}  // namespace kernels::detail::reduce
