#include "src/document/binding.hpp"

#include <set>

namespace kernels::detail {

Binding::Binding(const Document& document, WorkspaceLayout& workspace) {
  constexpr std::size_t size_limit = std::size_t{1} << 60;
  std::set<int64_t> unplaced(document.virtual_uids.begin(), document.virtual_uids.end());
  for_each_operation(document.operations, [&](const Operation& operation) {
    for (const auto& [field, tensor] : operation.tensors()) {
      require_set(tensor.uid().has_value(), field, ".uid");
      if (unplaced.erase(*tensor.uid()) == 0) continue;
      require(tensor.size_bytes() <= workspace.available_within(size_limit), field,
              " is virtual, and the size of the workspace overflows");
      virtual_tensors_[*tensor.uid()] = workspace.reserve(tensor.size_bytes());
    }
  });
}

void Binding::check(const Document& document, const Document::Arguments& pointers,
                    Workspace workspace) const {
  for_each_operation(document.operations, [&](const Operation& operation) {
    with_descriptor(operation, [&](const auto& descriptor) {
      const auto bound = arguments(descriptor, operation.scalars(), pointers, workspace.data);
      check_arguments(descriptor, bound);
      for_each_operand(descriptor, [&](const auto& operand, const auto* tensor) {
        if (tensor == nullptr || virtual_tensors_.contains(*tensor->uid())) return;
        Buffer buffer = buffer_of(*tensor, bound.*operand.pointer);
        buffer.name = operand.name;
        check_no_aliasing(buffer, buffer_of(workspace));
      });
    });
  });
}

void* Binding::find(std::string_view field, int64_t uid, const Document::Arguments& pointers,
                    void* workspace) const {
  const auto given = pointers.find(uid);
  const auto region = virtual_tensors_.find(uid);
  if (region == virtual_tensors_.end()) {
    require(given != pointers.end(), "no pointer is given for the uid ", uid, " of ", field);
    return given->second;
  }
  require(given == pointers.end(), "a pointer is given for the uid ", uid, ", but ", field,
          " is virtual");
  return region->second.in(workspace);
}

}  // namespace kernels::detail
