// The epilogue, from a fold's last partial to the outputs: the average or the variance's
// correction, alpha and beta, and the cast.
#pragma once

#include "kernels/common/numbers.hpp"
#include "kernels/reduce/folds/fold.hpp"
#include "kernels/reduce/launch.hpp"

#include <cstdint>
#include <type_traits>

namespace kernels::detail::reduce {

KERNELS_DEVICE double reduce_size_of(const Epilogue& epilogue, int64_t output) {
  if (epilogue.sequences.kind == Sequences::Kind::none) return epilogue.count;
  const int64_t sample = epilogue.outputs_per_sample.divide(output).quotient;
  return static_cast<double>(epilogue.sequences.length(sample));
}

/// Applies alpha, and the count where the mode divides by it.
template <class Fold, class Real, class Count>
KERNELS_DEVICE Real scaled(const Epilogue& epilogue, Real value, const Count& count) {
  if constexpr (Fold::kind == FoldKind::variance) {
    const double freedom = count() - epilogue.correction;
    value *= static_cast<Real>(count()) / static_cast<Real>(freedom > 0 ? freedom : 0);
  } else if constexpr (Fold::kind == FoldKind::sum) {
    if (epilogue.average) value /= static_cast<Real>(count());
  }
  return value * static_cast<Real>(epilogue.alpha);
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
  int64_t second_offset;
};

template <class Fold>
KERNELS_DEVICE Destination destination_of(const Epilogue& epilogue, int64_t output) {
  constexpr bool has_second =
      Fold::kind == FoldKind::indexed_extreme || Fold::kind == FoldKind::variance;
  return {output, epilogue.y_offset(output), has_second ? epilogue.second_offset(output) : 0};
}

template <class Fold, class Real>
KERNELS_DEVICE void write_floats(const Epilogue& epilogue, const Destination& to,
                                 const Result<Real>& result) {
  const Real value =
      scaled<Fold>(epilogue, result.value, [&] { return reduce_size_of(epilogue, to.output); });
  const auto beta = static_cast<Real>(epilogue.beta);
  const auto blend = [&](auto type) {
    using Out = decltype(type);
    Out& y = static_cast<Out*>(epilogue.y)[to.y_offset];
    y = narrow<Out>(beta == 0 ? value : value + beta * widen<Real>(y));
    if (Fold::kind == FoldKind::variance && epilogue.mean != nullptr)
      static_cast<Out*>(epilogue.mean)[to.second_offset] = narrow<Out>(result.mean);
  };
  // Any other type of y makes the arithmetic f64.
  if constexpr (sizeof(Real) == 4) {
    with_float_type(epilogue.y_type, blend);
  } else {
    with_number_type(epilogue.y_type, blend);
  }
}

template <class Fold>
KERNELS_DEVICE void write_integer(const Params& params, const Destination& to, int64_t value) {
  const Epilogue& epilogue = params.epilogue;
  // No integer stands for the infinity that is the least or the greatest of nothing.
  const bool is_infinite =
      (Fold::kind == FoldKind::extreme || Fold::kind == FoldKind::indexed_extreme) &&
      !params.options.magnitude && reduce_size_of(epilogue, to.output) == 0;
  if (epilogue.exact && !is_infinite) {
    return with_integer_type(epilogue.y_type, [&](auto type) {
      static_cast<decltype(type)*>(epilogue.y)[to.y_offset] = narrow<decltype(type)>(value);
    });
  }
  const double infinite = params.options.negate ? infinity<double>() : -infinity<double>();
  write_floats<Fold, double>(epilogue, to, {is_infinite ? infinite : static_cast<double>(value)});
}

template <class Fold, class Value>
KERNELS_DEVICE void write(const Params& params, const Destination& to,
                          const Result<Value>& result) {
  if constexpr (Fold::kind == FoldKind::indexed_extreme) {
    write_index(params.epilogue, to.second_offset, result.index);
    if (params.epilogue.y == nullptr) return;
  }
  if constexpr (std::is_integral_v<Value>) {
    write_integer<Fold>(params, to, result.value);
  } else {
    write_floats<Fold>(params.epilogue, to, result);
  }
}

/// Whether `plain` can hold. T is the type of x.
template <class T, class Fold>
inline constexpr bool can_be_plain = !std::is_integral_v<T> || Fold::kind == FoldKind::extreme ||
                                     Fold::kind == FoldKind::indexed_extreme;

template <class T, class Fold, class Value>
KERNELS_DEVICE T plain_result(const Epilogue& epilogue, Value value) {
  if constexpr (std::is_integral_v<Value>) {
    return static_cast<T>(value);
  } else {
    return narrow<T>(scaled<Fold>(epilogue, value, [&] { return epilogue.count; }));
  }
}

/// The epilogue where `plain` holds. T is the type of x and y.
template <class T, class Fold, class Value>
KERNELS_DEVICE void write_plain(const Epilogue& epilogue, int64_t output,
                                const Result<Value>& result) {
  static_cast<T*>(epilogue.y)[output] = plain_result<T, Fold>(epilogue, result.value);
  if constexpr (Fold::kind == FoldKind::indexed_extreme)
    write_index(epilogue, output, result.index);
}

/// Stores an output, from the partial of all its elements.
template <class T, class Fold>
KERNELS_DEVICE void store_output(const Params& params, const Fold& fold, int64_t output,
                                 const typename Fold::Partial& total) {
  const auto result = fold.finish(total);
  if (can_be_plain<T, Fold> && params.epilogue.plain)
    return write_plain<T, Fold>(params.epilogue, output, result);
  write<Fold>(params, destination_of<Fold>(params.epilogue, output), result);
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
  const Partials& partials = params.partials;
  if (partials.splits <= 1) return store_output<T>(params, fold, output, partial);
  static_cast<typename Fold::Partial*>(
      partials.data)[split * partials.outputs + static_cast<int>(output)] = partial;
}

}  // namespace kernels::detail::reduce
