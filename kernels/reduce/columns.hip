// The columns kernels, in a file of their own so that they compile beside the others.
#include "kernels/common/columns.hpp"

#include "kernels/reduce/walk.hpp"

namespace kernels::detail::reduce {

void launch(const Variant& variant, const Columns& shape, const Job& job, void* stream) {
  launch_walk<ColumnWalk>(variant, shape, job, stream);
}

}  // namespace kernels::detail::reduce
