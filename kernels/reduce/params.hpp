// A call's pointers and scalars, as the reduction kernels take them.
#pragma once

#include <kernels/tensor.hpp>

#include "kernels/common/indexer.hpp"
#include "kernels/reduce/sequences.hpp"

namespace kernels::detail::reduce {

/// The options that turn the folds into the modes.
struct FoldOptions {
  bool magnitude = false;
  bool negate = false;
  bool skip_zeros = false;
  bool ignore_nan = false;
  bool square_root = false;
  /// What x's elements are, if they are bytes. With neither, they are u8.
  bool bytes_are_signed = false;
  bool bytes_are_bool = false;
};

/// What turns a fold's result into y and the second output, which is the indices or the mean.
/// Outputs are numbered in x's memory order.
struct Epilogue {
  /// Any of these pointers may be null.
  void* y = nullptr;
  void* indices = nullptr;
  void* mean = nullptr;
  /// Of the mean too.
  DataType y_type = DataType::f32;
  bool indices_are_i64 = false;
  bool average = false;
  /// The common case: y has x's type, y and the indices hold the outputs in their order, beta is 0,
  /// there is no mean, and all outputs have the same count. An integer result is one of x's
  /// elements, and is exact.
  bool plain = false;
  /// Whether an integer result goes to y as an integer. Otherwise it passes through f64.
  bool exact = false;
  double alpha = 1;
  double beta = 0;
  /// The reduce size, unless each sample has a length of its own.
  double count = 0;
  double correction = 0;
  Sequences sequences;
  Divider outputs_per_sample;
  Indexer y_offset;
  Indexer second_offset;
};

/// A thread that merges partials has this many loads in flight at once.
inline constexpr int merge_loads = 8;

/// The partials that a thread of the single pass polls at once, where a tile has so many outputs.
constexpr int polled_at_once(int outputs, int partial_bytes) {
  return outputs == 1 ? 1 : merge_loads * 4 / partial_bytes;
}

/// The partial results of a split reduction, as [splits, outputs], and the grid of the second pass
/// that merges them. They take a few megabytes at most, so an int counts them.
struct Partials {
  void* data = nullptr;
  int outputs = 0;
  int splits = 1;
  /// A block of the second pass is `rows` x `columns` threads, with a column for each output. Both
  /// counts are powers of two.
  int rows = 1;
  int columns_log2 = 0;
  /// How often a thread of the single pass polls.
  int max_spins = 0;

  constexpr int blocks() const { return ceil_div(outputs, 1 << columns_log2); }
};

/// The arguments that every traversal takes.
struct Params {
  const void* x = nullptr;
  FoldOptions options;
  /// With more than one split, blocks write here and skip the epilogue.
  Partials partials;
  Epilogue epilogue;
};

}  // namespace kernels::detail::reduce
