// From a fold's last partial to y and the indices.
#pragma once

#include "kernels/common/numbers.hpp"
#include "kernels/reduce/folds.hpp"
#include "kernels/reduce/launch.hpp"

#include <cstdint>

namespace kernels::detail::reduce {

template <class Real>
KERNELS_DEVICE Real count_behind(const Results& results, int64_t output) {
  if (results.sequences.kind == Sequences::Kind::none) return static_cast<Real>(results.count);
  const int64_t sample = results.outputs_per_sample.divide(output).quotient;
  return static_cast<Real>(results.sequences.length(sample));
}

KERNELS_DEVICE void write_index(const Results& results, int64_t offset, int64_t index) {
  if (results.indices_are_i64) {
    static_cast<int64_t*>(results.indices)[offset] = index;
  } else {
    static_cast<std::int32_t*>(results.indices)[offset] = static_cast<std::int32_t>(index);
  }
}

struct Destination {
  int64_t output;
  int64_t y_offset;
  int64_t indices_offset;
};

KERNELS_DEVICE Destination destination_of(const Results& results, int64_t output) {
  return {output, results.y_offset(output),
          results.indices != nullptr ? results.indices_offset(output) : 0};
}

template <class Real>
KERNELS_DEVICE void write(const Results& results, const Destination& to,
                          const Outcome<Real>& outcome) {
  if (results.indices != nullptr) write_index(results, to.indices_offset, outcome.index);
  if (results.y == nullptr) return;

  Real value = outcome.value;
  if (results.average) value /= count_behind<Real>(results, to.output);
  value *= static_cast<Real>(results.alpha);

  const auto beta = static_cast<Real>(results.beta);
  const auto blend = [&](auto type) {
    using Out = decltype(type);
    Out& y = static_cast<Out*>(results.y)[to.y_offset];
    y = narrow<Out>(beta == 0 ? value : value + beta * widen<Real>(y));
  };
  // Any other type of y makes the arithmetic wide.
  if constexpr (sizeof(Real) == 4) {
    with_float_type(results.y_type, blend);
  } else {
    with_number_type(results.y_type, blend);
  }
}

template <class T, class Real>
KERNELS_DEVICE T plain_result(const Results& results, Real value) {
  if (results.average) value /= static_cast<Real>(results.count);
  return narrow<T>(value * static_cast<Real>(results.alpha));
}

/// T is x's type.
template <class T, class Fold>
KERNELS_DEVICE void write_plain(const Results& results, int64_t output,
                                const Outcome<typename Fold::Real>& outcome) {
  static_cast<T*>(results.y)[output] = plain_result<T>(results, outcome.value);
  if constexpr (Fold::kind == FoldKind::indexed_extreme)
    write_index(results, output, outcome.index);
}

/// Where a second kernel merges the partials, it may set itself up while this one runs.
KERNELS_DEVICE void start_merge_early(const Job& job) {
  if (job.partials.splits > 1) platform::launch_dependents();
}

/// Takes a block's result for one output.
template <class T, class Fold>
KERNELS_DEVICE void deliver(const Job& job, const Fold& fold, int split, int64_t output,
                            const typename Fold::Partial& partial) {
  if (const Partials& partials = job.partials; partials.splits > 1) {
    static_cast<typename Fold::Partial*>(
        partials.data)[split * partials.outputs + static_cast<int>(output)] = partial;
    return;
  }
  const auto outcome = fold.finish(partial);
  if (job.results.plain) return write_plain<T, Fold>(job.results, output, outcome);
  write(job.results, destination_of(job.results, output), outcome);
}

}  // namespace kernels::detail::reduce
