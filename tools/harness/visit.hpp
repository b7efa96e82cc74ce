// Reaches into a problem whose kind is not known. Each use is compiled for every kind.
#pragma once

#include "src/document/kinds.hpp"
#include "tools/harness/problem.hpp"

namespace kernels::tools {

/// Returns `visit(call)`.
template <std::size_t first = 0, class Visit>
auto with_call(const Problem& problem, const Visit& visit) {
  using Kinds = decltype(detail::kinds);
  const auto* call = problem.as<typename std::tuple_element_t<first, Kinds>::Descriptor>();
  if constexpr (first + 1 < std::tuple_size_v<Kinds>) {
    if (call == nullptr) return with_call<first + 1>(problem, visit);
  }
  return visit(*call);
}

}  // namespace kernels::tools
