// The checks and the inference that every operation applies to its tensors. `field` is the name
// that an error gives the tensor.
#pragma once

#include <kernels/sequence.hpp>
#include <kernels/tensor.hpp>

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

namespace kernels::detail {

using std::int64_t;

/// Dims from the slowest to the fastest.
using Order = std::vector<int>;

Order row_major_order(int rank);
/// Unset strides count as row-major. Broadcast dims and dims of extent 1 keep their neighbours.
Order stride_order(const TensorDescriptor& tensor);
/// Strides without gaps, but for the padding that ends a 4- or 6-bit row on a byte.
Dims strides_in_order(DataType type, const Dims& dims, const Order& order);

/// Fills in whichever of the three is unset.
void complete_tensor(TensorDescriptor& tensor, DataType type, const Dims& dims, const Order& order);
/// For a tensor whose type and dims must already be set.
void complete_input(std::string_view field, TensorDescriptor& tensor);

enum class Access : std::uint8_t { read, write, update };

/// Rank, signs, overflow and, for a tensor that is written, overlap. Unset parts pass.
void check_tensor(std::string_view field, const TensorDescriptor& tensor, Access access);
void check_tensor(std::string_view field, const SeqTensorDescriptor& tensor, Access access);

/// An unset type passes.
void require_type(std::string_view field, DataType type, std::initializer_list<DataType> allowed);
/// Refuses a type that makes sense but has no kernel, as `not_supported`. An unset type passes.
void require_supported_type(std::string_view field, DataType type,
                            std::initializer_list<DataType> supported);
/// Unset dims on either side pass.
void require_dims(std::string_view field, const TensorDescriptor& tensor, const Dims& expected,
                  std::string_view why);
/// Counts a negative axis from the end.
int checked_axis(std::string_view field, int axis, int rank);
/// What a normalization adds to a variance.
void check_epsilon(double epsilon);

/// f16, bf16 or f32.
constexpr bool is_float(DataType type) {
  return type == DataType::f16 || type == DataType::bf16 || type == DataType::f32;
}

/// A bool counts as one.
constexpr bool is_integer(DataType type) {
  return type == DataType::i8 || type == DataType::i32 || type == DataType::i64 ||
         type == DataType::u8 || type == DataType::boolean;
}

int element_bytes(DataType type);

}  // namespace kernels::detail
