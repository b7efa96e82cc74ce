#include "tools/driver/run.hpp"

#include "tools/harness/check.hpp"
#include "tools/harness/random.hpp"
#include "tools/harness/timing.hpp"

#include <fmt/format.h>

#include <cmath>
#include <cstdio>
#include <optional>
#include <set>
#include <utility>

namespace kernels::driver {
namespace {

void report(const char* label, const std::string& text) {
  fmt::print("  {:<8}{}\n", label, text);
  std::fflush(stdout);
}

std::string summary_of(const TensorDescriptor& tensor) {
  return fmt::format("{} [{}]", to_string(tensor.data_type()), fmt::join(tensor.dims(), ", "));
}

std::string signal_to_noise(const QuantizeDescriptor& d, const Tensor& x, const Tensors& outputs) {
  const Problem restore = reverse_of(d, {DataType::f32, d.x.dims(), d.x.strides()});
  const Tensors restored =
      restore.reference({{"x", outputs.at("y")}, {"scale", outputs.at("scale")}});
  const tools::Energies sums = tools::energies(x, restored.at("y"));
  if (std::isnan(sums.noise)) return "no signal-to-noise ratio: x holds NaN or an infinity";
  if (sums.noise == 0) return "none: the values are exact";
  return fmt::format("signal-to-noise ratio {:.2f} dB", 10 * std::log10(sums.signal / sums.noise));
}

/// The outputs, if they are right.
std::optional<Tensors> examine(const Problem& problem, const Tensors& inputs) {
  report("kernel", problem.schedule());
  const tools::DeviceTensors tensors(problem, inputs);
  tensors.execute();
  Tensors outputs = tensors.outputs();
  const tools::Verdict verdict = check(problem, inputs, outputs);
  if (!verdict.ok()) {
    report("WRONG", verdict.mismatch);
    return std::nullopt;
  }
  if (const auto* call = problem.as<QuantizeDescriptor>()) {
    report("check", "matches the reference byte for byte");
    report("noise", signal_to_noise(call->descriptor(), inputs.at("x"), outputs));
  } else {
    report("check",
           fmt::format("matches the reference; greatest error {:.3g}", verdict.greatest_error));
  }

  if (inputs.at("x").bytes.empty()) return outputs;
  const double seconds = seconds_for(problem, tensors);
  const std::size_t bytes = problem.least_bytes();
  report("time", fmt::format("{:.1f} us, {:.4g} GB/s, {:.2f} times a copy", seconds * 1e6,
                             static_cast<double>(bytes) / seconds / 1e9,
                             seconds / tools::seconds_to_copy(bytes)));
  return outputs;
}

TensorDescriptor row_major(const TensorDescriptor& tensor) {
  return {tensor.data_type(), tensor.dims()};
}

Tensors load(Reader& input, const Job& job) {
  Tensors tensors = job.given;
  for (const tools::Operand& operand : job.problem.operands()) {
    if (!job.inputs.contains(operand.name)) continue;
    Tensor stored;
    stored.descriptor = row_major(operand.tensor);
    stored.bytes = input.read(job.inputs.at(operand.name));
    tensors[operand.name] = stored.converted(operand.tensor);
  }
  return tensors;
}

/// Refuses a job whose inputs are not as the file has them, or whose outputs' names are taken.
Header header_for(const Reader& input, const Conversion& conversion,
                  const std::set<std::string>& copied) {
  Header header{.entries = {}, .metadata = conversion.metadata};
  for (const std::string& name : copied) header.entries[name] = input.entry(name);
  for (const Job& job : conversion.jobs) {
    tools::require_memory_for(job.problem);
    for (const tools::Operand& operand : job.problem.operands()) {
      const Entry wanted = entry_for(operand.tensor);
      if (job.inputs.contains(operand.name)) {
        const std::string& name = job.inputs.at(operand.name);
        const Entry& found = input.entry(name);
        if (found.dtype != wanted.dtype || found.shape != wanted.shape) {
          throw BadInput(fmt::format("the tensor {} is {} [{}], but should be {} [{}]",
                                     in_quotes(name), in_quotes(found.dtype),
                                     fmt::join(found.shape, ", "), in_quotes(wanted.dtype),
                                     fmt::join(wanted.shape, ", ")));
        }
      }
      if (job.outputs.contains(operand.name) &&
          !header.entries.emplace(job.outputs.at(operand.name), wanted).second) {
        throw BadInput(fmt::format("a result would be named {}, as another tensor is",
                                   in_quotes(job.outputs.at(operand.name))));
      }
    }
  }
  return header;
}

std::set<std::string> names_to_copy(const Reader& input, const Conversion& conversion) {
  std::set<std::string> names;
  if (!conversion.copies_the_rest) return names;
  for (const auto& [name, entry] : input.header().entries) names.insert(name);
  for (const Job& job : conversion.jobs) {
    for (const auto& [operand, name] : job.inputs) names.erase(name);
  }
  return names;
}

}  // namespace

bool run_on_random_data(const Problem& problem) {
  tools::require_memory_for(problem);
  return examine(problem, tools::random_inputs(problem)).has_value();
}

bool run_on_file(Reader& input, const Conversion& conversion, const std::string& output) {
  const std::set<std::string> copied = names_to_copy(input, conversion);
  Header header = header_for(input, conversion, copied);
  std::optional<Writer> writer;
  if (!output.empty()) writer.emplace(output, std::move(header));

  std::size_t done = 0;
  for (const Job& job : conversion.jobs) {
    const Tensors inputs = load(input, job);
    fmt::print("[{}/{}] {}: {}\n", ++done, conversion.jobs.size(), job.title,
               summary_of(inputs.at("x").descriptor));
    const std::optional<Tensors> outputs = examine(job.problem, inputs);
    if (!outputs) return false;
    if (!writer) continue;
    for (const auto& [operand, name] : job.outputs) {
      const Tensor& tensor = outputs->at(operand);
      writer->write(name, tensor.converted(row_major(tensor.descriptor)).bytes);
    }
  }

  if (!writer) return true;
  for (const std::string& name : copied) writer->write(name, input.read(name));
  writer->commit();
  fmt::print("Wrote {} (tensors copied unchanged: {})\n", output, copied.size());
  return true;
}

TensorDescriptor on_device(const Entry& entry, Layout layout) {
  return {entry.type(), entry.shape, layout};
}

Problem reverse_of(const QuantizeDescriptor& d, const TensorDescriptor& y) {
  return DequantizeDescriptor{.format = d.format,
                              .x = d.y,
                              .scale = d.scale,
                              .y = y,
                              .block = d.block,
                              .scale_layout = d.scale_layout};
}

}  // namespace kernels::driver
