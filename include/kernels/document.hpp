// Descriptors as data: operations of any kind, stored as JSON and run by their tensors' uids.
#pragma once

#include <kernels/batchnorm.hpp>
#include <kernels/batchnorm_parts.hpp>
#include <kernels/plan.hpp>
#include <kernels/quantization.hpp>
#include <kernels/reduction.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

namespace kernels {

/// The numbers among an operation's arguments. Unset ones have the arguments' defaults. One that
/// the operation lacks is `invalid_value`.
struct Scalars {
  std::optional<double> alpha{};
  std::optional<double> beta{};
  std::optional<double> momentum{};
};

struct KERNELS_API Document;

/// A descriptor of any kind, with the numbers to execute it with.
class KERNELS_API Operation {
 public:
  struct Tensor {
    std::string_view field;
    /// A sequence tensor is given as its flat memory, with its uid and name.
    TensorDescriptor descriptor;
  };

  template <class Descriptor, class = IfDescriptor<Descriptor>,
            class = std::enable_if_t<!std::is_same_v<Descriptor, Document>>>
  Operation(Descriptor descriptor, const Scalars& scalars = {})
      : descriptor_(std::move(descriptor)), scalars_(scalars) {}

  /// Null for another kind of descriptor.
  template <class Descriptor>
  const Descriptor* as() const {
    return std::get_if<Descriptor>(&descriptor_);
  }
  const Scalars& scalars() const { return scalars_; }
  /// As JSON names it: "reduction", "batchnorm_training", ...
  std::string_view kind() const;
  /// Those that it has, in an order that is fixed for its kind.
  std::vector<Tensor> tensors() const;

  bool operator==(const Operation& other) const;
  bool operator!=(const Operation& other) const { return !(*this == other); }

 private:
  // Private, so that a new kind breaks no caller's visitor.
  std::variant<ReductionDescriptor, SeqReductionDescriptor, BatchnormInferenceDescriptor,
               BatchnormTrainingDescriptor, BatchnormBackwardDescriptor,
               BatchnormStatisticsDescriptor, BatchnormMergeDescriptor,
               BatchnormGradientSumsDescriptor, QuantizeDescriptor, DequantizeDescriptor>
      descriptor_;
  Scalars scalars_;
};

/// Operations that run in order. It is a descriptor itself: it validates, infers and plans.
///
/// Tensors with the same uid are one tensor, so their descriptors must be equal. What is inferred
/// for it in one operation holds in the later ones. To be planned, every tensor needs a uid.
struct KERNELS_API Document {
  /// Each uid's data. Uids that no operation has are passed over.
  using Arguments = std::unordered_map<std::int64_t, void*>;

  std::vector<Operation> operations{};
  /// Tensors that only pass from one operation to another. They live in the workspace.
  std::vector<std::int64_t> virtual_uids{};
  /// The caller's own label.
  std::string name{};
};

template <>
inline constexpr bool is_descriptor<Document> = true;
using DocumentPlan = Plan<Document>;

/// One line of JSON, which `from_json` reads back as an equal document. Gives the errors of
/// `validate`, and `invalid_value` for a name that is not UTF-8. Needs no GPU.
KERNELS_API Result<std::string> to_json(const Document& document);

/// Reads and validates what this release or an earlier one wrote, or one of hipDNN's graphs. An
/// error names its place. A newer format, or a graph of other operations, is `not_supported`.
KERNELS_API Result<Document> from_json(std::string_view json);

}  // namespace kernels
