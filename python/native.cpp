// Plans a JSON document, and runs it on tensors that come through DLPack.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <kernels/kernels.hpp>

#include <cstdint>
#include <exception>
#include <optional>
#include <string_view>
#include <vector>

namespace {

namespace nb = nanobind;
using kernels::DocumentPlan;
using Array = nb::ndarray<>;

void plan(DocumentPlan* self, std::string_view json) {
  new (self) DocumentPlan(kernels::make_plan(kernels::from_json(json).value()).value());
}

/// A call's tensors. Each one's uid is its place among them.
class Tensors {
 public:
  /// `to_dlpack(tensor)` gives a capsule. `__dlpack__` would refuse a tensor that needs a gradient.
  Tensors(const nb::iterable& tensors, const nb::callable& to_dlpack) {
    for (const nb::handle tensor : tensors) {
      // A conversion would be a copy, and the results would be written to that.
      arrays_.push_back(tensor.is_none() ? Array() : nb::cast<Array>(to_dlpack(tensor), false));
    }
  }

  /// Equal for tensors that one plan can take: their devices, types, dims and strides.
  nb::bytes key() const {
    std::vector<std::int64_t> words;
    for (const Array& array : arrays_) {
      words.push_back(array.is_valid() ? static_cast<std::int64_t>(array.ndim()) : -1);
      if (!array.is_valid()) continue;
      words.insert(words.end(), {array.device_type(), array.device_id(), array.dtype().code,
                                 array.dtype().bits});
      for (std::size_t d = 0; d < array.ndim(); ++d)
        words.insert(words.end(), {array.shape_ptr()[d], array.stride(d)});
    }
    return nb::bytes(words.data(), words.size() * sizeof(words[0]));
  }

  kernels::Document::Arguments pointers() const {
    kernels::Document::Arguments pointers;
    for (std::int64_t uid = 0; uid < std::ssize(arrays_); ++uid) {
      if (arrays_[uid].is_valid()) pointers[uid] = arrays_[uid].data();
    }
    return pointers;
  }

 private:
  std::vector<Array> arrays_;
};

void execute(const DocumentPlan& plan, const Tensors& tensors, const std::optional<Array>& scratch,
             std::uintptr_t stream) {
  kernels::Workspace workspace;
  if (scratch) workspace = {scratch->data(), scratch->nbytes()};
  const nb::gil_scoped_release others_may_run;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python holds a stream as a number
  const auto on = reinterpret_cast<kernels::Stream>(stream);
  plan.execute(tensors.pointers(), workspace, on).throw_if_error();
}

PyObject* exception_for(kernels::StatusCode code) {
  if (code == kernels::StatusCode::not_supported) return PyExc_NotImplementedError;
  return code == kernels::StatusCode::device_error ? PyExc_RuntimeError : PyExc_ValueError;
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const kernels::Error& error) {
    PyErr_SetString(exception_for(error.status().code()), error.what());
  }
}

}  // namespace

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param): the macro's own
  // The cache of plans lasts until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("platform") = KERNELS_PLATFORM_NAME;
  nb::class_<Tensors>(module, "Tensors")
      .def(nb::init<const nb::iterable&, const nb::callable&>())
      .def_prop_ro("key", &Tensors::key);
  nb::class_<DocumentPlan>(module, "Plan")
      .def("__init__", plan)
      .def_prop_ro("workspace_bytes", &DocumentPlan::workspace_bytes)
      .def("execute", execute, nb::arg("tensors"), nb::arg("workspace").noconvert().none(),
           nb::arg("stream"));
}
