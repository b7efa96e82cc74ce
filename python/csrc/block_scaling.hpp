// The tensors that hold a format's codes and scales. Their sizes may be symbolic, which
// `kernels::infer` cannot take, so they are worked out here. The library checks each against its
// own.
#pragma once

#include "launch.hpp"

#include <optional>
#include <string_view>

namespace libkernels {

/// The settings that quantization and dequantization share.
class BlockScaling {
 public:
  /// At most one of `block_size` and `block_extents` is set.
  BlockScaling(std::string_view format_name, std::int64_t axis,
               std::optional<std::int64_t> block_size, at::OptionalIntArrayRef block_extents,
               std::string_view layout_name);

  kernels::BlockFormat format;
  kernels::BlockShape block;
  kernels::ScaleLayout scale_layout;

  at::ScalarType code_type() const { return facts_.codes; }
  at::ScalarType scale_type() const { return facts_.scales; }
  /// Whether several codes share a byte, along the last dim.
  bool is_packed() const { return facts_.packed != kernels::DataType::unset; }
  int bits() const { return is_packed() ? kernels::bits_of(facts_.packed) : 8; }
  /// Whether the format is one of those per row and per tensor.
  bool has_whole_blocks() const { return facts_.block == whole; }

  c10::SymInt row_bytes(const c10::SymInt& length) const;
  /// Tiled scales get dims of their own for a tile, in the order of x's dims. So `dequantize`
  /// notices, by their shape, a layout or an axis that is left out.
  at::SymDimVector scale_sizes(c10::SymIntArrayRef values) const;

  /// Codes are contiguous, but for the formats per row and per tensor, which a matrix product wants
  /// with the axis fastest. Those per tensor are also column-major if `like` is defined, and is.
  Tensor empty_codes(c10::SymIntArrayRef values, const at::TensorOptions& options,
                     const Tensor& like) const;
  Tensor empty_scales(c10::SymIntArrayRef values, at::Device device, bool column_major) const;

  /// The library takes tiled scales as padded matrices.
  Tensor as_matrices(const Tensor& scales) const;
  /// And packed codes by the sizes of their values.
  std::optional<Reinterpretation> unpacked(at::IntArrayRef values) const;

 private:
  /// The extent of a block that spans its dim.
  static constexpr int whole = 0;

  struct Facts {
    at::ScalarType codes;
    at::ScalarType scales = at::kFloat8_e8m0fnu;
    int block = 32;
    /// The type of elements that are packed into bytes.
    kernels::DataType packed = kernels::DataType::unset;
  };

  static Facts facts_of(kernels::BlockFormat format);
  bool is_per_tensor() const;
  std::int64_t axis_in(std::int64_t rank) const;

  Facts facts_;
  std::int64_t axis_;
};

/// Checkpoints leave the extents of 1 out of a scale for each row or for the tensor. This gives
/// such scales their `sizes`, and leaves any others as they are.
Tensor unsqueezed(const Tensor& scales, at::IntArrayRef sizes);

}  // namespace libkernels
