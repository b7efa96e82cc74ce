// A tensor of codes with its scales, as kernels read or write it.
#pragma once

#include <kernels/quantization.hpp>

#include "kernels/common/loads.hpp"
#include "kernels/formats/geometry.hpp"

#include <cstdint>

namespace kernels::detail {

/// A thread converts a vector of 8 elements together, which is whole bytes at 4, 6 or 8 bits each.
inline constexpr int vec_size_log2 = 3;
inline constexpr int vec_size = 1 << vec_size_log2;

/// The bytes that codes are moved in, where they are aligned for that.
constexpr int code_word_bytes(int bits) { return bits == 4 ? 4 : 8; }

/// How a scale follows from its scale block's amax, the greatest magnitude.
struct Scaling {
  DataType type = DataType::e8m0;
  ScaleRounding rounding = ScaleRounding::rceil;
  bool power_of_two = false;
  /// A null tensor scale stands for 1.
  const float* tensor_scale = nullptr;
};

/// Codes with their scales.
struct QuantizedTensor {
  DataType element = DataType::e4m3;
  Scaling scaling;
  /// Whether every row of codes starts on a word.
  bool aligned = false;
  std::uint8_t* codes = nullptr;
  void* scales = nullptr;
  /// The dim that the codes are packed along.
  int pack_dim = 0;
  Geometry geometry;
  Padding padding;
};

constexpr int64_t padding_grid_size(const QuantizedTensor& quantized) {
  return ceil_div(quantized.padding.count, block_threads);
}

}  // namespace kernels::detail
