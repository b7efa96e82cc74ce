// From a map of uids to each operation's own arguments, for plans and references alike.
#pragma once

#include "src/core/workspace.hpp"
#include "src/document/fields.hpp"

#include <map>

namespace kernels::detail {

class Binding {
 public:
  /// Reserves workspace for a complete document's virtual tensors.
  Binding(const Document& document, WorkspaceLayout& workspace);

  template <class Descriptor>
  auto arguments(const Descriptor& descriptor, const Scalars& scalars,
                 const Document::Arguments& pointers, void* workspace) const {
    auto bound = arguments_of(descriptor, scalars);
    for_each_operand(descriptor, [&](const auto& operand, const auto* tensor) {
      if (tensor == nullptr) return;
      point(bound.*operand.pointer, find(operand.name, *tensor->uid(), pointers, workspace));
    });
    return bound;
  }

  /// Checks the arguments of all operations, so that none runs unless all can.
  void check(const Document& document, const Document::Arguments& pointers,
             Workspace workspace) const;

 private:
  void* find(std::string_view field, int64_t uid, const Document::Arguments& pointers,
             void* workspace) const;

  std::map<int64_t, WorkspaceLayout::Region> virtual_tensors_;
};

}  // namespace kernels::detail
