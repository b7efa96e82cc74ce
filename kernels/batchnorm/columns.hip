// The kernels for channels last, in a file of their own so that they compile beside the others.
#include "kernels/common/columns.hpp"

#include "kernels/batchnorm/passes.hpp"

namespace kernels::detail::batchnorm {

void launch(Pass pass, DataType type, const Columns& shape, const Job& job, void* stream) {
  launch_pass<ColumnWalk>(pass, type, shape, job, stream);
}

}  // namespace kernels::detail::batchnorm
