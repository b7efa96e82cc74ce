#pragma once

#include <kernels/export.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace kernels {

/// The highest rank of a tensor.
inline constexpr int max_rank = 8;

enum class KERNELS_API DataType {
  unset,
  f16,
  bf16,
  f32,
  f64,
  i8,
  i32,
  i64,
  e4m3,       ///< OCP FP8: up to 448, NaN but no infinity.
  e5m2,       ///< OCP FP8: up to 57344, NaN and infinity.
  e4m3_fnuz,  ///< The FP8 of gfx942: up to 240, no negative zero.
  e5m2_fnuz,  ///< The FP8 of gfx942: up to 57344, no negative zero.
  e2m3,       ///< FP6: up to 7.5.
  e3m2,       ///< FP6: up to 28.
  e2m1,       ///< FP4: up to 6.
  e8m0,       ///< A scale: 2^(byte - 127), and NaN for 255.
  u8,
  boolean,  ///< Named "bool". A byte, which is true unless it is 0. Outputs hold 0 or 1.
};

/// The bits that one element takes; 0 for `unset`.
KERNELS_API int bits_of(DataType type);

/// The memory order of a tensor without gaps. Dims keep their order (N, C, ...) in both.
enum class KERNELS_API Layout {
  packed,         ///< Row-major: the last dim is fastest. For images, channels first.
  channels_last,  ///< Dim 1 is fastest, and the others are row-major.
};

/// Extents or strides, one per dim. Strides count elements.
using Dims = std::vector<std::int64_t>;

/// The type and shape of a tensor. It holds no data, and any part of it may be left unset.
///
/// Unset strides mean `Layout::packed` for an input, and x's stride order for an output. An input
/// may have any strides that are not negative; 0 broadcasts. An output must not overlap itself.
class KERNELS_API TensorDescriptor {
 public:
  TensorDescriptor() = default;
  /// A type alone: `infer` fills in the rest.
  explicit TensorDescriptor(DataType type) : type_(type) {}
  /// A tensor without gaps, except that rows of a 4- or 6-bit type are padded to whole bytes.
  TensorDescriptor(DataType type, Dims dims, Layout layout);
  TensorDescriptor(DataType type, Dims dims)
      : TensorDescriptor(type, std::move(dims), Layout::packed) {}
  TensorDescriptor(DataType type, Dims dims, Dims strides)
      : type_(type), dims_(std::move(dims)), strides_(std::move(strides)) {}

  DataType data_type() const { return type_; }
  const Dims& dims() const { return dims_; }
  const Dims& strides() const { return strides_; }
  /// The uid and the name are the caller's own labels. No result depends on them.
  std::optional<std::int64_t> uid() const { return uid_; }
  const std::string& name() const { return name_; }

  /// Strides that a constructor worked out follow the type and the dims. Strides that were given
  /// stay.
  TensorDescriptor& set_data_type(DataType type);
  TensorDescriptor& set_dim(Dims dims);
  TensorDescriptor& set_stride(Dims strides);
  TensorDescriptor& set_uid(std::int64_t uid);
  TensorDescriptor& set_name(std::string name);

  /// 0 while dims are unset.
  int rank() const { return static_cast<int>(dims_.size()); }
  /// The product of the dims; 0 while they are unset.
  std::int64_t element_count() const;
  /// The bytes to allocate: from the first element to the end of the last.
  std::size_t size_bytes() const;

 private:
  void follow_layout();

  DataType type_ = DataType::unset;
  Dims dims_;
  Dims strides_;
  /// What the strides come from, unless they were given.
  std::optional<Layout> layout_;
  std::optional<std::int64_t> uid_;
  std::string name_;
};

/// Whether the strides were given does not count. Those that are read from JSON are given ones.
KERNELS_API bool operator==(const TensorDescriptor& a, const TensorDescriptor& b);
inline bool operator!=(const TensorDescriptor& a, const TensorDescriptor& b) { return !(a == b); }

/// A tensor that an operation can do without. To ask for it, give at least its type.
using OptionalTensor = std::optional<TensorDescriptor>;

}  // namespace kernels
