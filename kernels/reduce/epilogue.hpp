// The epilogue, from a fold's last partial to y and the indices: the average, alpha and beta, and
// the cast.
#pragma once

#include "kernels/common/numbers.hpp"
#include "kernels/reduce/folds/fold.hpp"
#include "kernels/reduce/launch.hpp"

#include <cstdint>

namespace kernels::detail::reduce {

template <class Real>
KERNELS_DEVICE Real reduce_size_of(const Epilogue& epilogue, int64_t output) {
  if (epilogue.sequences.kind == Sequences::Kind::none) return static_cast<Real>(epilogue.count);
  const int64_t sample = epilogue.outputs_per_sample.divide(output).quotient;
  return static_cast<Real>(epilogue.sequences.length(sample));
}

KERNELS_DEVICE void write_index(const Epilogue& epilogue, int64_t offset, int64_t index) {
  if (epilogue.indices_are_i64) {
    static_cast<int64_t*>(epilogue.indices)[offset] = index;
  } else {
    static_cast<std::int32_t*>(epilogue.indices)[offset] = static_cast<std::int32_t>(index);
  }
}

struct Destination {
  int64_t output;
  int64_t y_offset;
  int64_t indices_offset;
};

KERNELS_DEVICE Destination destination_of(const Epilogue& epilogue, int64_t output) {
  return {output, epilogue.y_offset(output),
          epilogue.indices != nullptr ? epilogue.indices_offset(output) : 0};
}

template <class Real>
KERNELS_DEVICE void write(const Epilogue& epilogue, const Destination& to,
                          const ValueAndIndex<Real>& result) {
  if (epilogue.indices != nullptr) write_index(epilogue, to.indices_offset, result.index);
  if (epilogue.y == nullptr) return;

  Real value = result.value;
  if (epilogue.average) value /= reduce_size_of<Real>(epilogue, to.output);
  value *= static_cast<Real>(epilogue.alpha);

  const auto beta = static_cast<Real>(epilogue.beta);
  const auto blend = [&](auto type) {
    using Out = decltype(type);
    Out& y = static_cast<Out*>(epilogue.y)[to.y_offset];
    y = narrow<Out>(beta == 0 ? value : value + beta * widen<Real>(y));
  };
  // Any other type of y makes the arithmetic f64.
  if constexpr (sizeof(Real) == 4) {
    with_float_type(epilogue.y_type, blend);
  } else {
    with_number_type(epilogue.y_type, blend);
  }
}

template <class T, class Real>
KERNELS_DEVICE T plain_result(const Epilogue& epilogue, Real value) {
  if (epilogue.average) value /= static_cast<Real>(epilogue.count);
  return narrow<T>(value * static_cast<Real>(epilogue.alpha));
}

/// The epilogue where `plain` holds. T is the type of x and y.
template <class T, class Fold>
KERNELS_DEVICE void write_plain(const Epilogue& epilogue, int64_t output,
                                const ValueAndIndex<typename Fold::Real>& result) {
  static_cast<T*>(epilogue.y)[output] = plain_result<T>(epilogue, result.value);
  if constexpr (Fold::kind == FoldKind::indexed_extreme)
    write_index(epilogue, output, result.index);
}

/// Where a second kernel merges the partials, it may set itself up while this one runs.
KERNELS_DEVICE void start_merge_early(const Params& params) {
  if (params.partials.splits > 1) platform::launch_dependents();
}

/// Stores a block's partial for one output: for the second pass if there is one, and otherwise
/// through the epilogue.
template <class T, class Fold>
KERNELS_DEVICE void store_result(const Params& params, const Fold& fold, int split, int64_t output,
                                 const typename Fold::Partial& partial) {
  if (const Partials& partials = params.partials; partials.splits > 1) {
    static_cast<typename Fold::Partial*>(
        partials.data)[split * partials.outputs + static_cast<int>(output)] = partial;
    return;
  }
  const auto result = fold.finish(partial);
  if (params.epilogue.plain) return write_plain<T, Fold>(params.epilogue, output, result);
  write(params.epilogue, destination_of(params.epilogue, output), result);
}

}  // namespace kernels::detail::reduce
