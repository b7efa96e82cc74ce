// The operations as plain loops on the CPU, to check results with. They need no GPU, and share no
// arithmetic with the kernels.
#pragma once

#include <kernels/export.hpp>
#include <kernels/status.hpp>

namespace kernels::reference {

/// Does what `make_plan(descriptor)->execute(arguments)` does, on host pointers, with the same
/// errors. It computes in double or better (quantization: in the format's exact f32 steps), and
/// spreads large tensors over the machine's threads.
template <class Descriptor>
KERNELS_API Status run(const Descriptor& descriptor,
                       const typename Descriptor::Arguments& arguments);

}  // namespace kernels::reference
