#include "src/core/log.hpp"

#include "src/document/kinds.hpp"
#include "src/document/records.hpp"

#include <cstdio>
#include <cstdlib>

namespace kernels::detail {
namespace {

/// Labels that a plan ignores can still spoil a document: one uid twice, or a name not in UTF-8.
Document without_labels(const Document& document) {
  Document bare{.operations = document.operations};
  for (Operation& operation : bare.operations) {
    edit(operation, [](auto& descriptor, const Scalars& /*scalars*/) {
      descriptor.name.clear();
      for_each_tensor(descriptor, [](std::string_view /*name*/, auto& tensor) {
        auto record = record_of(tensor);
        record.uid.reset();
        record.name.clear();
        tensor = tensor_of(record);
      });
    });
  }
  return bare;
}

bool logging() {
  static const char* const value = std::getenv("KERNELS_LOG");
  static const bool on = value != nullptr && value == std::string_view("1");
  return on;
}

void print_line(const Document& document) {
  Result<std::string> json = to_json(document);
  if (!json) json = to_json(without_labels(document));
  const std::string line =
      (json ? *json : "kernels: a problem was not logged: " + json.status().message()) + '\n';
  // One write, so that threads and processes do not mix their lines.
  std::fputs(line.c_str(), stderr);
}

void print_line(const Operation& operation) { print_line(Document{.operations = {operation}}); }

}  // namespace

template <class Descriptor>
void log_planned(const Descriptor& descriptor) {
  if (logging()) print_line(descriptor);
}

template void log_planned(const Document&);
template void log_planned(const ReductionDescriptor&);
template void log_planned(const SeqReductionDescriptor&);
template void log_planned(const BatchnormInferenceDescriptor&);
template void log_planned(const BatchnormTrainingDescriptor&);
template void log_planned(const BatchnormBackwardDescriptor&);
template void log_planned(const BatchnormStatisticsDescriptor&);
template void log_planned(const BatchnormMergeDescriptor&);
template void log_planned(const BatchnormGradientSumsDescriptor&);
template void log_planned(const QuantizeDescriptor&);
template void log_planned(const DequantizeDescriptor&);

}  // namespace kernels::detail
