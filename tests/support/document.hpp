#pragma once

#include "tests/support/support.hpp"

#include <map>

namespace kernels::tests {

inline TensorDescriptor labelled(int64_t uid, TensorDescriptor tensor = {}) {
  return tensor.set_uid(uid);
}

/// Device memory for each of a document's tensors that is not virtual.
class DocumentRun {
 public:
  /// The inputs are in row-major order.
  DocumentRun(const Document& document, const std::map<int64_t, Values>& inputs,
              const PlanOptions& options = {})
      : plan(make_plan(document, options).value()), workspace_(plan.workspace_bytes(), 1) {
    for (const Operation& operation : plan.descriptor().operations) {
      for (const auto& [field, shape] : operation.tensors()) {
        const int64_t uid = *shape.uid();
        if (std::ranges::count(document.virtual_uids, uid) != 0) continue;
        const Tensor& tensor = host_[uid] =
            inputs.contains(uid) ? Tensor(shape, inputs.at(uid)) : Tensor(shape);
        const auto& buffer = device_.try_emplace(uid, tensor.bytes.size()).first->second;
        buffer.upload(tensor.bytes);
        pointers[uid] = buffer.data();
      }
    }
  }

  Status execute() const { return plan.execute(pointers, {workspace_.data(), workspace_.size()}); }

  Tensor result(int64_t uid) const {
    EXPECT_EQ(hipDeviceSynchronize(), hipSuccess);
    EXPECT_TRUE(workspace_.guards_intact());
    Tensor tensor = host_.at(uid);
    tensor.bytes = device_.at(uid).download();
    return tensor;
  }

  Tensor reference(int64_t uid) const {
    std::map<int64_t, Tensor> tensors = host_;
    Document::Arguments on_host;
    for (auto& [other, tensor] : tensors) on_host[other] = tensor.bytes.data();
    reference::run(plan.descriptor(), on_host).throw_if_error();
    return tensors.at(uid);
  }

  DocumentPlan plan;
  Document::Arguments pointers;

 private:
  tools::DeviceBuffer workspace_;
  std::map<int64_t, Tensor> host_;
  std::map<int64_t, tools::DeviceBuffer> device_;
};

}  // namespace kernels::tests
