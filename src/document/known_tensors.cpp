#include "src/document/known_tensors.hpp"

#include "src/document/kinds.hpp"
#include "src/document/records.hpp"

namespace kernels::detail {

void KnownTensors::enter(const Operation& operation) {
  const auto add = [&]<class Tensor>(std::string_view name, const Tensor& tensor) {
    if (!tensor.uid()) return;
    const auto& first = by_uid_.try_emplace(*tensor.uid(), tensor).first->second;
    const Tensor* alike = std::get_if<Tensor>(&first);
    if (alike != nullptr && *alike == tensor) return;
    refuse(StatusCode::invalid_value, name, " is ", tensor, ", but another tensor has that uid: ",
           std::visit([](const auto& other) { return to_string(other); }, first));
  };
  with_descriptor(operation, [&](const auto& descriptor) { for_each_tensor(descriptor, add); });
}

Operation KnownTensors::inform(Operation operation) const {
  const auto adopt = [&]<class Tensor>(std::string_view /*name*/, Tensor& tensor) {
    const auto found = tensor.uid() ? by_uid_.find(*tensor.uid()) : by_uid_.end();
    if (found != by_uid_.end()) tensor = std::get<Tensor>(found->second);
  };
  edit(operation,
       [&](auto& descriptor, const Scalars& /*scalars*/) { for_each_tensor(descriptor, adopt); });
  return operation;
}

}  // namespace kernels::detail
