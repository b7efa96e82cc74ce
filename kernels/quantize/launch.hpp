// The quantization kernels as the host sees them.
#pragma once

#include <kernels/quantization.hpp>

#include "kernels/common/indexer.hpp"
#include "kernels/platform/launch.hpp"

#include <cstdint>

namespace kernels::detail::quantize {

using platform::block_threads;

/// Elements per scale.
inline constexpr int mx_block = 32;
/// A piece is the elements that a lane converts together: whole bytes at 4, 6 or 8 bits each.
inline constexpr int piece_elements = 8;
inline constexpr int lanes_per_block_log2 = 2;
inline constexpr int lanes_per_block = 1 << lanes_per_block_log2;
static_assert(lanes_per_block * piece_elements == mx_block);
inline constexpr int pieces_per_lane = 4;

/// Rows with blocks along them, in three tensors: the wide values, their codes and their scales.
/// A group of adjacent lanes takes one stretch of one row.
struct BlockRows {
  int64_t rows = 0;
  int64_t length = 0;
  /// Lanes per group, as a power of two.
  int lanes_log2 = 0;
  Divider stretches_per_row;
  int64_t value_stride = 0;
  int64_t scale_stride = 0;
  /// Whether a whole piece is contiguous and aligned. It depends on the call's pointers too.
  bool values_aligned = false;
  bool codes_aligned = false;
  Indexer value_offset;
  /// In bytes.
  Indexer code_offset;
  Indexer scale_offset;

  constexpr int64_t blocks() const {
    return ceil_div(rows * stretches_per_row.divisor(), block_threads >> lanes_log2);
  }
};

/// Picks a kernel.
struct Variant {
  DataType value = DataType::f32;
  DataType element = DataType::e4m3;
};

struct EncodeArgs {
  BlockRows shape;
  const void* values = nullptr;
  std::uint8_t* codes = nullptr;
  std::uint8_t* scales = nullptr;
  ScaleRounding rounding = ScaleRounding::rceil;
};

struct DecodeArgs {
  BlockRows shape;
  void* values = nullptr;
  const std::uint8_t* codes = nullptr;
  const std::uint8_t* scales = nullptr;
};

void launch(const Variant& variant, const EncodeArgs& args, void* stream);
void launch(const Variant& variant, const DecodeArgs& args, void* stream);

}  // namespace kernels::detail::quantize
