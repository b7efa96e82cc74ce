#include "src/miopen/batchnorm/scratch.hpp"

#include "src/miopen/device.hpp"

#include <cstdio>
#include <utility>

namespace kernels::miopen {
namespace {

/// Without it, allocating or freeing would break a capture that is open on another stream.
class RelaxedCaptureGuard {
 public:
  RelaxedCaptureGuard() { exchange(); }
  RelaxedCaptureGuard(const RelaxedCaptureGuard&) = delete;
  RelaxedCaptureGuard& operator=(const RelaxedCaptureGuard&) = delete;
  ~RelaxedCaptureGuard() { exchange(); }

 private:
  void exchange() { static_cast<void>(hipThreadExchangeStreamCaptureMode(&mode_)); }

  hipStreamCaptureMode mode_ = hipStreamCaptureModeRelaxed;
};

/// An error that we go on from is cleared, or the caller would take it for one of its own.
bool succeeded(hipError_t error) {
  if (error != hipSuccess) static_cast<void>(hipGetLastError());
  return error == hipSuccess;
}

}  // namespace

Scratch::Scratch(hipStream_t stream) : device_(current_device()) { replace_spares(stream); }

Scratch::~Scratch() {
  const RelaxedCaptureGuard relaxed;
  // hipFree waits for the kernels that still use the memory.
  for (void* workspace : spare_) succeeded(hipFree(workspace));
  for (const auto& [queue, workspace] : in_use_) succeeded(hipFree(workspace));
}

Workspace Scratch::workspace_for(hipStream_t stream) {
  const std::optional<Queue> queue = queue_of(stream);
  if (!queue) return {};
  if (const auto found = in_use_.find(*queue); found != in_use_.end())
    return {found->second, workspace_bytes};

  is_out_of_memory_ = false;
  replace_spares(stream);
  if (spare_.empty()) {
    if (!std::exchange(has_warned_, true)) {
      std::fputs(
          "kernels: a MIOpen handle has no workspace left for a new stream or capture, whose "
          "batchnorms will be slow: see docs/miopen.md\n",
          stderr);
    }
    return {};
  }
  void* workspace = in_use_[*queue] = spare_.back();
  spare_.pop_back();
  return {workspace, workspace_bytes};
}

void Scratch::replace_spares(hipStream_t stream) {
  const auto lacks_one = [&] {
    return spare_.size() < spare_count && spare_.size() + in_use_.size() < max_count &&
           !is_out_of_memory_;
  };
  if (!lacks_one()) return;
  if (const std::optional<Queue> queue = queue_of(stream); !queue || queue->capture) return;
  const RelaxedCaptureGuard relaxed;
  while (lacks_one()) {
    void* workspace = nullptr;
    is_out_of_memory_ = !succeeded(hipMalloc(&workspace, workspace_bytes));
    if (!is_out_of_memory_) spare_.push_back(workspace);
  }
}

/// None where the runtime refuses the stream.
std::optional<Scratch::Queue> Scratch::queue_of(hipStream_t stream) {
  // The null stream cannot be captured, and older HIPs answer the question with an error.
  if (stream == nullptr) return Queue{};
  hipStreamCaptureStatus status = hipStreamCaptureStatusNone;
  unsigned long long capture = 0;
  if (!succeeded(hipStreamGetCaptureInfo(stream, &status, &capture))) return std::nullopt;
  Queue queue{stream};
  if (stream == hipStreamPerThread) queue.thread = std::this_thread::get_id();
  if (status != hipStreamCaptureStatusNone) queue.capture = capture;
  return queue;
}

}  // namespace kernels::miopen
