// What CUB and rocPRIM offer: the f32 sums of the rows of a matrix. The library that is found
// defines these.
#pragma once

#include <hip/hip_runtime.h>

#include <cstddef>

namespace kernels::tools {

extern const char* const row_sums_library;

struct RowSums {
  const float* x;
  float* y;
  int rows;
  int length;
};

/// With a null `scratch` it only sets `bytes`.
hipError_t enqueue_row_sums(const RowSums& sums, void* scratch, std::size_t& bytes,
                            hipStream_t stream);

/// Maps a row to its first element.
struct RowStart {
  int length;
  constexpr int operator()(int row) const { return row * length; }
};

}  // namespace kernels::tools
