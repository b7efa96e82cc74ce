// The rows kernels, in a file of their own so that they compile beside the others.
#include "kernels/common/rows.hpp"

#include "kernels/reduce/walk.hpp"

namespace kernels::detail::reduce {

void launch(const Variant& variant, const Rows& shape, const Job& job, void* stream) {
  launch_walk<RowWalk>(variant, shape, job, stream);
}

}  // namespace kernels::detail::reduce
