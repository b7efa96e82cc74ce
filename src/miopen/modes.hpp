#pragma once

#include <kernels/reduction.hpp>

#include <array>

namespace kernels::miopen {

/// By miopenReduceTensorOp_t.
inline constexpr std::array modes{ReduceMode::add,   ReduceMode::mul,   ReduceMode::min,
                                  ReduceMode::max,   ReduceMode::amax,  ReduceMode::avg,
                                  ReduceMode::norm1, ReduceMode::norm2, ReduceMode::mul_no_zeros};

}  // namespace kernels::miopen
