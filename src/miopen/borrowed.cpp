// MIOpen's own handles and descriptors, read through its public getters.
//
// The getters are looked up rather than linked. This library then loads in a process without
// MIOpen, and finds one that came with a plugin, where the dynamic linker would not look.
#include <dlfcn.h>
#include <link.h>

#include "src/miopen/objects.hpp"

#include <string>
#include <vector>

namespace kernels::miopen {
namespace {

constexpr const char* landmark = "miopenGetReduceTensorDescriptor";

/// The first definition that the program sees, or else that any loaded library does.
void* find_landmark() {
  if (void* found = dlsym(RTLD_DEFAULT, landmark)) return found;
  // Opening a library while the loader lists them could deadlock.
  std::vector<std::string> paths;
  const auto collect = [](dl_phdr_info* library, std::size_t /*size*/, void* list) {
    static_cast<std::vector<std::string>*>(list)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(collect, &paths);
  for (const std::string& path : paths) {
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    void* found = dlsym(library, landmark);
    dlclose(library);
    if (found != nullptr) return found;
  }
  return nullptr;
}

/// It is never closed, so its functions stay valid when a plugin is.
void* open_miopen() {
  Dl_info owner{};
  const void* found = find_landmark();
  if (found == nullptr || dladdr(found, &owner) == 0) {
    throw std::runtime_error(
        "MIOpen is not loaded: link it too, or link libkernels_miopen.so alone");
  }
  void* library = dlopen(owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  // A MIOpen that is linked into the program itself cannot be opened by its name.
  return library != nullptr ? library : RTLD_DEFAULT;
}

template <class Function>
class Getter {
 public:
  explicit Getter(const char* name) : function_(miopens_own<Function>(name)), name_(name) {
    if (function_ == nullptr) throw std::runtime_error(std::string("MIOpen lacks ") + name);
  }

  template <class... Arguments>
  void operator()(Arguments... arguments) const {
    const miopenStatus_t status = function_(arguments...);
    if (status == miopenStatusSuccess) return;
    bad_parameter(std::string(name_) + " gave the status " + std::to_string(status));
  }

 private:
  Function* function_;
  const char* name_;
};

struct Getters {
  Getter<decltype(miopenGetStream)> stream{"miopenGetStream"};
  Getter<decltype(miopenGetTensorDescriptorSize)> rank{"miopenGetTensorDescriptorSize"};
  Getter<decltype(miopenGetTensorDescriptor)> tensor{"miopenGetTensorDescriptor"};
  Getter<decltype(miopenGetTensorNumBytes)> bytes{"miopenGetTensorNumBytes"};
  Getter<decltype(miopenGetReduceTensorDescriptor)> reduction{landmark};
};

const Getters& get() {
  static const Getters getters;
  return getters;
}

}  // namespace

/// After a failure, the next call looks again.
void* find_in_miopen(const char* name) {
  static void* const library = open_miopen();
  return dlsym(library, name);
}

Shape shape_of(miopenTensorDescriptor_t tensor) {
  Shape shape;
  get().rank(tensor, &shape.rank);
  check_rank(shape.rank);
  std::array<int, max_rank> dims{};
  std::array<int, max_rank> strides{};
  get().tensor(tensor, &shape.type, dims.data(), strides.data());

  // The getter keeps the low 32 bits of each number. The size shows whether there were more.
  std::size_t span = 1;
  for (int d = 0; d < shape.rank; ++d) {
    shape.dims[d] = static_cast<std::uint32_t>(dims[d]);
    shape.strides[d] = static_cast<std::uint32_t>(strides[d]);
    span +=
        static_cast<std::size_t>(shape.dims[d] - 1) * static_cast<std::size_t>(shape.strides[d]);
  }
  std::size_t bytes = 0;
  get().bytes(tensor, &bytes);
  if (bytes != span * static_cast<std::size_t>(bits_of(type_of(shape.type)) / 8)) {
    not_implemented(
        "a tensor has a vectorized layout, or a length or stride of over 32 bits, which MIOpen's "
        "getters do not tell");
  }
  return shape;
}

Settings settings_of(miopenReduceTensorDescriptor_t reduction) {
  Settings s;
  get().reduction(reduction, &s.operation, &s.compute_type, &s.nan, &s.indices, &s.indices_type);
  return s;
}

/// MIOpen tells neither a handle's device nor whether it profiles.
void on_device_of(miopenHandle_t handle, const std::function<void(Stream)>& work) {
  hipStream_t stream = nullptr;
  get().stream(handle, &stream);
  work(stream);
}

void run_on(miopenHandle_t handle, const std::function<void(Stream)>& work) {
  on_device_of(handle, work);
}

}  // namespace kernels::miopen
