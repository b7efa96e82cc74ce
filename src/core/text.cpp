#include <kernels/text.hpp>

#include "src/core/errors.hpp"
#include "src/core/names.hpp"

#include <algorithm>
#include <cstddef>
#include <string>

namespace kernels {
namespace {

using detail::names_of;
using detail::text;

template <class Enum>
std::string name_of(Enum value) {
  if (!detail::is_known(value)) return text("unknown(", static_cast<int>(value), ")");
  return std::string(names_of(value)[static_cast<std::size_t>(value)]);
}

template <class Tensor>
std::string labels_of(const Tensor& tensor) {
  std::string labels;
  if (tensor.uid()) labels += text(" uid ", tensor.uid());
  if (!tensor.name().empty()) labels += text(" \"", detail::escape_controls(tensor.name()), '"');
  return labels;
}

}  // namespace

template <class Enum>
Result<Enum> parse(std::string_view name) {
  const std::string lower = detail::lower_case(name);
  if constexpr (std::is_same_v<Enum, BlockFormat>) {
    if (lower == "mxfp8") return BlockFormat::mxfp8;
  }

  constexpr auto names = names_of(Enum{});
  const auto found = std::ranges::find(names, lower);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());

  std::string choices;
  for (const std::string_view choice : names) {
    if (choice != "unset") choices += text(choices.empty() ? "" : ", ", choice);
  }
  return Status(StatusCode::invalid_value,
                text('"', detail::printable(name, 100), "\" is not one of ", choices));
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define KERNELS_NAMED_ENUM(Enum)                               \
  std::string to_string(Enum value) { return name_of(value); } \
  template Result<Enum> parse<Enum>(std::string_view)
// NOLINTEND(bugprone-macro-parentheses)

KERNELS_NAMED_ENUM(StatusCode);
KERNELS_NAMED_ENUM(DataType);
KERNELS_NAMED_ENUM(Layout);
KERNELS_NAMED_ENUM(SeqMemory);
KERNELS_NAMED_ENUM(ReduceMode);
KERNELS_NAMED_ENUM(NanPolicy);
KERNELS_NAMED_ENUM(BatchnormMode);
KERNELS_NAMED_ENUM(ActivationMode);
KERNELS_NAMED_ENUM(BlockFormat);
KERNELS_NAMED_ENUM(ScaleRounding);
KERNELS_NAMED_ENUM(ScaleLayout);
KERNELS_NAMED_ENUM(Producer);

std::string to_string(const Status& status) {
  return status.ok() ? text(status.code()) : text(status.code(), ": ", status.message());
}

std::string to_string(const TensorDescriptor& tensor) {
  std::string words = text(tensor.data_type(), tensor.dims());
  if (!tensor.strides().empty()) words += text(" strides ", tensor.strides());
  return words + labels_of(tensor);
}

std::string to_string(const SeqTensorDescriptor& tensor) {
  std::string words =
      text(tensor.data_type(), tensor.lens(), ' ', tensor.memory(), " layout ", tensor.layout());
  if (!tensor.lengths().empty()) words += text(" lengths ", tensor.lengths());
  return words + labels_of(tensor);
}

}  // namespace kernels
