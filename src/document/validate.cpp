// What makes a document valid, and the tensors that follow from its operations.
#include "src/core/exports.hpp"
#include "src/document/fields.hpp"
#include "src/document/known_tensors.hpp"

#include <map>
#include <set>

namespace kernels::detail {
namespace {

void check_outputs_differ(const Operation& operation) {
  std::map<int64_t, std::string_view> outputs;
  with_descriptor(operation, [&](const auto& descriptor) {
    for_each_operand(descriptor, [&](const auto& operand, const auto* tensor) {
      if (tensor == nullptr || !tensor->uid() || operand.access == Access::read) return;
      const auto [first, is_new] = outputs.emplace(*tensor->uid(), operand.name);
      require(is_new, first->second, " and ", operand.name, " both have the uid ", first->first,
              ", so one would overwrite the other");
    });
  });
}

/// Strikes off the virtual tensors that the operation writes.
void check_written_first(const Operation& operation, std::set<int64_t>& unwritten) {
  std::vector<int64_t> written;
  const bool keeps_y = operation.scalars().beta.value_or(0) != 0;
  const auto follow = [&](std::string_view name, Access access, std::optional<int64_t> uid) {
    if (!uid || !unwritten.contains(*uid)) return;
    const bool reads =
        access == Access::read || (access == Access::update && (keeps_y || name != "y"));
    require(!reads, name, " is the virtual tensor ", *uid, ", which nothing has written before");
    written.push_back(*uid);
  };
  with_descriptor(operation, [&](const auto& descriptor) {
    for_each_operand(descriptor, [&](const auto& operand, const auto* tensor) {
      if (tensor != nullptr) follow(operand.name, operand.access, tensor->uid());
    });
  });
  for (const int64_t uid : written) unwritten.erase(uid);
}

}  // namespace

template <>
void check(const Document& descriptor) {
  require_set(!descriptor.operations.empty(), "operations");
  std::set<int64_t> unwritten;
  for (const int64_t uid : descriptor.virtual_uids) {
    require(unwritten.insert(uid).second, "virtual_uids names ", uid, " twice");
  }
  KnownTensors given;
  KnownTensors inferred;
  for_each_operation(descriptor.operations, [&](const Operation& operation) {
    given.enter(operation);
    const Operation informed = inferred.inform(operation);
    check_operation(informed);
    check_outputs_differ(operation);
    check_written_first(operation, unwritten);
    // While its dims are unset, an operation has nothing to tell the later ones.
    if (const Result<Operation> whole = infer_operation(informed)) inferred.enter(*whole);
  });
  if (unwritten.empty()) return;
  refuse(StatusCode::invalid_value, "virtual_uids names ", *unwritten.begin(),
         ", which no operation writes");
}

template <>
void complete(Document& descriptor) {
  KnownTensors known;
  for_each_operation(descriptor.operations, [&](Operation& operation) {
    operation = infer_operation(known.inform(operation)).value();
    known.enter(operation);
  });
}

template <>
void check_support(const Document& descriptor) {
  for_each_operation(descriptor.operations, check_operation_support);
}

}  // namespace kernels::detail

namespace kernels {

KERNELS_EXPORT_DESCRIPTOR(Document);

}  // namespace kernels
