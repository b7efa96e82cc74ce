// Runs one of the library's operations on PyTorch's tensors, through a cache of plans.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>
#include <c10/util/SmallVector.h>
#include <c10/util/hash.h>
#include <kernels/kernels.hpp>

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <unordered_map>

namespace libkernels {

using at::Tensor;
using MaybeTensor = std::optional<Tensor>;

/// The tensor, or an undefined one.
const Tensor& or_undefined(const MaybeTensor& tensor);

/// Such as "torch.float32".
std::string python_name(at::ScalarType type);

/// Throws a failure as the error that Python knows as ValueError, NotImplementedError or
/// RuntimeError.
void check(const kernels::Status& status);

template <class Enum>
Enum parse_argument(const char* argument, std::string_view name) {
  const kernels::Result<Enum> parsed = kernels::parse<Enum>(name);
  TORCH_CHECK_VALUE(parsed.ok(), argument, ": ", parsed.status().message());
  return *parsed;
}

/// How the library is to see a contiguous tensor. This costs less than a view, and can name the
/// 4- and 6-bit types that PyTorch lacks.
struct Reinterpretation {
  at::IntArrayRef sizes;
  /// The tensor's own by default.
  kernels::DataType type = kernels::DataType::unset;
};

/// A tensor of a call. An undefined one is left out.
struct NamedTensor {
  const char* name;
  const Tensor& tensor;
  std::optional<Reinterpretation> as{};
};

/// A tensor, with its places in the descriptor and in the arguments.
template <class Field, class Pointer>
struct Operand : NamedTensor {
  Operand(const NamedTensor& named, Field& in_descriptor, Pointer& in_arguments)
      : NamedTensor(named), field(in_descriptor), pointer(in_arguments) {}

  Field& field;
  Pointer& pointer;
};

/// The device, and each tensor's type, sizes and strides.
using Signature = c10::SmallVector<std::int64_t, 96>;

/// Whether the library was built for such a device.
bool runs_on(at::Device device);
/// Throws, with the way out, unless the library was built for the tensor's device.
void check_device(const NamedTensor& first);
/// Throws unless the operand is a strided tensor on the first one's device.
void append(Signature& signature, const NamedTensor& operand, const NamedTensor& first);
kernels::TensorDescriptor describe(const NamedTensor& operand);
kernels::Stream current_stream(at::Device device);
/// From PyTorch's allocator, which hands freed memory only to later work on the same stream.
at::DataPtr allocate_workspace(std::size_t bytes, at::Device device);

/// The plans of one operation, for all threads.
template <class Descriptor>
class PlanCache {
 public:
  struct Key {
    Signature signature;
    /// A descriptor without its tensors.
    Descriptor settings;

    bool operator==(const Key&) const = default;
  };

  template <class MakePlan>
  kernels::Plan<Descriptor> find_or_make(Key key, const MakePlan& make_plan) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = plans_.find(key); found != plans_.end()) return found->second;
    if (plans_.size() == capacity) plans_.clear();
    const kernels::Result<kernels::Plan<Descriptor>> plan = make_plan();
    check(plan.status());
    return plans_.emplace(std::move(key), *plan).first->second;
  }

 private:
  /// Bounds the memory of a program whose shapes never repeat.
  static constexpr std::size_t capacity = 4096;

  struct Hash {
    std::size_t operator()(const Key& key) const {
      return c10::get_hash(at::IntArrayRef(key.signature));
    }
  };

  std::mutex mutex_;
  std::unordered_map<Key, kernels::Plan<Descriptor>, Hash> plans_;
};

template <class Descriptor>
PlanCache<Descriptor>& plan_cache() {
  // It is never destroyed, as another thread may still launch while the process exits.
  static auto* const cache = new PlanCache<Descriptor>;
  return *cache;
}

/// Enqueues the operation on the current stream of the first operand's device. `descriptor` and
/// `arguments` come with their settings, and the operands refer to their fields.
///
/// Meta tensors launch nothing. So each operator is also its own fake kernel for torch.compile,
/// as long as it sizes its outputs with symbolic integers.
template <class Descriptor, class... Operands>
void launch(Descriptor& descriptor, typename Descriptor::Arguments& arguments,
            const Operands&... operands) {
  const NamedTensor& first = std::get<0>(std::tie(operands...));
  if (first.tensor.is_meta()) return;
  check_device(first);
  const at::Device device = first.tensor.device();
  const c10::DeviceGuard guard(device);

  typename PlanCache<Descriptor>::Key key{{device.index()}, descriptor};
  (append(key.signature, operands, first), ...);
  const auto if_defined = [&](const auto& action) {
    ((operands.tensor.defined() ? action(operands) : void()), ...);
  };
  const auto plan = plan_cache<Descriptor>().find_or_make(std::move(key), [&] {
    if_defined([](const auto& operand) { operand.field = describe(operand); });
    return kernels::make_plan(descriptor);
  });

  if_defined([](const auto& operand) {
    if constexpr (std::is_same_v<decltype(operand.pointer), void*&>) {
      operand.pointer = operand.tensor.mutable_data_ptr();
    } else {
      operand.pointer = operand.tensor.const_data_ptr();
    }
  });
  const at::DataPtr workspace = allocate_workspace(plan.workspace_bytes(), device);
  check(plan.execute(arguments, {workspace.get(), plan.workspace_bytes()}, current_stream(device)));
}

}  // namespace libkernels
