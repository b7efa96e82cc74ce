// What a document's operations tell each other of their tensors.
#pragma once

#include <kernels/document.hpp>

#include <cstdint>
#include <map>
#include <variant>

namespace kernels::detail {

class KnownTensors {
 public:
  /// Refuses a tensor that differs from the one already known by its uid.
  void enter(const Operation& operation);
  /// The operation, with the known tensors in place of those that have their uids.
  Operation inform(Operation operation) const;

 private:
  std::map<std::int64_t, std::variant<TensorDescriptor, SeqTensorDescriptor>> by_uid_;
};

}  // namespace kernels::detail
