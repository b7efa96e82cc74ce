// One table of fields per descriptor drives equality, printing, JSON, the C API's attributes, and
// the checks on its tensors and their pointers. A new field is one new line in its table. The names
// and the order of the tensors are public, so they never change.
#pragma once

#include <kernels/tensor.hpp>

#include "src/core/aliasing.hpp"
#include "src/core/tensors.hpp"

#include <string_view>
#include <tuple>
#include <type_traits>

namespace kernels::detail {

/// Specialized for each described type, with a tuple `all` of Setting and Operand.
template <class Described>
struct Fields;

template <class Described, class Value>
struct Setting {
  std::string_view name;
  Value Described::* member;
};
template <class Described, class Value>
Setting(const char*, Value Described::*) -> Setting<Described, Value>;

/// A tensor, and the argument that points to its data.
template <class Descriptor, class Tensor, class Pointer>
struct Operand {
  std::string_view name;
  Tensor Descriptor::* member;
  Pointer Descriptor::Arguments::* pointer;
  Access access;
  InPlace in_place = InPlace::never;
  /// A flag of the descriptor that leaves the tensor out, although it is not optional.
  bool Descriptor::* omitted_by = nullptr;
};
template <class Descriptor, class Tensor, class Arguments, class Pointer>
Operand(const char*, Tensor Descriptor::*, Pointer Arguments::*, Access, InPlace = {},
        std::type_identity_t<bool Descriptor::*> = {}) -> Operand<Descriptor, Tensor, Pointer>;

/// Sets an Operand's pointer, whatever its type.
template <class Pointer>
void point(Pointer& pointer, void* data) {
  pointer = static_cast<Pointer>(data);
}

template <class Described, class Visit>
void for_each_field(const Visit& visit) {
  std::apply([&](const auto&... field) { (visit(field), ...); }, Fields<Described>::all);
}

template <class Tensor>
const Tensor* if_present(const Tensor& tensor) {
  return &tensor;
}
inline const TensorDescriptor* if_present(const OptionalTensor& tensor) {
  return tensor ? &*tensor : nullptr;
}

/// Calls `visit(operand, tensor)` in the table's order, with null for a tensor that is left out.
template <class Descriptor, class Visit>
void for_each_operand(const Descriptor& descriptor, const Visit& visit) {
  for_each_field<Descriptor>([&](const auto& field) {
    if constexpr (requires { field.pointer; }) {
      const bool left_out = field.omitted_by != nullptr && descriptor.*field.omitted_by;
      visit(field, left_out ? nullptr : if_present(descriptor.*field.member));
    }
  });
}

}  // namespace kernels::detail
