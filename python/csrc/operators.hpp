// Registers operators with PyTorch's dispatcher, and calls them through it.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/library.h>

#include <string>

namespace libkernels {

/// The kernel serves every device, meta included. A backward pass that reaches its result is an
/// error.
template <class Kernel>
void define_without_gradient(torch::Library& library, const char* name,
                             const std::string& signature, Kernel kernel) {
  library.def((name + signature).c_str(), {at::Tag::pt2_compliant_tag});
  library.impl(name, c10::DispatchKey::CompositeExplicitAutograd, kernel);
  library.impl(name, c10::DispatchKey::Autograd, torch::autograd::autogradNotImplementedFallback());
}

/// torch.compile sees only the calls that go through such a handle.
template <class Function>
c10::TypedOperatorHandle<Function> find_operator(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Function>();
}

}  // namespace libkernels
