// What the reduction's operators and their gradient share.
#pragma once

#include "launch.hpp"

#include <cstdint>
#include <tuple>
#include <vector>

namespace libkernels {

/// Also takes PyTorch's names: sum, mean and prod.
kernels::ReduceMode reduce_mode(std::string_view name);

/// The axes that `dims` names, counted from the front. Rank 0 counts as rank 1.
std::vector<int> axes_of(at::OptionalIntArrayRef dims, std::int64_t rank);

/// The signature of every operator. `Outputs` is y, or y and the indices or the mean.
template <class Outputs>
using Reduce = Outputs(const Tensor& x, std::string_view mode, at::OptionalIntArrayRef dims,
                       bool keepdim, std::optional<at::ScalarType> dtype, double correction);
using TensorPair = std::tuple<Tensor, Tensor>;

enum class SecondOutput : std::uint8_t { none, indices, mean };

}  // namespace libkernels
