// Turns a Variant into the types of its kernel.
#pragma once

#include "kernels/common/numbers.hpp"
#include "kernels/reduce/folds/extreme.hpp"
#include "kernels/reduce/folds/integers.hpp"
#include "kernels/reduce/folds/logsumexp.hpp"
#include "kernels/reduce/folds/product.hpp"
#include "kernels/reduce/folds/sum.hpp"
#include "kernels/reduce/folds/sum_squares.hpp"
#include "kernels/reduce/folds/variance.hpp"
#include "kernels/reduce/launch.hpp"
#include "kernels/reduce/typed_fold.hpp"

#include <cstdint>
#include <type_traits>

namespace kernels::detail::reduce {

template <class Shape>
struct Args {
  Shape shape;
  Params params;
};

template <TraversalKind traversal, class T, class Fold>
inline constexpr int resident =
    platform::streaming_blocks(variant_of<T, Fold>.resident_blocks(traversal));

/// Calls `visit(std::type_identity<Fold>)` for the fold among `Folds` that the variant names.
template <class... Folds, class Visit>
void with_fold_among(const Variant& variant, const Visit& visit) {
  static_assert(
      ((sizeof(typename Folds::Partial) == variant_of<float, Folds>.partial_bytes()) && ...));
  ((type_of<typename Folds::Real> == variant.arithmetic && Folds::kind == variant.fold
        ? visit(std::type_identity<Folds>{})
        : void()),
   ...);
}

template <class Real, class Visit>
void with_float_fold(const Variant& variant, const Visit& visit) {
  with_fold_among<Sum<Real>, SumSquares<Real>, Product<Real>, Extreme<Real>, IndexedExtreme<Real>,
                  LogSumExp<Real>, Variance<Real>>(variant, visit);
}

template <class Visit>
void with_fold(const Variant& variant, const Visit& visit) {
  with_float_fold<float>(variant, visit);
  with_float_fold<double>(variant, visit);
  with_fold_among<IntegerSum<std::int32_t>, IntegerSum<int64_t>, IntegerSumSquares, IntegerProduct,
                  Extreme<std::int32_t>, Extreme<int64_t>, IndexedExtreme<std::int32_t>,
                  IndexedExtreme<int64_t>>(variant, visit);
}

/// Calls `visit(T, std::type_identity<Fold>)`. Only the variants that are `compiled` get a kernel.
template <bool (Variant::*compiled)() const, class Visit>
void with_kernel_types(const Variant& variant, const Visit& visit) {
  platform::debug_assert(variant.has_kernels() && (variant.*compiled)());
  with_number_type(variant.input, [&](auto element) {
    with_fold(variant, [&](auto fold) {
      using T = std::conditional_t<sizeof(element) == 1, Byte, decltype(element)>;
      constexpr Variant known = variant_of<T, typename decltype(fold)::type>;
      if constexpr (known.has_kernels() && (known.*compiled)()) visit(T{}, fold);
    });
  });
}

}  // namespace kernels::detail::reduce
