// What every operation does: describe, plan once, execute any number of times.
//
// `Descriptor` below is any of the descriptors in the other headers. They are plain values that
// compare and print.
#pragma once

#include <kernels/export.hpp>
#include <kernels/status.hpp>

#include <cstddef>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

namespace kernels {

/// A hipStream_t (on NVIDIA, a cudaStream_t). Null is the default stream.
using Stream = void*;

/// Device memory for a call's partial results. It may hold anything and have any alignment.
/// Calls that can run at the same time need one each.
struct Workspace {
  void* data = nullptr;
  std::size_t bytes = 0;
};

struct PlanOptions {
  /// The plan fits in this much workspace, even 0, at some cost in speed. The exception is a norm
  /// in front of a quantization: where it needs more, it is `not_supported`.
  std::size_t max_workspace_bytes = std::numeric_limits<std::size_t>::max();
  /// Whether a kernel's blocks may wait for each other's results, which lets batchnorm read its
  /// input once, and a small reduction take one launch. By default they do on NVIDIA GPUs, and not
  /// on AMD's, where it has not been measured.
  std::optional<bool> blocks_may_wait{};
  /// How often a waiting block polls for a result before it computes that itself. Not
  /// negative. It is a hint, and changes no bit of any output. By default it suits the problem's
  /// size.
  std::optional<int> wait_limit{};
  /// Whether KERNELS_LOG=1 prints the problem. Turn it off for a plan that you log yourself.
  bool logged = true;
};

/// Keeps the templates below from matching other types.
template <class T>
inline constexpr bool is_descriptor = false;
template <class T>
using IfDescriptor = std::enable_if_t<is_descriptor<T>>;

/// Checks a descriptor, which may be partly filled: while dims are unset, the checks on dims are
/// skipped. Gives `attribute_not_set` or `invalid_value`. Needs no GPU.
template <class Descriptor, class = IfDescriptor<Descriptor>>
KERNELS_API Status validate(const Descriptor& descriptor);

/// Validates a descriptor and fills in its tensors' unset types, dims and strides. Outputs keep
/// x's stride order. Needs x's dims, but no GPU.
template <class Descriptor, class = IfDescriptor<Descriptor>>
KERNELS_API Result<Descriptor> infer(const Descriptor& descriptor);

template <class Descriptor>
class Plan;

/// Infers a descriptor and picks kernels for the current device. Allocates nothing there.
/// Gives the errors of `infer`, or `device_error` when there is no GPU. A valid problem that has no
/// kernel, as for its types or its rank, gives `not_supported`, so that a caller can fall back.
template <class Descriptor>
KERNELS_API Result<Plan<Descriptor>> make_plan(const Descriptor& descriptor,
                                               const PlanOptions& options = {});

/// A problem with its kernels chosen. Immutable, cheap to copy and safe to share among threads.
template <class Descriptor>
class KERNELS_API Plan {
 public:
  using Arguments = typename Descriptor::Arguments;

  /// The descriptor as `infer` completes it, with every output's type, dims and strides.
  const Descriptor& descriptor() const;
  std::size_t workspace_bytes() const;
  /// The kernels and grids chosen, for people to read. It says "element by element" where the
  /// strides rule out vector loads, and assumes pointers aligned to 16 bytes. The wording is not
  /// stable.
  std::string describe() const;

  /// Enqueues the kernels. It never allocates on the device, synchronises or compiles, so a graph
  /// can capture it from the first call. The same plan, data and pointer alignment give the same
  /// bits on every run.
  ///
  /// Pointers are device pointers with their element's alignment; an empty tensor's may be null.
  /// A null or misaligned pointer, a pointer for a tensor that the descriptor lacks, a short
  /// workspace, or a current device other than the plan's gives `invalid_value`, and nothing is
  /// written. So does an output that shares memory with another tensor or with the workspace,
  /// unless its operation can run in place and the two have the same pointer, type, dims and
  /// strides. Tensors may interleave. A launch that the runtime refuses gives `device_error`.
  Status execute(const Arguments& arguments, Workspace workspace = {},
                 Stream stream = nullptr) const;

 private:
  struct State;
  explicit Plan(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  friend Result<Plan> make_plan<>(const Descriptor& descriptor, const PlanOptions& options);

  std::shared_ptr<const State> state_;
};

/// Descriptors are equal when all their fields are.
template <class Descriptor, class = IfDescriptor<Descriptor>>
KERNELS_API bool operator==(const Descriptor& a, const Descriptor& b);

template <class Descriptor, class = IfDescriptor<Descriptor>>
bool operator!=(const Descriptor& a, const Descriptor& b) {
  return !(a == b);
}

/// Success when a GPU is usable. Otherwise `device_error`, with the way out.
KERNELS_API Status check_device();

}  // namespace kernels
