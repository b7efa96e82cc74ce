// MIOpen's batchnorm calls bring no workspace, so their handle owns some.
#pragma once

#include <kernels/plan.hpp>

#include "src/miopen/boundary.hpp"

#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

namespace kernels::miopen {

/// Workspaces of one size, on one device. Each stream gets its own, and so does each capture, as
/// its graph may run beside any stream. Nothing tells when a graph or a stream is gone, so all are
/// kept as long as the handle.
class Scratch {
 public:
  /// No published workload or sweep wants more.
  static constexpr std::size_t workspace_bytes = std::size_t{2} << 20;
  /// A capture allocates nothing, and so draws on these. Any other call replaces them.
  static constexpr std::size_t spare_count = 8;
  static constexpr std::size_t max_count = 128;

  /// For a handle of the current device, with this stream.
  explicit Scratch(hipStream_t stream);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  int device() const { return device_; }

  /// Hold it from `workspace_for` to the last launch. Two threads that share a handle would
  /// otherwise interleave their kernels on one workspace.
  std::mutex& mutex() { return mutex_; }

  /// Empty where none is left. For this and the next, the device is current.
  Workspace workspace_for(hipStream_t stream);
  /// Does nothing while the stream is being captured.
  void replace_spares(hipStream_t stream);

 private:
  /// Work that runs in order.
  struct Queue {
    hipStream_t stream = nullptr;
    /// hipStreamPerThread is another stream in each thread.
    std::thread::id thread{};
    std::optional<unsigned long long> capture{};

    auto operator<=>(const Queue&) const = default;
  };

  static std::optional<Queue> queue_of(hipStream_t stream);

  int device_;
  std::mutex mutex_;
  std::vector<void*> spare_;
  std::map<Queue, void*> in_use_;
  /// A failed allocation is slow, and is not tried again until another workspace is wanted.
  bool is_out_of_memory_ = false;
  bool has_warned_ = false;
};

/// own_handles.cpp and batchnorm/borrowed_handles.cpp each supply it.
Scratch& scratch_of(miopenHandle_t handle);

}  // namespace kernels::miopen
