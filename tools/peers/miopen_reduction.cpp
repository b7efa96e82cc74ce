#include "src/miopen/modes.hpp"
#include "tools/peers/miopen.hpp"
#include "tools/peers/peer.hpp"
#include "tools/peers/problems.hpp"

namespace kernels::tools::miopen {
namespace {

bool covers(const Problem& problem) {
  return library() != nullptr && is_library_reduction(problem) &&
         problem.as<ReductionDescriptor>()->descriptor().mode != ReduceMode::mul_no_zeros;
}

Enqueue prepare(const Problem& problem, const DeviceTensors& /*sample*/) {
  const Call<ReductionDescriptor>& call = *problem.as<ReductionDescriptor>();
  const ReductionDescriptor& d = call.descriptor();
  const bool is_f64 = d.x.data_type() == DataType::f64;
  const auto x = describe(d.x);
  const auto y = describe(d.y);
  const auto reduction = KERNELS_NEW_MIOPEN(ReduceTensorDescriptor);

  KERNELS_MIOPEN(
      miopenSetReduceTensorDescriptor, reduction.get(),
      static_cast<miopenReduceTensorOp_t>(kernels::miopen::number_of(d.mode)),
      is_f64 ? miopenDouble : miopenFloat,
      d.nan == NanPolicy::ignore ? MIOPEN_NOT_PROPAGATE_NAN : MIOPEN_PROPAGATE_NAN,
      d.indices ? MIOPEN_REDUCE_TENSOR_FLATTENED_INDICES : MIOPEN_REDUCE_TENSOR_NO_INDICES,
      MIOPEN_32BIT_INDICES);
  std::size_t bytes = 0;
  KERNELS_MIOPEN(miopenGetReductionWorkspaceSize, handle(), reduction.get(), x.get(), y.get(),
                 &bytes);
  const auto scratch = std::make_shared<DeviceBuffer>(bytes);
  const std::size_t index_bytes = d.indices ? d.indices->size_bytes() : 0;

  return [=, scalars = call.scalars](const DeviceTensors& tensors, hipStream_t stream) {
    Pointers at = tensors.pointers();
    const auto reduce = [&](auto alpha, auto beta) {
      KERNELS_MIOPEN(miopenReduceTensor, handle(stream), reduction.get(), at["indices"],
                     index_bytes, scratch->data(), bytes, &alpha, x.get(), at["x"], &beta, y.get(),
                     at["y"]);
    };
    if (is_f64) return reduce(scalars.alpha, scalars.beta);
    reduce(static_cast<float>(scalars.alpha), static_cast<float>(scalars.beta));
  };
}

const PeerRegistration registration({"miopen", covers, prepare});

}  // namespace
}  // namespace kernels::tools::miopen
