#include "tools/harness/device.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

namespace kernels::tools {
namespace {

/// For a sanitizer, from which guard bands would hide a stray read, and poison a read of a
/// workspace that nothing has written.
const bool bare = std::getenv("KERNELS_BARE_BUFFERS") != nullptr;
const std::size_t guard_bytes = bare ? 0 : 256;

Bytes fetch(const std::uint8_t* from, std::size_t size) {
  Bytes bytes(size);
  if (size > 0)
    check_runtime(hipMemcpy(bytes.data(), from, size, hipMemcpyDeviceToHost), "a download");
  return bytes;
}

}  // namespace

DeviceBuffer::DeviceBuffer(std::size_t bytes, std::size_t shift, bool poisoned)
    : bytes_(bytes), front_(guard_bytes + shift) {
  const std::size_t total = std::max(front_ + bytes + guard_bytes, std::size_t{1});
  std::uint8_t* pointer = nullptr;
  check_runtime(hipMalloc(&pointer, total),
                fmt::format("allocating {} bytes on the device", total).c_str());
  allocation_.reset(pointer);
  check_runtime(hipMemset(pointer, poison, poisoned ? total : front_), "poisoning device memory");
}

void DeviceBuffer::upload(const Bytes& bytes) const {
  if (bytes.size() != bytes_) throw std::logic_error("an upload must fill its buffer");
  if (bytes_ > 0)
    check_runtime(hipMemcpy(data(), bytes.data(), bytes_, hipMemcpyHostToDevice), "an upload");
}

void DeviceBuffer::copy_from(const DeviceBuffer& other) const {
  check_runtime(hipMemcpy(data(), other.data(), bytes_, hipMemcpyDeviceToDevice), "a device copy");
}

Bytes DeviceBuffer::download() const { return fetch(data(), bytes_); }

bool DeviceBuffer::guards_intact() const {
  return fetch(allocation_.get(), front_) == Bytes(front_, poison) &&
         fetch(data() + bytes_, guard_bytes) == Bytes(guard_bytes, poison);
}

DeviceTensors::DeviceTensors(const Problem& problem, const Tensors& inputs,
                             const Placement& placement)
    : problem_(problem), placement_(placement) {
  const auto allocate = [&](const std::string& name, std::size_t bytes, int unit) {
    const int shift = placement.shifts.contains(name) ? placement.shifts.at(name) * unit : 0;
    buffers_.try_emplace(name, bytes, static_cast<std::size_t>(shift),
                         !bare || name != "workspace");
  };
  const std::vector<Operand> operands = problem.operands();
  for (const Operand& operand : operands) {
    if (placement.in_place.contains(operand.name)) continue;
    allocate(operand.name, operand.tensor.size_bytes(),
             (bits_of(operand.tensor.data_type()) + 7) / 8);
  }
  allocate("workspace", problem.workspace_bytes(), 1);
  for (const Operand& operand : operands) {
    const DeviceBuffer& memory = buffer(operand.name);
    pointers_[operand.name] = memory.size() == 0 ? nullptr : memory.data();
  }
  upload(inputs);
}

void DeviceTensors::upload(const Tensors& inputs) const {
  for (const auto& [name, tensor] : inputs) buffer(name).upload(tensor.bytes);
}

DeviceTensors DeviceTensors::clone() const {
  DeviceTensors clone(problem_, {}, placement_);
  for (const Operand& operand : problem_.operands()) {
    if (operand.read) clone.buffer(operand.name).copy_from(buffer(operand.name));
  }
  return clone;
}

const DeviceBuffer& DeviceTensors::buffer(const std::string& name) const {
  return buffers_.at(placement_.in_place.contains(name) ? placement_.in_place.at(name) : name);
}

Workspace DeviceTensors::workspace() const {
  const DeviceBuffer& memory = buffer("workspace");
  return {memory.data(), memory.size()};
}

void DeviceTensors::execute(hipStream_t stream) const {
  problem_.execute(pointers_, workspace(), stream).throw_if_error();
}

Tensors DeviceTensors::outputs() const {
  check_runtime(hipDeviceSynchronize(), "running the kernels");
  for (const auto& [name, memory] : buffers_) {
    if (!memory.guards_intact()) throw std::logic_error("a kernel wrote outside " + name);
  }
  Tensors outputs;
  for (const Operand& operand : problem_.operands()) {
    if (!operand.written) continue;
    Tensor& output = outputs[operand.name];
    output.descriptor = operand.tensor;
    output.bytes = buffer(operand.name).download();
  }
  return outputs;
}

Tensors run(const Problem& problem, const Tensors& inputs, const Placement& placement) {
  const DeviceTensors tensors(problem, inputs, placement);
  tensors.execute();
  return tensors.outputs();
}

std::string device_name() {
  hipDeviceProp_t properties{};
  check_runtime(hipGetDeviceProperties(&properties, platform::current_device()),
                "querying the device");
  return properties.name;
}

std::size_t free_device_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  check_runtime(hipMemGetInfo(&free, &total), "asking for free memory");
  return free;
}

}  // namespace kernels::tools
