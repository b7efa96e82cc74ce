#include "tools/peers/cudnn.hpp"
#include "tools/peers/peer.hpp"
#include "tools/peers/problems.hpp"

namespace kernels::tools::cudnn {
namespace {

cudnnReduceTensorOp_t operation_of(ReduceMode mode) {
  switch (mode) {
    case ReduceMode::mul: return CUDNN_REDUCE_TENSOR_MUL;
    case ReduceMode::min: return CUDNN_REDUCE_TENSOR_MIN;
    case ReduceMode::max: return CUDNN_REDUCE_TENSOR_MAX;
    case ReduceMode::amax: return CUDNN_REDUCE_TENSOR_AMAX;
    case ReduceMode::avg: return CUDNN_REDUCE_TENSOR_AVG;
    case ReduceMode::norm1: return CUDNN_REDUCE_TENSOR_NORM1;
    case ReduceMode::norm2: return CUDNN_REDUCE_TENSOR_NORM2;
    case ReduceMode::mul_no_zeros: return CUDNN_REDUCE_TENSOR_MUL_NO_ZEROS;
    case ReduceMode::sum_squares:
    case ReduceMode::logsumexp:
    case ReduceMode::variance:
    case ReduceMode::unset:
    case ReduceMode::add: break;
  }
  return CUDNN_REDUCE_TENSOR_ADD;
}

Enqueue prepare(const Problem& problem, const DeviceTensors& /*sample*/) {
  const Call<ReductionDescriptor>& call = *problem.as<ReductionDescriptor>();
  const ReductionDescriptor& d = call.descriptor();
  const bool is_f64 = d.x.data_type() == DataType::f64;
  const auto x = describe(d.x);
  const auto y = describe(d.y);
  const auto reduction =
      create(cudnnCreateReduceTensorDescriptor, cudnnDestroyReduceTensorDescriptor);
  check(cudnnSetReduceTensorDescriptor(
      reduction.get(), operation_of(d.mode), is_f64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT,
      d.nan == NanPolicy::ignore ? CUDNN_NOT_PROPAGATE_NAN : CUDNN_PROPAGATE_NAN,
      d.indices ? CUDNN_REDUCE_TENSOR_FLATTENED_INDICES : CUDNN_REDUCE_TENSOR_NO_INDICES,
      CUDNN_32BIT_INDICES));
  std::size_t bytes = 0;
  check(cudnnGetReductionWorkspaceSize(handle(), reduction.get(), x.get(), y.get(), &bytes));
  const auto scratch = std::make_shared<DeviceBuffer>(bytes);
  const std::size_t index_bytes = d.indices ? d.indices->size_bytes() : 0;

  return [=, scalars = call.scalars](const DeviceTensors& tensors, hipStream_t stream) {
    Pointers at = tensors.pointers();
    const auto alpha = static_cast<float>(scalars.alpha);
    const auto beta = static_cast<float>(scalars.beta);
    check(cudnnReduceTensor(
        handle(stream), reduction.get(), at["indices"], index_bytes, scratch->data(), bytes,
        is_f64 ? static_cast<const void*>(&scalars.alpha) : &alpha, x.get(), at["x"],
        is_f64 ? static_cast<const void*>(&scalars.beta) : &beta, y.get(), at["y"]));
  };
}

const PeerRegistration registration({"cudnn", is_library_reduction, prepare});

}  // namespace
}  // namespace kernels::tools::cudnn
