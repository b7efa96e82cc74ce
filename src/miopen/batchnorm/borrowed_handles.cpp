// The scratch memory of MIOpen's own handles, whose creation and destruction pass through here.
#include "src/miopen/batchnorm/scratch.hpp"
#include "src/miopen/device.hpp"
#include "src/miopen/objects.hpp"

#include <map>
#include <memory>
#include <shared_mutex>

namespace kernels::miopen {
namespace {

/// Nothing that can wait for the GPU is done under its lock.
class ScratchRegistry {
 public:
  /// It is never destroyed, as handles are destroyed at exit too.
  static ScratchRegistry& instance() {
    static auto* const registry = new ScratchRegistry;
    return *registry;
  }

  void add(miopenHandle_t handle, hipStream_t stream) {
    remove(handle);
    insert(of_handle_, handle, stream);
  }

  /// A handle that was created through dlsym is destroyed that way too, unseen. So that they leak
  /// nothing, all such handles share the scratch memory of the current device.
  Scratch& find(miopenHandle_t handle) {
    if (Scratch* own = look_up(of_handle_, handle)) return *own;
    const int device = current_device();
    Scratch* shared = look_up(of_device_, device);
    if (shared != nullptr) return *shared;
    run_on(handle, [&](Stream stream) {
      shared = &insert(of_device_, device, static_cast<hipStream_t>(stream));
    });
    return *shared;
  }

  void remove(miopenHandle_t handle) {
    Map<miopenHandle_t>::node_type freed_after_the_lock;
    const std::unique_lock lock(mutex_);
    freed_after_the_lock = of_handle_.extract(handle);
  }

 private:
  template <class Key>
  using Map = std::map<Key, std::unique_ptr<Scratch>>;

  template <class Key>
  Scratch* look_up(const Map<Key>& map, Key key) {
    const std::shared_lock lock(mutex_);
    const auto found = map.find(key);
    return found == map.end() ? nullptr : found->second.get();
  }

  template <class Key>
  Scratch& insert(Map<Key>& map, Key key, hipStream_t stream) {
    auto scratch = std::make_unique<Scratch>(stream);
    const std::unique_lock lock(mutex_);
    return *map.try_emplace(key, std::move(scratch)).first->second;
  }

  std::shared_mutex mutex_;
  Map<miopenHandle_t> of_handle_;
  Map<int> of_device_;
};

template <class Function, class... Arguments>
miopenStatus_t call_miopen(const char* name, Arguments... arguments) {
  miopenStatus_t status = miopenStatusNotInitialized;
  guarded(name, [&] { status = given(miopens_own<Function>(name), name)(arguments...); });
  return status;
}

/// The handle is good whatever becomes of its scratch memory.
miopenStatus_t registered(miopenStatus_t status, const miopenHandle_t* handle, hipStream_t stream) {
  if (status == miopenStatusSuccess)
    guarded("miopenCreate", [&] { ScratchRegistry::instance().add(*handle, stream); });
  return status;
}

}  // namespace

Scratch& scratch_of(miopenHandle_t handle) { return ScratchRegistry::instance().find(handle); }

}  // namespace kernels::miopen

using namespace kernels::miopen;

miopenStatus_t miopenCreate(miopenHandle_t* handle) {
  return registered(call_miopen<decltype(miopenCreate)>(__func__, handle), handle, nullptr);
}

miopenStatus_t miopenCreateWithStream(miopenHandle_t* handle, miopenAcceleratorQueue_t stream) {
  return registered(call_miopen<decltype(miopenCreateWithStream)>(__func__, handle, stream), handle,
                    stream);
}

miopenStatus_t miopenDestroy(miopenHandle_t handle) {
  ScratchRegistry::instance().remove(handle);
  return call_miopen<decltype(miopenDestroy)>(__func__, handle);
}
