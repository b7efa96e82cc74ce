// Chooses a traversal from x's fastest axis and the reduce size. docs/architecture.md has the rules
// as a table.
#pragma once

#include "kernels/reduce/launch.hpp"
#include "src/reduce/rows_and_columns.hpp"

#include <variant>

namespace kernels::detail::reduce {

using Shape = std::variant<Rows, Columns, Tiles, SmallTiles, PeriodicTiles>;

/// `axes` are merged, and there is at least one. The shape has one split.
Shape choose_traversal(const Axes& axes, const Variant& variant, const Tuning& tuning);

}  // namespace kernels::detail::reduce
