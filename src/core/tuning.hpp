// Every constant that trades one schedule against another, beside its reason. They were measured
// on an H100, and scale with the device's count of compute units.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <vector>
#include <string>

namespace kernels::detail::tuning {

struct Knob { int* at; std::string name; int value; };
inline std::vector<Knob>& knobs() { static std::vector<Knob> k; return k; }
inline int knob(int* at, const char* n, int v) { knobs().push_back({at, n, v}); auto e = std::getenv((std::string("K_") + n).c_str()); return e ? std::atoi(e) : v; }
/// How a pass that folds is spread over blocks, per compute unit.
struct Spread {
  /// With this many tiles the device is busy enough, and a second kernel would only cost time.
  int enough_tiles;
  /// Otherwise the depth is split to make about this many blocks.
  int blocks;
};

inline Spread reduce_rows = {knob(&reduce_rows.enough_tiles, "RE", 4), knob(&reduce_rows.blocks, "RB", 16)};
inline Spread reduce_columns = {knob(&reduce_columns.enough_tiles, "CE", 3), knob(&reduce_columns.blocks, "CB", 8)};
inline Spread reduce_tiles = {knob(&reduce_tiles.enough_tiles, "TE", 4), knob(&reduce_tiles.blocks, "TB", 16)};
inline Spread batchnorm_rows = {knob(&batchnorm_rows.enough_tiles, "BRE", 3), knob(&batchnorm_rows.blocks, "BRB", 16)};
inline Spread batchnorm_columns = {knob(&batchnorm_columns.enough_tiles, "BCE", 3), knob(&batchnorm_columns.blocks, "BCB", 4)};

inline int row_batches = knob(&row_batches, "ROWB", 2);
inline int row_least_lanes = knob(&row_least_lanes, "ROWL", 8);
inline int column_lanes = knob(&column_lanes, "COLL", 32);
inline int column_least_lanes = knob(&column_least_lanes, "COLM", 8);
inline int column_batches = knob(&column_batches, "COLB", 4);
inline int apply_row_batches = knob(&apply_row_batches, "APR", 2);
inline int apply_column_batches = knob(&apply_column_batches, "APC", 2);
inline int merge_partials_per_thread = knob(&merge_partials_per_thread, "MP", 8);
inline int long_row_bytes = knob(&long_row_bytes, "LONG", 2048);
inline int tile_least_bytes = knob(&tile_least_bytes, "TLB", 4096);
inline int wide_column_bytes = knob(&wide_column_bytes, "WIDE", 1 << 30);
inline int single_launch_steps = knob(&single_launch_steps, "SLS", 4);
inline int sequence_lanes = knob(&sequence_lanes, "SEQ", 16);

/// Partials are written and read again, so they stay small beside the input and within any cache.
inline constexpr std::int64_t most_partial_bytes = (std::int64_t{4} << 20) - 64;

}  // namespace kernels::detail::tuning
namespace kernels { __attribute__((visibility("default"), weak)) void retune() { for (auto& k : detail::tuning::knobs()) { auto e = std::getenv(("K_" + k.name).c_str()); *k.at = e ? std::atoi(e) : k.value; } } }
