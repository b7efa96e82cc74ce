#include "tools/peers/row_sums.hpp"

#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>

namespace kernels::tools {

const char* const row_sums_library = "cub";

hipError_t enqueue_row_sums(const RowSums& sums, void* scratch, std::size_t& bytes,
                            hipStream_t stream) {
  if (sums.rows == 1)
    return cub::DeviceReduce::Sum(scratch, bytes, sums.x, sums.y, sums.length, stream);
  const auto starts =
      thrust::make_transform_iterator(thrust::make_counting_iterator(0), RowStart{sums.length});
  return cub::DeviceSegmentedReduce::Sum(scratch, bytes, sums.x, sums.y, sums.rows, starts,
                                         starts + 1, stream);
}

}  // namespace kernels::tools
