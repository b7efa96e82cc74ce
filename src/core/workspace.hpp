// The one piece of code that both counts and carves a workspace.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kernels::detail {

class WorkspaceLayout {
 public:
  /// A part of the workspace, to be found again in a call's own.
  class Region {
   public:
    template <class T = void>
    T* in(void* workspace) const {
      const std::size_t lead = -reinterpret_cast<std::uintptr_t>(workspace) % alignment;
      return reinterpret_cast<T*>(static_cast<char*>(workspace) + lead + offset_);
    }

   private:
    friend WorkspaceLayout;
    std::size_t offset_ = 0;
  };

  Region reserve(std::size_t bytes) {
    Region region;
    region.offset_ = used_ + -used_ % alignment;
    used_ = region.offset_ + bytes;
    return region;
  }

  /// Includes the slack to align a workspace that is not aligned.
  std::size_t bytes() const { return used_ == 0 ? 0 : used_ + alignment - 1; }

  /// The largest region that could still be reserved within `limit` bytes.
  std::size_t available_within(std::size_t limit) const {
    const std::size_t taken = used_ + -used_ % alignment + alignment - 1;
    return limit > taken ? limit - taken : 0;
  }

 private:
  static constexpr std::size_t alignment = 16;
  std::size_t used_ = 0;
};

}  // namespace kernels::detail
