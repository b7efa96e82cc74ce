// Fields by their dotted names, as lists of the C API's three types. The functions throw Error.
#pragma once

#include <kernels/kernels.h>
#include <kernels/document.hpp>

#include <cstdint>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

namespace kernels::c {

using Integers = std::vector<std::int64_t>;
using Reals = std::vector<double>;
using Characters = std::vector<char>;
/// An attribute's index is its kernels_type.
using Attribute = std::variant<Integers, Reals, Characters>;
static_assert(std::is_same_v<std::variant_alternative_t<KERNELS_INT64, Attribute>, Integers>);
static_assert(std::is_same_v<std::variant_alternative_t<KERNELS_DOUBLE, Attribute>, Reals>);
static_assert(std::is_same_v<std::variant_alternative_t<KERNELS_CHAR, Attribute>, Characters>);

/// "operations[2].mode" names a field of the third operation, and "mode" that of the first.
Attribute get(const Document& document, std::string_view name);
Attribute get(const PlanOptions& options, std::string_view name);

void set(Document& document, std::string_view name, const Attribute& attribute);
void set(PlanOptions& options, std::string_view name, const Attribute& attribute);

/// Refuses elements of another type than the attribute's own.
void require_type(const Attribute& own, std::size_t given_type);

}  // namespace kernels::c
