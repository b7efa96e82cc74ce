// A problem's tensors in device memory.
#pragma once

#include <hip/hip_runtime.h>

#include "kernels/platform/runtime.hpp"
#include "tools/harness/problem.hpp"

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

namespace kernels::tools {

using platform::check_runtime;

/// Poisoned device memory between two guard bands.
class DeviceBuffer {
 public:
  /// It starts `shift` bytes past an aligned address.
  explicit DeviceBuffer(std::size_t bytes, std::size_t shift = 0, bool poisoned = true);

  std::uint8_t* data() const { return allocation_.get() + front_; }
  std::size_t size() const { return bytes_; }

  void upload(const Bytes& bytes) const;
  void copy_from(const DeviceBuffer& other) const;
  Bytes download() const;
  bool guards_intact() const;

 private:
  struct Free {
    void operator()(std::uint8_t* pointer) const { static_cast<void>(hipFree(pointer)); }
  };

  std::size_t bytes_;
  std::size_t front_;
  std::unique_ptr<std::uint8_t, Free> allocation_;
};

struct Placement {
  /// Elements from an aligned address to each tensor named, and for "workspace", bytes.
  std::map<std::string, int> shifts{};
  /// Outputs that take the memory of an input.
  std::map<std::string, std::string> in_place{};
};

class DeviceTensors {
 public:
  /// Uploads the inputs. All else is poisoned, and the workspace has exactly the stated size.
  DeviceTensors(const Problem& problem, const Tensors& inputs, const Placement& placement = {});

  /// The same inputs at other addresses.
  DeviceTensors clone() const;

  const Pointers& pointers() const { return pointers_; }
  Workspace workspace() const;

  void upload(const Tensors& inputs) const;
  /// Enqueues the problem, or throws Error.
  void execute(hipStream_t stream = nullptr) const;
  /// Waits for the device. Throws if anything was written outside a tensor.
  Tensors outputs() const;

 private:
  const DeviceBuffer& buffer(const std::string& name) const;

  Problem problem_;
  Placement placement_;
  std::map<std::string, DeviceBuffer> buffers_;
  Pointers pointers_;
};

/// Runs a problem once.
Tensors run(const Problem& problem, const Tensors& inputs, const Placement& placement = {});

std::string device_name();
std::size_t free_device_bytes();

}  // namespace kernels::tools
