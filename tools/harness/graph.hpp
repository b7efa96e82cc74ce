// Owners of the runtime's handles, and captured graphs.
#pragma once

#include <hip/hip_runtime.h>

#include "tools/harness/device.hpp"

#include <functional>

namespace kernels::tools {

template <class Handle, auto destroy>
class Owned {
 public:
  Owned() = default;
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() {
    if (handle_ != nullptr) static_cast<void>(destroy(handle_));
  }

  Handle get() const { return handle_; }
  /// For the call that creates it.
  Handle* address() { return &handle_; }

 private:
  Handle handle_ = nullptr;
};

struct OwnStream : Owned<hipStream_t, hipStreamDestroy> {
  OwnStream() { check_runtime(hipStreamCreate(address()), "creating a stream"); }
};

class Graph {
 public:
  /// Records what `enqueue` puts on the stream, without running it.
  explicit Graph(const std::function<void(hipStream_t)>& enqueue);

  /// Runs it once, and returns the seconds between device events around it.
  double replay() const;

 private:
  OwnStream stream_;
  Owned<hipEvent_t, hipEventDestroy> start_;
  Owned<hipEvent_t, hipEventDestroy> stop_;
  Owned<hipGraph_t, hipGraphDestroy> graph_;
  Owned<hipGraphExec_t, hipGraphExecDestroy> instance_;
};

}  // namespace kernels::tools
