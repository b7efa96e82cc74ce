// What MIOpen's tensor descriptor holds, and the same in the library's terms.
#pragma once

#include <kernels/tensor.hpp>

#include "src/miopen/boundary.hpp"

#include <array>
#include <cstdint>
#include <string>

namespace kernels::miopen {

/// A tensor, in fixed-size arrays so that a call allocates nothing. Entries past the rank are 0.
struct Shape {
  miopenDataType_t type = miopenFloat;
  int rank = 0;
  std::array<std::int64_t, max_rank> dims{};
  std::array<std::int64_t, max_rank> strides{};

  bool operator==(const Shape&) const = default;
};

inline void check_rank(int rank) {
  if (rank < 1) bad_parameter("a tensor descriptor is not set");
  if (rank > max_rank) not_implemented("the rank is " + std::to_string(rank) + ", above 8");
}

inline DataType type_of(miopenDataType_t type) {
  using enum DataType;
  switch (type) {
    case miopenHalf: return f16;
    case miopenFloat: return f32;
    case miopenInt32: return i32;
    case miopenInt8: return i8;
    case miopenBFloat16: return bf16;
    case miopenDouble: return f64;
    case miopenFloat8_fnuz: return e4m3_fnuz;
    case miopenBFloat8_fnuz: return e5m2_fnuz;
    case miopenInt64: return i64;
  }
  bad_parameter("the data type has the unknown value " + std::to_string(type));
}

/// The stride of an extent of 1 has no effect, and so may be anything.
inline TensorDescriptor tensor_of(const Shape& shape) {
  const Dims dims(shape.dims.begin(), shape.dims.begin() + shape.rank);
  Dims strides(shape.strides.begin(), shape.strides.begin() + shape.rank);
  for (int d = 0; d < shape.rank; ++d) strides[d] = dims[d] == 1 ? 1 : strides[d];
  return {type_of(shape.type), dims, strides};
}

}  // namespace kernels::miopen
