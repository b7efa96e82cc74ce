// The reduction kernels as the host sees them.
#pragma once

#include <kernels/tensor.hpp>

#include "kernels/reduce/box_shapes.hpp"
#include "kernels/reduce/params.hpp"
#include "kernels/reduce/shapes.hpp"

#include <cstddef>
#include <cstdint>

namespace kernels::detail::reduce {

enum class FoldKind : std::uint8_t { sum, norm2, product, extreme, indexed_extreme };

/// The compile-time choices that pick a kernel.
struct Variant {
  DataType input = DataType::f32;
  /// Whether the arithmetic is f64 with 64-bit indices, rather than f32 with 32-bit ones.
  bool accumulate_f64 = false;
  FoldKind fold = FoldKind::sum;

  constexpr std::size_t partial_bytes() const {
    const std::size_t real = accumulate_f64 ? 8 : 4;
    if (fold == FoldKind::product) return 16;
    return fold == FoldKind::sum || fold == FoldKind::extreme ? real : 2 * real;
  }
};

enum class TraversalKind : std::uint8_t { rows, columns, tiles, periodic };

/// Tiles size their boxes for this many resident blocks per compute unit.
inline constexpr int tile_blocks = 5;

/// The resident blocks per compute unit on NVIDIA: the most that leave a thread enough registers.
constexpr int resident_blocks(TraversalKind traversal, int element_bytes, bool accumulate_f64,
                              FoldKind fold) {
  const bool widened = accumulate_f64 && element_bytes < 8;
  if (traversal == TraversalKind::tiles) return accumulate_f64 ? tile_blocks - 1 : tile_blocks;
  if (widened) return 2;

  const bool large_state =
      fold == FoldKind::norm2 || fold == FoldKind::product ||
      (fold == FoldKind::indexed_extreme && traversal == TraversalKind::columns);
  return traversal != TraversalKind::rows && element_bytes == 2 && large_state ? 3 : 4;
}

void launch(const Variant& variant, const Rows& shape, const Params& params, void* stream);
void launch(const Variant& variant, const Columns& shape, const Params& params, void* stream);
void launch(const Variant& variant, const Tiles& shape, const Params& params, void* stream);
void launch(const Variant& variant, const SmallTiles& shape, const Params& params, void* stream);
void launch(const Variant& variant, const PeriodicTiles& shape, const Params& params, void* stream);
/// Launches the second pass, which follows any traversal that had more than one split.
void launch_merge(const Variant& variant, const Params& params, void* stream);

}  // namespace kernels::detail::reduce
