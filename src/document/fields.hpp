#pragma once

#include "src/document/kinds.hpp"

#include <cstddef>
#include <string>
#include <tuple>

namespace kernels::detail {

template <>
struct Fields<Document> {
  static constexpr std::tuple all{Setting{"operations", &Document::operations},
                                  Setting{"virtual_uids", &Document::virtual_uids},
                                  Setting{"name", &Document::name}};
};

KERNELS_DECLARE_DESCRIPTOR(Document);

inline std::string place_of_operation(std::size_t index) {
  return "operations[" + std::to_string(index) + ']';
}

/// Calls `visit(operation)` on each, and names it in any refusal.
template <class Operations, class Visit>
void for_each_operation(Operations& operations, const Visit& visit) {
  for (std::size_t i = 0; i < operations.size(); ++i) {
    try {
      visit(operations[i]);
    } catch (const Error& error) {
      refuse_at(place_of_operation(i), error);
    }
  }
}

/// `validate`, for the descriptor and the scalars.
void check_operation(const Operation& operation);
/// `check_support`, for a complete operation.
void check_operation_support(const Operation& operation);
Result<Operation> infer_operation(const Operation& operation);

}  // namespace kernels::detail
