// The problems that cuDNN and MIOpen both take.
#pragma once

#include "src/miopen/modes.hpp"
#include "tools/harness/timing.hpp"

#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

namespace kernels::tools {

inline bool is_library_reduction(const Problem& problem) {
  const auto* call = problem.as<ReductionDescriptor>();
  if (call == nullptr) return false;
  const ReductionDescriptor& d = call->descriptor();
  const DataType type = d.x.data_type();
  return (type == DataType::f16 || type == DataType::f32 || type == DataType::f64) &&
         kernels::miopen::has_mode(d.mode) && d.y.data_type() == type && !d.indices_only &&
         (!d.indices || *d.indices == TensorDescriptor(DataType::i32, d.y.dims())) &&
         d.x.element_count() > d.y.element_count() &&
         d.x.element_count() <= std::numeric_limits<int>::max();
}

/// Batchnorm and ReLU, with nothing else. The peers take x's descriptor for every data tensor.
inline bool is_plain_layer(const Problem& problem) {
  const auto is_plain = [](const auto* call) {
    if (call == nullptr) return false;
    const auto& d = call->descriptor();
    if constexpr (requires { d.dresidual; }) {
      if (d.y || d.dresidual || d.sums || d.dy != d.x || d.dx != d.x) return false;
    } else {
      if (d.y != d.x) return false;
    }
    return d.mode == BatchnormMode::spatial &&
           d.activation == Activation{.mode = ActivationMode::relu} && d.scale && d.bias &&
           !d.residual;
  };
  return is_plain(problem.as<BatchnormInferenceDescriptor>()) ||
         is_plain(problem.as<BatchnormTrainingDescriptor>()) ||
         is_plain(problem.as<BatchnormBackwardDescriptor>());
}

enum class Phase : std::uint8_t { inference, training, backward };

/// `make(descriptor, phase)` gives a peer's batchnorm, which has infer(), train() and backward().
/// The last reads y, so a forward pass comes first. `masked` is room for dy after the ReLU.
template <class Make>
Enqueue prepare_layer(const Problem& problem, const DeviceTensors& sample, const Make& make) {
  if (const auto* call = problem.as<BatchnormInferenceDescriptor>()) {
    return [batchnorm = make(call->descriptor(), Phase::inference)](const DeviceTensors& tensors,
                                                                    hipStream_t stream) {
      batchnorm.infer(tensors.pointers(), stream);
    };
  }
  if (const auto* call = problem.as<BatchnormTrainingDescriptor>()) {
    return [batchnorm = make(call->descriptor(), Phase::training),
            momentum = call->scalars.momentum](const DeviceTensors& tensors, hipStream_t stream) {
      batchnorm.train(tensors.pointers(), momentum, stream);
    };
  }
  const BatchnormBackwardDescriptor& d = problem.as<BatchnormBackwardDescriptor>()->descriptor();
  const auto batchnorm = make(d, Phase::backward);
  const auto y = std::make_shared<DeviceBuffer>(d.x.size_bytes());
  const auto masked = std::make_shared<DeviceBuffer>(d.x.size_bytes());
  Pointers forward = sample.pointers();
  forward["y"] = y->data();
  std::vector<DeviceBuffer> statistics;
  for (const char* name : {"saved_mean", "saved_inv_std", "running_mean", "running_variance"}) {
    forward[name] =
        statistics.emplace_back(static_cast<std::size_t>(d.x.dims()[1]) * sizeof(float)).data();
  }
  batchnorm.train(forward, 0, nullptr);
  check_runtime(hipDeviceSynchronize(), "a peer's forward pass");
  return [=](const DeviceTensors& tensors, hipStream_t stream) {
    batchnorm.backward(tensors.pointers(), y->data(), masked->data(), stream);
  };
}

}  // namespace kernels::tools
