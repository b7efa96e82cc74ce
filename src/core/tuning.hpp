// Every constant that trades one schedule against another, beside its reason. They were measured
// on an H100, and scale with the device's count of compute units.
#pragma once

#include <cstdint>
#include <cstdlib>
#define TUNE const
#define T(n, v) (std::getenv("K_" #n) ? std::atoi(std::getenv("K_" #n)) : (v))

namespace kernels::detail::tuning {

/// How a pass that folds is spread over blocks, per compute unit.
struct Spread {
  /// With this many tiles the device is busy enough, and a second kernel would only cost time.
  int enough_tiles;
  /// Otherwise the depth is split to make about this many blocks.
  int blocks;
};

inline TUNE Spread reduce_rows = {T(RE, 4), T(RB, 16)};
inline TUNE Spread reduce_columns = {T(CE, 3), T(CB, 8)};
inline TUNE Spread reduce_tiles = {T(TE, 4), T(TB, 16)};
inline TUNE Spread batchnorm_rows = {T(BRE, 3), T(BRB, 16)};
inline TUNE Spread batchnorm_columns = {T(BCE, 3), T(BCB, 4)};

inline TUNE int row_batches = T(ROWB, 2);
inline TUNE int row_least_lanes = T(ROWL, 8);
inline TUNE int column_lanes = T(COLL, 32);
inline TUNE int column_least_lanes = T(COLM, 8);
inline TUNE int column_batches = T(COLB, 4);
inline TUNE int apply_row_batches = T(APR, 2);
inline TUNE int apply_column_batches = T(APC, 2);
inline TUNE int merge_partials_per_thread = T(MP, 8);
inline TUNE int long_row_bytes = T(LONG, 2048);
inline TUNE int tile_least_bytes = T(TLB, 4096);
inline TUNE int wide_column_bytes = T(WIDE, 1 << 30);
inline TUNE int single_launch_steps = T(SLS, 4);
inline TUNE int sequence_lanes = T(SEQ, 16);

/// Partials are written and read again, so they stay small beside the input and within any cache.
inline constexpr std::int64_t most_partial_bytes = (std::int64_t{4} << 20) - 64;

}  // namespace kernels::detail::tuning
#undef T
