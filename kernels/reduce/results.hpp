// From a fold's last partial to y and the indices.
#pragma once

#include "kernels/common/numbers.hpp"
#include "kernels/common/partials.hpp"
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

template <class Real>
KERNELS_DEVICE void write(const Results& results, int64_t output, const Outcome<Real>& outcome) {
  if (results.indices != nullptr) {
    const int64_t offset = results.indices_offset(output);
    if (results.indices_are_i64) {
      static_cast<int64_t*>(results.indices)[offset] = outcome.index;
    } else {
      static_cast<std::int32_t*>(results.indices)[offset] =
          static_cast<std::int32_t>(outcome.index);
    }
  }
  if (results.y == nullptr) return;

  Real value = outcome.value;
  if (results.average) value /= count_behind<Real>(results, output);
  value *= static_cast<Real>(results.alpha);
  const int64_t offset = results.y_offset(output);
  const auto beta = static_cast<Real>(results.beta);
  const auto blend = [&](auto type) {
    using Out = decltype(type);
    Out& y = static_cast<Out*>(results.y)[offset];
    y = narrow<Out>(beta == 0 ? value : value + beta * widen<Real>(y));
  };
  // Any other type of y makes the arithmetic wide.
  if constexpr (sizeof(Real) == 4) {
    with_float_type(results.y_type, blend);
  } else {
    with_number_type(results.y_type, blend);
  }
}

/// Takes a block's result for one output.
template <class Fold>
KERNELS_DEVICE void deliver(const Job& job, const Fold& fold, int64_t split, int64_t output,
                            const typename Fold::Partial& partial) {
  if (job.partials.splits > 1) {
    keep_partial(job.partials, split, output, partial);
  } else {
    write(job.results, output, fold.finish(partial));
  }
}

}  // namespace kernels::detail::reduce
