#pragma once

#include <kernels/reduction.hpp>

#include "src/core/descriptor.hpp"

#include <tuple>

namespace kernels::detail {

template <class D>
constexpr auto reduction_fields() {
  using A = typename D::Arguments;
  return std::tuple{Setting{"mode", &D::mode},
                    Operand{"x", &D::x, &A::x, Access::read, InPlace::data},
                    Operand{"y", &D::y, &A::y, Access::update, InPlace::data, &D::indices_only},
                    Operand{"indices", &D::indices, &A::indices, Access::write},
                    Setting{"indices_only", &D::indices_only},
                    Setting{"nan", &D::nan},
                    Setting{"compute_type", &D::compute_type},
                    Setting{"name", &D::name}};
}

template <class D>
constexpr auto variance_fields() {
  return std::tuple{Setting{"correction", &D::correction},
                    Operand{"mean", &D::mean, &D::Arguments::mean, Access::write}};
}

template <>
struct Fields<ReductionDescriptor> {
  static constexpr auto all =
      std::tuple_cat(reduction_fields<ReductionDescriptor>(),
                     std::tuple{Setting{"axes", &ReductionDescriptor::axes}},
                     variance_fields<ReductionDescriptor>());
};

template <>
struct Fields<SeqReductionDescriptor> {
  using D = SeqReductionDescriptor;
  static constexpr auto all =
      std::tuple_cat(reduction_fields<D>(),
                     std::tuple{Operand{"table", &D::table, &D::Arguments::table, Access::read}},
                     variance_fields<D>());
};

KERNELS_DECLARE_DESCRIPTOR(ReductionDescriptor);
KERNELS_DECLARE_DESCRIPTOR(SeqReductionDescriptor);
template <>
void check_scalars(const ReductionDescriptor& descriptor, const ReductionArguments& arguments);
template <>
void check_scalars(const SeqReductionDescriptor& descriptor,
                   const SeqReductionArguments& arguments);

/// Whether y's type is unset where x's cannot stand in for it. A wider default would overrun the
/// buffer of a caller who expects x's, so the caller must choose.
bool needs_output_type(const ReductionDescriptor& d);

/// The same reduction of a batch in which every sample has the maximum length.
ReductionDescriptor at_full_length(const SeqReductionDescriptor& descriptor);

}  // namespace kernels::detail
