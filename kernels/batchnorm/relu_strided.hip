#include "kernels/batchnorm/dispatch.hpp"

namespace kernels::detail::batchnorm {

template void launch<Specialization::relu_strided>(Pass pass, InputCache cache, DataType type,
                                                   const Args& args, void* stream);

}  // namespace kernels::detail::batchnorm
