// The kernels for channels first, in a file of their own so that they compile beside the others.
#include "kernels/common/rows.hpp"

#include "kernels/batchnorm/passes.hpp"

namespace kernels::detail::batchnorm {

void launch(Pass pass, DataType type, const Rows& shape, const Job& job, void* stream) {
  launch_pass<RowWalk>(pass, type, shape, job, stream);
}

}  // namespace kernels::detail::batchnorm
