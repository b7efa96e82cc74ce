#include "src/document/migrate.hpp"

#include "src/document/fields.hpp"
#include "src/document/known_tensors.hpp"
#include "src/document/records.hpp"
#include "src/quantize/blocks.hpp"
#include "src/reduce/modes.hpp"

#include <map>

namespace kernels::detail {
namespace {

/// Each `migrate` takes an operation as it was written, and as `informed` by the earlier ones. A
/// type that one of those has inferred is not a default, and stays.
class Migration {
 public:
  void run(Document& document) {
    KnownTensors given;
    for_each_operation(document.operations, [&](const Operation& one) { given.enter(one); });
    for_each_operation(document.operations, [&](Operation& operation) {
      const Operation informed = inferred_.inform(operation);
      edit(operation, [&]<class Descriptor>(Descriptor& descriptor, const Scalars& /*scalars*/) {
        migrate(descriptor, *informed.as<Descriptor>());
      });
      if (const Result<Operation> whole = infer_operation(inferred_.inform(operation)))
        inferred_.enter(*whole);
    });

    // A tensor must be the same in every operation that has it.
    const auto retype = [&](std::string_view /*name*/, auto& tensor) {
      if (!tensor.uid() || !types_.contains(*tensor.uid())) return;
      auto record = record_of(tensor);
      record.data_type = types_.at(*tensor.uid());
      tensor = tensor_of(record);
    };
    for (Operation& operation : document.operations) {
      edit(operation, [&](auto& descriptor, const Scalars& /*scalars*/) {
        for_each_tensor(descriptor, retype);
      });
    }
  }

 private:
  void migrate(ReductionDescriptor& d, const ReductionDescriptor& informed) {
    if (needs_output_type(informed)) give_type(d.y, informed.x.data_type());
    keep_saturating(d, informed);
  }

  void migrate(SeqReductionDescriptor& d, const SeqReductionDescriptor& informed) {
    const ReductionDescriptor types_alone{.mode = d.mode,
                                          .x = TensorDescriptor(informed.x.data_type()),
                                          .y = informed.y,
                                          .indices_only = d.indices_only};
    if (needs_output_type(types_alone)) give_type(d.y, informed.x.data_type());
    keep_saturating(d, informed);
  }

  /// In version 1, a product of integers saturated where it would now wrap.
  template <class Descriptor>
  static void keep_saturating(Descriptor& d, const Descriptor& informed) {
    if (multiplies(d.mode) && is_integer(informed.x.data_type()) &&
        informed.y.data_type() == DataType::i64)
      d.compute_type = DataType::f64;
  }

  void migrate(QuantizeDescriptor& d, const QuantizeDescriptor& informed) {
    if (!d.computed_tensor_scale) spell_out_nvfp4(d, informed, &QuantizeDescriptor::y);
  }

  void migrate(DequantizeDescriptor& d, const DequantizeDescriptor& informed) {
    spell_out_nvfp4(d, informed, &DequantizeDescriptor::x);
  }

  template <BatchnormDescriptor Descriptor>
  void migrate(Descriptor& /*d*/, const Descriptor& /*informed*/) {}

  template <class Descriptor>
  void spell_out_nvfp4(Descriptor& d, const Descriptor& informed,
                       TensorDescriptor Descriptor::* codes) {
    if (d.format != BlockFormat::nvfp4 || d.tensor_scale) return;
    const FormatParts parts = parts_of(d.format);
    const auto spell_out = [&](TensorDescriptor Descriptor::* tensor, const char* name,
                               DataType type) {
      require_type(name, (informed.*tensor).data_type(), {type});
      if ((informed.*tensor).data_type() == DataType::unset) give_type(d.*tensor, type);
    };
    spell_out(codes, std::is_same_v<Descriptor, QuantizeDescriptor> ? "y" : "x", parts.element);
    spell_out(&Descriptor::scale, "scale", parts.scale);
    if (!d.block.size && d.block.extents.empty()) d.block.size = parts.block;
    d.format = BlockFormat::unset;
  }

  void give_type(TensorDescriptor& tensor, DataType type) {
    tensor.set_data_type(type);
    if (tensor.uid()) types_.emplace(*tensor.uid(), type);
  }

  KnownTensors inferred_;
  std::map<int64_t, DataType> types_;
};

}  // namespace

void migrate_from_version_1(Document& document) { Migration().run(document); }

}  // namespace kernels::detail
