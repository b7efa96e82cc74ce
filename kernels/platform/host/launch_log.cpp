// KERNELS_HOST_LAUNCH_LOG names a file that gains a line for each kernel that a process launches.
#include <dlfcn.h>
#include <hip/hip_runtime.h>

#include <cstdlib>
#include <fstream>
#include <mutex>
#include <set>

void hip_host::log_launch(const void* kernel) {
  static const char* const path = std::getenv("KERNELS_HOST_LAUNCH_LOG");
  if (path == nullptr) return;

  static std::mutex mutex;
  static std::set<const void*> logged;
  const std::lock_guard lock(mutex);
  Dl_info library{};
  if (!logged.insert(kernel).second || dladdr(kernel, &library) == 0) return;
  // A kernel's symbol is hidden, so the line has its address as nm lists it, and then the library.
  std::ofstream(path, std::ios::app)
      << std::hex << static_cast<const char*>(kernel) - static_cast<const char*>(library.dli_fbase)
      << ' ' << library.dli_fname << '\n';
}
