#include "src/reduce/variant.hpp"

#include "src/core/tensors.hpp"
#include "src/reduce/modes.hpp"

namespace kernels::detail::reduce {
namespace {

FoldKind fold_of(const ReductionDescriptor& d) {
  switch (d.mode) {
    case ReduceMode::norm2:
    case ReduceMode::sum_squares: return FoldKind::sum_squares;
    case ReduceMode::mul:
    case ReduceMode::mul_no_zeros: return FoldKind::product;
    case ReduceMode::min:
    case ReduceMode::max:
    case ReduceMode::amax: return d.indices ? FoldKind::indexed_extreme : FoldKind::extreme;
    case ReduceMode::logsumexp: return FoldKind::logsumexp;
    case ReduceMode::variance: return FoldKind::variance;
    case ReduceMode::unset:
    case ReduceMode::add:
    case ReduceMode::avg:
    case ReduceMode::norm1: break;
  }
  return FoldKind::sum;
}

DataType arithmetic_for(const ReductionDescriptor& d, FoldKind fold, int64_t reduce_size,
                        const Tuning& tuning) {
  const bool is_huge = reduce_size > tuning.max_narrow_reduce_size;
  const DataType x = d.x.data_type();
  // These two folds count elements in as many bits as their arithmetic has.
  const bool counts_far =
      (fold == FoldKind::indexed_extreme || fold == FoldKind::variance) && is_huge;
  if (!is_integer(x)) return counts_far ? DataType::f64 : d.compute_type;

  // Where integers cannot wrap, they are at least as precise as f64, and faster.
  if (selects(d.mode)) return counts_far || x == DataType::i64 ? DataType::i64 : DataType::i32;
  if (fold != FoldKind::sum) return d.compute_type;
  if (element_bytes(x) == 1)
    return reduce_size <= tuning.max_narrow_reduce_size / 256 ? DataType::i32 : DataType::i64;
  return x == DataType::i32 && !is_huge ? DataType::i64 : d.compute_type;
}

}  // namespace

Variant variant_for(const ReductionDescriptor& d, int64_t reduce_size, const Tuning& tuning) {
  const DataType x = d.x.data_type();
  const FoldKind fold = fold_of(d);
  return {.input = element_bytes(x) == 1 ? DataType::u8 : x,
          .arithmetic = arithmetic_for(d, fold, reduce_size, tuning),
          .fold = fold};
}

FoldOptions fold_options_for(const ReductionDescriptor& d) {
  return {.magnitude = d.mode == ReduceMode::amax || d.mode == ReduceMode::norm1,
          .negate = d.mode == ReduceMode::min,
          .skip_zeros = d.mode == ReduceMode::mul_no_zeros,
          .ignore_nan = d.nan == NanPolicy::ignore,
          .square_root = d.mode == ReduceMode::norm2,
          .bytes_are_signed = d.x.data_type() == DataType::i8,
          .bytes_are_bool = d.x.data_type() == DataType::boolean};
}

}  // namespace kernels::detail::reduce
