#include "tools/harness/graph.hpp"

namespace kernels::tools {

Graph::Graph(const std::function<void(hipStream_t)>& enqueue) {
  check_runtime(hipEventCreate(start_.address()), "creating an event");
  check_runtime(hipEventCreate(stop_.address()), "creating an event");
  check_runtime(hipStreamBeginCapture(stream_.get(), hipStreamCaptureModeGlobal),
                "starting a capture");
  try {
    enqueue(stream_.get());
  } catch (...) {
    // An open capture would fail every later allocation.
    static_cast<void>(hipStreamEndCapture(stream_.get(), graph_.address()));
    throw;
  }
  check_runtime(hipStreamEndCapture(stream_.get(), graph_.address()), "capturing a graph");
  check_runtime(hipGraphInstantiate(instance_.address(), graph_.get(), nullptr, nullptr, 0),
                "instantiating a graph");
}

double Graph::replay() const {
  check_runtime(hipEventRecord(start_.get(), stream_.get()), "recording an event");
  check_runtime(hipGraphLaunch(instance_.get(), stream_.get()), "launching a graph");
  check_runtime(hipEventRecord(stop_.get(), stream_.get()), "recording an event");
  check_runtime(hipEventSynchronize(stop_.get()), "running a graph");
  float milliseconds = 0;
  check_runtime(hipEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "reading a time");
  return milliseconds / 1e3;
}

}  // namespace kernels::tools
