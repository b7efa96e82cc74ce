// The part of the public API that needs no GPU, once for all descriptors. An operation supplies
// its Fields, and specializes these functions, which throw Error.
#pragma once

#include <kernels/plan.hpp>
#include <kernels/text.hpp>

#include "src/core/errors.hpp"
#include "src/core/fields.hpp"
#include "src/core/names.hpp"

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>

/// For what would be exported because its template arguments are.
#define KERNELS_HIDDEN __attribute__((visibility("hidden")))

namespace kernels::detail {

/// The operation's own rules. Its tensors and enums have each passed their checks already.
template <class Descriptor>
KERNELS_HIDDEN void check(const Descriptor& descriptor);

/// Fills in what is unset in a valid descriptor.
template <class Descriptor>
KERNELS_HIDDEN void complete(Descriptor& descriptor);

/// Refuses a complete descriptor whose types or rank no kernel takes, as `not_supported`.
template <class Descriptor>
KERNELS_HIDDEN void check_support(const Descriptor& descriptor);

/// Checks the arguments that point to no tensor. Most operations have none that can be wrong.
template <class Descriptor>
void check_scalars(const Descriptor& /*descriptor*/,
                   const typename Descriptor::Arguments& /*arguments*/) {}

template <class Descriptor>
void check_all(const Descriptor& descriptor) {
  for_each_field<Descriptor>([&](const auto& field) {
    const auto& value = descriptor.*field.member;
    if constexpr (std::is_enum_v<std::remove_cvref_t<decltype(value)>>) {
      require_known(field.name, value);
    }
  });
  for_each_operand(descriptor, [](const auto& operand, const auto* tensor) {
    if (tensor != nullptr) check_tensor(operand.name, *tensor, operand.access);
  });
  check(descriptor);
}

template <class Descriptor>
Descriptor inferred(const Descriptor& given) {
  check_all(given);
  Descriptor descriptor = given;
  complete(descriptor);
  // What was skipped while dims were unset can be checked now.
  check_all(descriptor);
  return descriptor;
}

/// `workspace` is the part of the caller's that the call uses.
template <class Descriptor>
void check_arguments(const Descriptor& descriptor, const typename Descriptor::Arguments& arguments,
                     Workspace workspace = {}) {
  std::array<Buffer, std::tuple_size_v<decltype(Fields<Descriptor>::all)> + 1> buffers;
  std::size_t count = 0;
  for_each_operand(descriptor, [&](const auto& operand, const auto* tensor) {
    const void* pointer = arguments.*operand.pointer;
    if (tensor == nullptr) {
      require(pointer == nullptr, "the pointer ", operand.name,
              " is given, but the descriptor has no such tensor");
    } else if (pointer == nullptr) {
      require(tensor->size_bytes() == 0, "the pointer ", operand.name, " is null");
    } else {
      const auto alignment = static_cast<std::uintptr_t>(element_bytes(tensor->data_type()));
      require(reinterpret_cast<std::uintptr_t>(pointer) % alignment == 0, "the pointer ",
              operand.name, " is ", pointer, ", which is not aligned for ", tensor->data_type());
      Buffer& buffer = buffers.at(count++) = buffer_of(*tensor, pointer);
      buffer.name = operand.name;
      buffer.access = operand.access;
      buffer.in_place = operand.in_place;
    }
  });
  buffers.at(count++) = buffer_of(workspace);
  check_no_aliasing(std::span(buffers).first(count));
  check_scalars(descriptor, arguments);
}

template <class Described>
bool equal_fields(const Described& a, const Described& b) {
  bool equal = true;
  for_each_field<Described>(
      [&](const auto& field) { equal = equal && a.*field.member == b.*field.member; });
  return equal;
}

/// Leaves out the fields that have their default.
template <class Described>
std::string print_fields(const Described& described) {
  const Described defaults;
  std::string words;
  for_each_field<Described>([&](const auto& field) {
    if (described.*field.member == defaults.*field.member) return;
    words += text(words.empty() ? "" : ", ", field.name, ": ", described.*field.member);
  });
  return '{' + escape_controls(words) + '}';
}

}  // namespace kernels::detail

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type

/// For the operation's fields.hpp, in kernels::detail.
#define KERNELS_DECLARE_DESCRIPTOR(Descriptor) \
  template <>                                  \
  void check(const Descriptor& descriptor);    \
  template <>                                  \
  void complete(Descriptor& descriptor);       \
  template <>                                  \
  void check_support(const Descriptor& descriptor)

// NOLINTEND(bugprone-macro-parentheses)
