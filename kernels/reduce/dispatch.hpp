// Turns a Variant into the types of its kernel.
#pragma once

#include "kernels/common/numbers.hpp"
#include "kernels/reduce/folds/extreme.hpp"
#include "kernels/reduce/folds/norm2.hpp"
#include "kernels/reduce/folds/product.hpp"
#include "kernels/reduce/folds/sum.hpp"
#include "kernels/reduce/launch.hpp"

#include <cstdint>
#include <type_traits>

namespace kernels::detail::reduce {

template <class Shape>
struct Args {
  Shape shape;
  Params params;
};

template <TraversalKind traversal, class T, class Fold>
inline constexpr int resident = platform::streaming_blocks(
    resident_blocks(traversal, sizeof(T), sizeof(typename Fold::Real) == 8, Fold::kind));

template <class Fold, class Visit>
void visit_fold(const Visit& visit) {
  static_assert(sizeof(typename Fold::Partial) ==
                Variant{.accumulate_f64 = sizeof(typename Fold::Real) == 8, .fold = Fold::kind}
                    .partial_bytes());
  visit(std::type_identity<Fold>{});
}

/// Calls `visit(std::type_identity<Fold>)`.
template <class Real, class Visit>
void with_fold(FoldKind kind, const Visit& visit) {
  switch (kind) {
    case FoldKind::sum: return visit_fold<Sum<Real>>(visit);
    case FoldKind::norm2: return visit_fold<Norm2<Real>>(visit);
    case FoldKind::product: return visit_fold<Product<Real>>(visit);
    case FoldKind::extreme: return visit_fold<Extreme<Real>>(visit);
    case FoldKind::indexed_extreme: return visit_fold<IndexedExtreme<Real>>(visit);
  }
}

/// Calls `visit(T, std::type_identity<Fold>)`.
template <class Visit>
void with_kernel_types(const Variant& variant, const Visit& visit) {
  with_number_type(variant.input, [&](auto element) {
    using T = decltype(element);
    const auto visit_with_element = [&](auto fold) { visit(element, fold); };
    if constexpr (SmallFloat<T> || std::is_same_v<T, float>) {
      if (!variant.accumulate_f64) return with_fold<float>(variant.fold, visit_with_element);
    }
    // i64 is a type for y alone.
    if constexpr (!std::is_same_v<T, int64_t>) with_fold<double>(variant.fold, visit_with_element);
  });
}

}  // namespace kernels::detail::reduce
