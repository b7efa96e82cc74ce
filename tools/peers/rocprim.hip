#include "tools/peers/row_sums.hpp"

// Older rocPRIM headers use these without including them.
#include <cstring>
#include <iostream>

#include <rocprim/device/device_reduce.hpp>
#include <rocprim/device/device_segmented_reduce.hpp>
#include <rocprim/iterator/counting_iterator.hpp>
#include <rocprim/iterator/transform_iterator.hpp>

namespace kernels::tools {

const char* const row_sums_library = "rocprim";

hipError_t enqueue_row_sums(const RowSums& sums, void* scratch, std::size_t& bytes,
                            hipStream_t stream) {
  const rocprim::plus<float> add;
  if (sums.rows == 1)
    return rocprim::reduce(scratch, bytes, sums.x, sums.y, 0.0F, sums.length, add, stream);
  const auto starts =
      rocprim::make_transform_iterator(rocprim::make_counting_iterator(0), RowStart{sums.length});
  return rocprim::segmented_reduce(scratch, bytes, sums.x, sums.y, sums.rows, starts, starts + 1,
                                   add, 0.0F, stream);
}

}  // namespace kernels::tools
