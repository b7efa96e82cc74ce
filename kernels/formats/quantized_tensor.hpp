// A tensor of codes with its scales, as kernels read or write it.
#pragma once

#include <kernels/quantization.hpp>

#include "kernels/common/loads.hpp"
#include "kernels/formats/geometry.hpp"

#include <cstdint>
#include <limits>

namespace kernels::detail {

/// A thread converts a vector of 8 elements together, which is whole bytes at 4, 6 or 8 bits each.
inline constexpr int vec_size_log2 = 3;
inline constexpr int vec_size = 1 << vec_size_log2;

/// The bytes that codes are moved in, where they are aligned for that.
constexpr int code_word_bytes(int bits) { return bits == 4 ? 4 : 8; }

/// What a kernel that quantizes does about the scales. Scale blocks that no one thread block can
/// hold take one pass to accumulate them, and another that loads them.
enum class ScaleStage : std::uint8_t {
  compute,     ///< It has whole scale blocks, and stores their scales.
  accumulate,  ///< It raises each scale, from 0, to what its own part needs. It encodes nothing.
  load,        ///< They are given, or accumulated.
};

/// How a scale follows from its scale block's amax, the greatest magnitude.
struct Scaling {
  DataType type = DataType::e8m0;
  ScaleStage stage = ScaleStage::compute;
  bool power_of_two = false;
  /// Whether the first given scale stands for all.
  bool broadcasts_given = false;
  /// The greatest magnitude of an element.
  float max_value = 0;
  float amax_upper_bound = std::numeric_limits<float>::infinity();
  /// The rules for e8m0 scales differ only in which mantissas raise the exponent: those that carry
  /// into it when this is added.
  int rounding_addend = 0;
  /// A null tensor scale stands for 1.
  const float* tensor_scale = nullptr;
  const float* given_scales = nullptr;

  /// Whether the kernel before is of the same call, so that x can be loaded before that has ended.
  constexpr bool follows_own_pass() const {
    return stage != ScaleStage::compute && given_scales == nullptr;
  }
};

/// The least tensor scale t for which 1 / t / s is finite under every e4m3 scale s.
inline constexpr float min_tensor_scale = 0x1p-120F;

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
  int64_t scale_bytes = 0;
};

constexpr int64_t padding_grid_size(const QuantizedTensor& quantized) {
  return ceil_div(quantized.padding.count, block_threads);
}

}  // namespace kernels::detail
