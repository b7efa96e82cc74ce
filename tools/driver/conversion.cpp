#include "tools/driver/conversion.hpp"

#include "tools/driver/bad_input.hpp"
#include "tools/driver/summary.hpp"
#include "tools/harness/memory_limits.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

namespace kernels::driver {
namespace {

/// An operand as the file has it: row-major.
TensorDescriptor in_file(const Job& job, const tools::Operand& operand) {
  Dims dims = operand.tensor.dims();
  if (const auto order = job.orders.find(operand.name); order != job.orders.end()) {
    std::ranges::transform(order->second, dims.begin(),
                           [&](int d) { return operand.tensor.dims()[d]; });
  }
  return {operand.tensor.data_type(), dims};
}

/// The same rows, spread evenly over `size` bytes. On the device, rows of 6-bit codes start on a
/// multiple of 3 bytes, and a file has no such gaps.
Bytes respaced(const Bytes& bytes, const TensorDescriptor& stored, std::size_t size) {
  if (size == bytes.size()) return bytes;
  const auto row = static_cast<std::size_t>(entry_for(stored).shape.back());
  const auto steps = static_cast<std::size_t>(stored.element_count() / stored.dims().back() - 1);
  Bytes result(size);
  for (std::size_t r = 0; r <= steps; ++r) {
    std::copy_n(&bytes[(bytes.size() - row) / steps * r], row, &result[(size - row) / steps * r]);
  }
  return result;
}

Tensors load(const Reader& input, const Job& job) {
  Tensors tensors = job.given;
  for (const tools::Operand& operand : job.problem.operands()) {
    if (!job.inputs.contains(operand.name)) continue;
    Tensor& tensor = tensors[operand.name];
    tensor.descriptor = in_file(job, operand);
    tensor.bytes = input.read(job.inputs.at(operand.name));
    if (job.orders.contains(operand.name)) {
      tensor.bytes = respaced(tensor.bytes, tensor.descriptor, operand.tensor.size_bytes());
      tensor.descriptor = operand.tensor;
    } else {
      tensor = tensor.converted(operand.tensor);
    }
  }
  return tensors;
}

void store(Writer& writer, const Job& job, const Tensors& outputs) {
  for (const tools::Operand& operand : job.problem.operands()) {
    if (!job.outputs.contains(operand.name)) continue;
    const Tensor& tensor = (operand.written ? outputs : job.given).at(operand.name);
    const TensorDescriptor stored = in_file(job, operand);
    writer.write(job.outputs.at(operand.name),
                 job.orders.contains(operand.name)
                     ? respaced(tensor.bytes, stored, entry_for(stored).bytes)
                     : tensor.converted(stored).bytes);
  }
}

/// Refuses a job whose inputs are not as the file has them, or whose outputs' names are taken.
Header header_for(const Reader& input, const Conversion& conversion) {
  Header header{.entries = {}, .metadata = conversion.metadata};
  for (const auto& [name, reason] : conversion.copied) header.entries[name] = input.entry(name);
  for (const Job& job : conversion.jobs) {
    require_memory_for(job);
    for (const tools::Operand& operand : job.problem.operands()) {
      const Entry wanted = entry_for(in_file(job, operand));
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

std::uint64_t bytes_read(const Reader& input, const Job& job) {
  std::uint64_t bytes = 0;
  for (const auto& [operand, name] : job.inputs) bytes += input.entry(name).bytes;
  return bytes;
}

/// Ends the job's line. A checkpoint has hundreds of tensors, so each gets no more than that.
std::optional<Tensors> run_job(const Job& job, const Tensors& inputs, Summary& summary) {
  const auto* quantization = job.problem.as<QuantizeDescriptor>();
  if (quantization == nullptr && job.problem.as<DequantizeDescriptor>() == nullptr) {
    fmt::print("\n");
    return examine(job.problem, inputs);
  }
  std::optional<Tensors> outputs = run_quietly(job.problem, inputs);
  if (outputs && quantization != nullptr) {
    const double decibels = signal_to_noise(quantization->descriptor(), inputs, *outputs);
    summary.add_quality(job.title, decibels);
    fmt::print(", {}", noise_in_words(decibels));
  }
  if (outputs) fmt::print("\n");
  return outputs;
}

}  // namespace

bool run_on_file(const Reader& input, const Conversion& conversion, const std::string& output) {
  const Header header = header_for(input, conversion);
  std::optional<StagedFile> file;
  std::optional<Writer> writer;
  if (!output.empty()) writer.emplace(file.emplace(output), header);

  Summary summary;
  std::size_t done = 0;
  for (const Job& job : conversion.jobs) {
    const Tensors inputs = load(input, job);
    fmt::print("[{}/{}] {}: {}", ++done, conversion.jobs.size(), job.title,
               summary_of(inputs.at("x").descriptor));
    flush_report();
    const std::optional<Tensors> outputs = run_job(job, inputs, summary);
    if (!outputs) return false;
    if (writer) store(*writer, job, *outputs);
    summary.add_job(bytes_read(input, job), stored_bytes(job));
  }
  for (const auto& [name, reason] : conversion.copied) {
    fmt::print("copied {}: {}\n", in_quotes(name), reason);
    if (writer) writer->copy(name, input);
    summary.add_copy(name, reason, input.entry(name).bytes);
  }
  summary.print(conversion.verb);

  // Whatever fails must fail before the output replaces a file.
  flush_report();
  if (!writer) {
    fmt::print("Wrote nothing, as no --output was given\n");
    return true;
  }
  file->commit();
  fmt::print("Wrote {}: {}\n", detail::escape_controls(output), size_in_words(writer->size()));
  if (!conversion.caveat.empty()) fmt::print("{}\n", conversion.caveat);
  return true;
}

std::uint64_t stored_bytes(const Job& job) {
  std::uint64_t bytes = 0;
  for (const tools::Operand& operand : job.problem.operands()) {
    if (job.outputs.contains(operand.name)) bytes += entry_for(in_file(job, operand)).bytes;
  }
  return bytes;
}

void require_memory_for(const Job& job) {
  detail::at_place(job.title, [&] { tools::require_memory_for(job.problem); });
}

TensorDescriptor on_device(const Entry& entry, Layout layout) {
  return {entry.type(), entry.shape, layout};
}

}  // namespace kernels::driver
