#include "tools/peers/row_sums.hpp"

#include "tools/peers/peer.hpp"

#include <limits>
#include <memory>

namespace kernels::tools {
namespace {

bool covers(const Problem& problem) {
  const auto* call = problem.as<ReductionDescriptor>();
  if (call == nullptr || call->scalars.alpha != 1 || call->scalars.beta != 0) return false;
  const ReductionDescriptor& d = call->descriptor();
  Dims sums = d.x.dims();
  sums.back() = 1;
  return d.mode == ReduceMode::add && d.x == TensorDescriptor(DataType::f32, d.x.dims()) &&
         d.y == TensorDescriptor(DataType::f32, sums) && d.x.element_count() > 0 &&
         d.x.element_count() <= std::numeric_limits<int>::max();
}

Enqueue prepare(const Problem& problem, const DeviceTensors& sample) {
  const ReductionDescriptor& d = problem.as<ReductionDescriptor>()->descriptor();
  const auto sums_of = [rows = static_cast<int>(d.y.element_count()),
                        length =
                            static_cast<int>(d.x.dims().back())](const DeviceTensors& tensors) {
    return RowSums{static_cast<const float*>(tensors.pointers().at("x")),
                   static_cast<float*>(tensors.pointers().at("y")), rows, length};
  };
  std::size_t needed = 0;
  check_runtime(enqueue_row_sums(sums_of(sample), nullptr, needed, nullptr), row_sums_library);
  return [=, scratch = std::make_shared<DeviceBuffer>(needed)](const DeviceTensors& tensors,
                                                               hipStream_t stream) {
    std::size_t bytes = needed;
    check_runtime(enqueue_row_sums(sums_of(tensors), scratch->data(), bytes, stream),
                  row_sums_library);
  };
}

const PeerRegistration registration({row_sums_library, covers, prepare});

}  // namespace
}  // namespace kernels::tools
