// Printing and parsing.
#pragma once

#include <kernels/batchnorm.hpp>
#include <kernels/document.hpp>
#include <kernels/export.hpp>
#include <kernels/quantization.hpp>
#include <kernels/reduction.hpp>
#include <kernels/sequence.hpp>
#include <kernels/status.hpp>
#include <kernels/tensor.hpp>

#include <ostream>
#include <string>
#include <string_view>

namespace kernels {

/// An enumerator prints as its name.
KERNELS_API std::string to_string(StatusCode value);
KERNELS_API std::string to_string(DataType value);
KERNELS_API std::string to_string(Layout value);
KERNELS_API std::string to_string(SeqMemory value);
KERNELS_API std::string to_string(ReduceMode value);
KERNELS_API std::string to_string(NanPolicy value);
KERNELS_API std::string to_string(BatchnormMode value);
KERNELS_API std::string to_string(ActivationMode value);
KERNELS_API std::string to_string(BlockFormat value);
KERNELS_API std::string to_string(ScaleRounding value);
KERNELS_API std::string to_string(ScaleLayout value);
KERNELS_API std::string to_string(Producer value);

/// The enumerator of that name, in either case. Otherwise `invalid_value`, with the names there
/// are. `Enum` is one of the enums above.
template <class Enum>
KERNELS_API Result<Enum> parse(std::string_view name);

/// The rest print for people to read. Their wording is not stable.
KERNELS_API std::string to_string(const Status& status);
KERNELS_API std::string to_string(const TensorDescriptor& tensor);
KERNELS_API std::string to_string(const SeqTensorDescriptor& tensor);
KERNELS_API std::string to_string(const Activation& activation);
KERNELS_API std::string to_string(const BlockShape& block);
KERNELS_API std::string to_string(const Operation& operation);
template <class Descriptor, class = IfDescriptor<Descriptor>>
KERNELS_API std::string to_string(const Descriptor& descriptor);

template <class T, class = decltype(kernels::to_string(std::declval<const T&>()))>
std::ostream& operator<<(std::ostream& out, const T& value) {
  return out << kernels::to_string(value);
}

}  // namespace kernels
