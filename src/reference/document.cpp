#include <kernels/reference.hpp>

#include "src/document/binding.hpp"

#include <vector>

namespace kernels::reference {

template <>
Status run(const Document& descriptor, const Document::Arguments& arguments) {
  return detail::guarded<Status>([&] {
    const Document document = infer(descriptor).value();
    detail::check_support(document);
    detail::WorkspaceLayout layout;
    const detail::Binding binding(document, layout);
    std::vector<char> workspace(layout.bytes());
    binding.check(document, arguments, {workspace.data(), workspace.size()});
    detail::for_each_operation(document.operations, [&](const Operation& operation) {
      detail::with_descriptor(operation, [&](const auto& d) {
        run(d, binding.arguments(d, operation.scalars(), arguments, workspace.data()))
            .throw_if_error();
      });
    });
    return Status();
  });
}

}  // namespace kernels::reference
