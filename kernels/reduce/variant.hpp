// The compile-time choices that pick a reduction's kernel, and which of them have kernels.
#pragma once

#include <kernels/tensor.hpp>

#include "kernels/common/loads.hpp"

#include <algorithm>
#include <cstdint>

namespace kernels::detail::reduce {

enum class FoldKind : std::uint8_t {
  sum,
  sum_squares,
  product,
  extreme,
  indexed_extreme,
  logsumexp,
  variance,
};

enum class TraversalKind : std::uint8_t { rows, columns, tiles, periodic };

/// Tiles size their boxes for this many resident blocks per compute unit.
inline constexpr int tile_blocks = 5;

struct Variant {
  /// x's type. The kernels of u8 also read i8 and bool.
  DataType input = DataType::f32;
  /// f32, f64, i32 or i64. Indices have as many bits.
  DataType arithmetic = DataType::f32;
  FoldKind fold = FoldKind::sum;

  constexpr int element_bytes() const { return size_of(input); }
  constexpr bool selects() const {
    return fold == FoldKind::extreme || fold == FoldKind::indexed_extreme;
  }

  constexpr bool has_kernels() const {
    if (!is_integer(input)) {
      return arithmetic == DataType::f64 || (arithmetic == DataType::f32 && input != DataType::f64);
    }
    if (arithmetic == DataType::i32) {
      return selects() ? input != DataType::i64 : fold == FoldKind::sum && input == DataType::u8;
    }
    if (arithmetic == DataType::i64) {
      return fold == FoldKind::extreme ? input == DataType::i64 : !is_statistic();
    }
    // A sum of bytes cannot wrap, and so never needs f64.
    return arithmetic == DataType::f64 && !selects() &&
           !(fold == FoldKind::sum && input == DataType::u8);
  }

  /// Whether threads fold the four bytes of a word at once, as in bytes.hpp.
  constexpr bool folds_words() const {
    return input == DataType::u8 && is_integer(arithmetic) &&
           (fold == FoldKind::sum || arithmetic == DataType::i32);
  }

  // A rare variant has only rows and columns, which keeps the library small.

  constexpr bool has_tiles() const {
    return arithmetic == DataType::f32 || folds_words() ||
           (input == DataType::f64 && !is_statistic());
  }

  constexpr bool has_single_pass() const {
    return (arithmetic == DataType::f32 && fold != FoldKind::product) || folds_words();
  }

  /// The elements in a pack of rows or columns: 16 bytes' worth, unless a thread lacks the
  /// registers for as many accumulators.
  constexpr int pack_width() const {
    if (folds_words()) return 16;
    const int width = detail::pack_width(element_bytes());
    return arithmetic == DataType::f64 && is_statistic() ? std::min(width, 4) : width;
  }

  constexpr int partial_bytes() const {
    const int real = size_of(arithmetic);
    switch (fold) {
      case FoldKind::sum:
      case FoldKind::extreme: return real;
      case FoldKind::sum_squares: return is_integer(arithmetic) ? real : 2 * real;
      case FoldKind::product: return is_integer(arithmetic) ? real : 16;
      case FoldKind::indexed_extreme:
      case FoldKind::logsumexp: return 2 * real;
      case FoldKind::variance: break;
    }
    return 4 * real;
  }

  /// The resident blocks per compute unit on NVIDIA: the most that leave a thread enough registers.
  constexpr int resident_blocks(TraversalKind traversal) const {
    const bool is_wide = size_of(arithmetic) == 8;
    if (traversal == TraversalKind::tiles) return is_wide ? tile_blocks - 1 : tile_blocks;
    if (folds_words()) {
      return traversal == TraversalKind::columns && partial_bytes() > 4 ? 3 : 4;
    }
    if (is_wide && (element_bytes() < 8 || is_statistic())) return 2;

    const bool large_state =
        fold == FoldKind::sum_squares || fold == FoldKind::product || is_statistic() ||
        (fold == FoldKind::indexed_extreme && traversal == TraversalKind::columns);
    return traversal != TraversalKind::rows && element_bytes() == 2 && large_state ? 3 : 4;
  }

 private:
  /// Whether the fold needs floating-point arithmetic, and much of it.
  constexpr bool is_statistic() const {
    return fold == FoldKind::logsumexp || fold == FoldKind::variance;
  }

  static constexpr bool is_integer(DataType type) {
    return type == DataType::u8 || type == DataType::i32 || type == DataType::i64;
  }

  static constexpr int size_of(DataType type) {
    if (type == DataType::u8) return 1;
    if (type == DataType::f16 || type == DataType::bf16) return 2;
    return type == DataType::f32 || type == DataType::i32 ? 4 : 8;
  }
};

}  // namespace kernels::detail::reduce
