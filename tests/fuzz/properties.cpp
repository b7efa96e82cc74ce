#include "tests/fuzz/properties.hpp"

#include "src/document/kinds.hpp"
#include "tools/driver/bad_input.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iostream>

namespace kernels::fuzz {
namespace {

void expect(bool holds, const char* property, const Document& document) {
  if (holds) return;
  std::cerr << "This does not hold: " << property << '\n' << document << '\n';
  std::abort();
}

template <class Descriptor>
void plan(const Descriptor& descriptor, const PlanOptions& options, const Document& context) {
  const Result<Plan<Descriptor>> plan = make_plan(descriptor, options);
  if (!plan) {
    const Status& refusal = plan.status();
    return expect(!refusal.message().empty() && refusal.code() != StatusCode::device_error,
                  "a refusal blames the input", context);
  }
  expect(plan->workspace_bytes() <= options.max_workspace_bytes, "the workspace fits", context);
  expect(plan->descriptor() == infer(descriptor).value(), "a plan has what is inferred", context);
  static_cast<void>(plan->describe());
}

}  // namespace

void exercise(const Document& document, const PlanOptions& options) {
  static_cast<void>(to_string(document));
  const bool valid = validate(document).ok();
  const Result<std::string> json = to_json(document);
  const Result<Document> inferred = infer(document);
  expect(valid || (!json && !inferred), "what is invalid goes no further", document);
  if (json) expect(from_json(*json).value() == document, "JSON reads back the same", document);
  if (!inferred) return;
  expect(infer(*inferred).value() == *inferred, "inference leaves nothing to infer", document);

  plan(document, options, document);
  // Without uids, only the operations can be planned.
  for (const Operation& operation : inferred->operations)
    detail::with_descriptor(operation, [&](const auto& d) { plan(d, options, document); });
}

bool is_small(const Operation& operation) {
  constexpr int most = 1 << 14;
  if (const auto* d = operation.as<SeqReductionDescriptor>(); d && d->x.max_length() > most)
    return false;
  return std::ranges::all_of(operation.tensors(), [](const Operation::Tensor& tensor) {
    return tensor.descriptor.element_count() <= most && tensor.descriptor.size_bytes() <= 8 * most;
  });
}

void unless_refused(const std::function<void()>& body) {
  try {
    body();
  } catch (const driver::BadInput&) {
    return;
  } catch (const Error& error) {
    if (error.status().code() == StatusCode::device_error) throw;
  }
}

std::string file_with(std::string_view contents) {
  static const std::string path = "/proc/self/fd/" + std::to_string(memfd_create("input", 0));
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

}  // namespace kernels::fuzz
