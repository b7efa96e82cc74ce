// Other libraries, to time beside ours and to compare results with. Each has a file here, which is
// built where that library is found.
#pragma once

#include "tools/harness/timing.hpp"

#include <string>
#include <vector>

namespace kernels::tools {

struct Peer {
  std::string name;
  /// Whether it is worth asking to prepare a problem.
  bool (*covers)(const Problem& problem);
  /// Sets up a covered problem, with these tensors as a sample. Throws Error if it refuses.
  Enqueue (*prepare)(const Problem& problem, const DeviceTensors& sample);
};

inline std::vector<Peer>& peers() {
  static std::vector<Peer> all;
  return all;
}

/// A peer's file defines one of these.
struct PeerRegistration {
  explicit PeerRegistration(const Peer& peer) { peers().push_back(peer); }
};

}  // namespace kernels::tools
