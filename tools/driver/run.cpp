#include "tools/driver/run.hpp"

#include "tools/driver/bad_input.hpp"
#include "tools/harness/check.hpp"
#include "tools/harness/memory_limits.hpp"
#include "tools/harness/random.hpp"
#include "tools/harness/timing.hpp"

#include <fmt/format.h>

#include <cmath>
#include <cstdio>

namespace kernels::driver {
namespace {

void report(const char* label, const std::string& text) {
  fmt::print("  {:<8}{}\n", label, text);
  std::fflush(stdout);
}

void report_mismatch(const Problem& problem, const Tensors& outputs,
                     const tools::Verdict& verdict) {
  report("WRONG", verdict.mismatch);
  const auto* call = problem.as<ReductionDescriptor>();
  if (call == nullptr || call->descriptor().compute_type != DataType::f32 ||
      !outputs.contains("y") ||
      tools::all_below(HUGE_VAL, call->descriptor().y.data_type(), outputs.at("y").bytes)) {
    return;
  }
  report("hint", "a partial result may have passed the range of f32: give --compute-type f64");
}

}  // namespace

double signal_to_noise(const QuantizeDescriptor& d, const Tensors& inputs, const Tensors& outputs) {
  DequantizeDescriptor reverse = tools::reverse_of(d);
  reverse.y = {DataType::f32, d.y.dims()};
  const Problem restore(reverse, {}, {.logged = false});
  Tensors quantized = {{"x", outputs.at("y")}, {"scale", outputs.at("scale")}};
  if (d.tensor_scale) quantized["tensor_scale"] = inputs.at("tensor_scale");
  if (d.computed_tensor_scale) quantized["tensor_scale"] = outputs.at("computed_tensor_scale");
  Tensors produced;
  if (d.producer != Producer::none) {
    QuantizeDescriptor keeping = d;
    keeping.unquantized.emplace();
    produced = Problem(keeping, {}, {.logged = false}).reference(inputs);
  }
  const Tensor& original = produced.empty() ? inputs.at("x") : produced.at("unquantized");
  const tools::Energies sums = tools::energies(original, restore.reference(quantized).at("y"));
  return sums.noise == 0 ? HUGE_VAL : 10 * std::log10(sums.signal / sums.noise);
}

std::string noise_in_words(double decibels) {
  if (decibels == HUGE_VAL) return "the values are exact";
  return fmt::format("signal-to-noise ratio {:.2f} dB", decibels);
}

void flush_report() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw BadInput(unprinted);
}

void introduce_device() {
  fmt::print("Device: {}\n", tools::device_name());
  if (tools::emulated) fmt::print("{}\n", tools::emulated_warning);
}

void print_json(const Operation& operation) {
  fmt::print("{}\n", to_json({.operations = {operation}}).value());
}

std::string summary_of(const TensorDescriptor& tensor) {
  return fmt::format("{} [{}]", to_string(tensor.data_type()), fmt::join(tensor.dims(), ", "));
}

std::optional<Tensors> run_quietly(const Problem& problem, const Tensors& inputs) {
  Tensors outputs = tools::run(problem, inputs);
  const tools::Verdict verdict = check(problem, inputs, outputs);
  if (verdict.ok()) return outputs;
  report_mismatch(problem, outputs, verdict);
  return std::nullopt;
}

std::optional<Tensors> examine(const Problem& problem, const Tensors& inputs) {
  report("kernel", problem.schedule());
  const tools::DeviceTensors tensors(problem, inputs);
  tensors.execute();
  Tensors outputs = tensors.outputs();
  const tools::Verdict verdict = check(problem, inputs, outputs);
  if (!verdict.ok()) {
    report_mismatch(problem, outputs, verdict);
    return std::nullopt;
  }
  if (const auto* call = problem.as<QuantizeDescriptor>()) {
    report("check",
           call->descriptor().producer == Producer::none
               ? "matches the reference byte for byte"
               : "the producer matches the reference, and the bytes are exact for its result");
    report("noise", noise_in_words(signal_to_noise(call->descriptor(), inputs, outputs)));
  } else {
    report("check",
           fmt::format("matches the reference; greatest error {:.3g}", verdict.greatest_error));
  }

  if (inputs.at(problem.operands().front().name).bytes.empty()) return outputs;
  const double seconds = seconds_for(problem, tensors);
  const std::size_t bytes = problem.least_bytes();
  report("time", fmt::format("{:.1f} us, {:.4g} GB/s, {:.2f} times a copy", seconds * 1e6,
                             static_cast<double>(bytes) / seconds / 1e9,
                             seconds / tools::seconds_to_copy(bytes)));
  return outputs;
}

bool run_on_random_data(const Problem& problem, const Tensors& given) {
  tools::require_memory_for(problem);
  Tensors inputs = tools::random_inputs(problem);
  for (const auto& [name, input] : given) inputs.at(name) = input;
  return examine(problem, inputs).has_value();
}

}  // namespace kernels::driver
