// A call's pointers and scalars, as the reduction kernels take them.
#pragma once

#include <kernels/tensor.hpp>

#include "kernels/common/indexer.hpp"
#include "kernels/reduce/sequences.hpp"

namespace kernels::detail::reduce {

/// The options that turn the five folds into the nine modes.
struct FoldOptions {
  bool magnitude = false;
  bool negate = false;
  bool skip_zeros = false;
  bool ignore_nan = false;
};

/// What turns a fold's result into y and the indices. Outputs are numbered in x's memory order.
struct Epilogue {
  /// Either pointer may be null.
  void* y = nullptr;
  void* indices = nullptr;
  DataType y_type = DataType::f32;
  bool indices_are_i64 = false;
  bool average = false;
  /// The common case: y has x's type, y and the indices hold the outputs in their order, beta is 0,
  /// and all outputs have the same count.
  bool plain = false;
  double alpha = 1;
  double beta = 0;
  /// What an average divides by, unless each sample has a length of its own.
  double count = 0;
  Sequences sequences;
  Divider outputs_per_sample;
  Indexer y_offset;
  Indexer indices_offset;
};

/// A thread of the second pass has this many loads in flight at once.
inline constexpr int merge_loads = 8;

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
