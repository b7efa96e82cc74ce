#include "tools/harness/graph.hpp"

namespace kernels::tools {

Graph::Graph(const std::function<void(hipStream_t)>& enqueue) {
  require_success(hipStreamCreate(stream_.address()), "creating a stream");
  require_success(hipEventCreate(start_.address()), "creating an event");
  require_success(hipEventCreate(stop_.address()), "creating an event");
  require_success(hipStreamBeginCapture(stream_.get(), hipStreamCaptureModeGlobal),
                  "starting a capture");
  try {
    enqueue(stream_.get());
  } catch (...) {
    // An open capture would fail every later allocation.
    static_cast<void>(hipStreamEndCapture(stream_.get(), graph_.address()));
    throw;
  }
  require_success(hipStreamEndCapture(stream_.get(), graph_.address()), "capturing a graph");
  require_success(hipGraphInstantiate(instance_.address(), graph_.get(), nullptr, nullptr, 0),
                  "instantiating a graph");
}

double Graph::replay() const {
  require_success(hipEventRecord(start_.get(), stream_.get()), "recording an event");
  require_success(hipGraphLaunch(instance_.get(), stream_.get()), "launching a graph");
  require_success(hipEventRecord(stop_.get(), stream_.get()), "recording an event");
  require_success(hipEventSynchronize(stop_.get()), "running a graph");
  float milliseconds = 0;
  require_success(hipEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "reading a time");
  return milliseconds / 1e3;
}

}  // namespace kernels::tools
