#include "tools/driver/commands.hpp"
#include "tools/harness/memory_limits.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

namespace kernels::driver {
namespace {

/// The inputs of all phases.
struct Operands {
  TensorDescriptor x;
  OptionalTensor scale;
  OptionalTensor bias;
  OptionalTensor mean;
  OptionalTensor variance;
  OptionalTensor residual{};
  OptionalTensor dy{};
  /// For the backward pass, which otherwise recomputes them.
  OptionalTensor saved_statistics{};
};

Problem problem_of(const Options& options, const Operands& given) {
  const auto completed = [&](auto d) {
    d.mode = options.batchnorm_mode;
    d.x = given.x;
    d.scale = given.scale;
    d.bias = given.bias;
    d.residual = given.residual;
    d.epsilon = options.epsilon;
    d.activation = options.activation;
    return d;
  };
  TensorDescriptor per_channel(DataType::f32);
  if (options.batchnorm_mode == BatchnormMode::spatial && given.x.rank() >= 2)
    per_channel = {DataType::f32, {given.x.dims()[1]}};
  if (options.phase == Phase::inference) {
    return completed(
        BatchnormInferenceDescriptor{.mean = given.mean.value_or(per_channel),
                                     .variance = given.variance.value_or(per_channel)});
  }
  if (options.phase == Phase::training) {
    return {completed(BatchnormTrainingDescriptor{
                .saved_mean = per_channel,
                .saved_inv_std = per_channel,
                .running_mean = given.mean.value_or(per_channel),
                .running_variance = given.variance.value_or(per_channel)}),
            {.momentum = options.momentum}};
  }
  return completed(BatchnormBackwardDescriptor{.dy = given.dy.value_or(given.x),
                                               .saved_mean = given.saved_statistics,
                                               .saved_inv_std = given.saved_statistics,
                                               .dscale = given.scale.value_or(per_channel),
                                               .dbias = given.bias.value_or(per_channel),
                                               .dresidual = given.residual});
}

/// A per-channel input by our name, and then by those of PyTorch's state dicts and of Keras.
const std::map<std::string, std::vector<std::string>> spellings = {
    {"scale", {"scale", "weight", "gamma"}},
    {"bias", {"bias", "beta"}},
    {"mean", {"mean", "running_mean", "moving_mean"}},
    {"variance", {"variance", "running_var", "running_variance", "moving_variance"}}};

/// The prefix, such as "bn1.", of the file's one layer with a vector of weights or statistics. A
/// convolution has neither. Empty where there is no such layer.
std::string layer_in(const Header& header) {
  std::set<std::string> layers;
  for (const auto& [name, entry] : header.entries) {
    const std::size_t start = name.rfind('.') + 1;
    if (start == 0 || entry.shape.size() != 1) continue;
    for (const auto& [ours, others] : spellings) {
      if (ours != "bias" && std::ranges::count(others, name.substr(start)) != 0)
        layers.insert(name.substr(0, start));
    }
  }
  if (layers.size() > 1) {
    throw BadInput(fmt::format("the file has the layers {} and {}, but batchnorm takes one",
                               in_quotes(*layers.begin()), in_quotes(*layers.rbegin())));
  }
  return layers.empty() ? "" : *layers.begin();
}

/// From our names for the per-channel inputs to the file's. Ours comes before any other.
std::map<std::string, std::string> names_in(const Header& header) {
  std::map<std::string, std::string> names;
  for (const auto& [ours, others] : spellings) {
    if (header.entries.contains(ours)) {
      names[ours] = ours;
      continue;
    }
    for (const std::string& prefix : std::set<std::string>{"", layer_in(header)}) {
      for (const std::string& other : others) {
        const std::string name = prefix + other;
        if (!header.entries.contains(name) || names.try_emplace(ours, name).second) continue;
        throw BadInput(fmt::format("the tensors {} and {} could both be the {}: keep one",
                                   in_quotes(names[ours]), in_quotes(name), ours));
      }
    }
  }
  return names;
}

/// Every tensor that the job does not update. Another file's results replace those of their names,
/// but in the input itself that would lose a tensor, so there the clash is left to be refused.
std::map<std::string, std::string> tensors_to_copy(const Options& options, const Header& header,
                                                   const Job& job) {
  std::map<std::string, std::string> copied;
  for (const auto& [name, entry] : header.entries) copied[name] = "not read";
  for (const auto& [operand, name] : job.inputs) copied[name] = "an input";
  std::error_code ignored;
  const bool in_place = std::filesystem::equivalent(options.input, options.output, ignored);
  for (const auto& [operand, name] : job.outputs) {
    const bool updated = job.inputs.contains(operand) && job.inputs.at(operand) == name;
    if (updated || !in_place) copied.erase(name);
  }
  return copied;
}

}  // namespace

Problem batchnorm(const Options& options, const TensorDescriptor& x) {
  const TensorDescriptor f32(DataType::f32);
  return problem_of(options, {.x = x,
                              .scale = f32,
                              .bias = f32,
                              .mean = f32,
                              .variance = f32,
                              .residual = options.residual ? OptionalTensor(x) : std::nullopt,
                              .saved_statistics = f32});
}

Conversion batchnorm(const Options& options, const Reader& input) {
  require_unquantized(input);
  const Header& header = input.header();
  const std::map<std::string, std::string> names = names_in(header);
  const auto name_of = [&](const std::string& ours) {
    return names.contains(ours) ? names.at(ours) : ours;
  };
  const auto required = [&](const std::string& name, Layout layout) {
    const Entry& entry = input.entry(name);
    if (entry.type() == DataType::unset || entry.shape.empty()) {
      throw BadInput("the tensor " + in_quotes(name) + " is a scalar, or its type " +
                     in_quotes(entry.dtype) + " is not a floating one");
    }
    return on_device(entry, layout);
  };
  const auto optional = [&](const std::string& ours,
                            Layout layout = Layout::packed) -> OptionalTensor {
    if (!header.entries.contains(name_of(ours))) return std::nullopt;
    return required(name_of(ours), layout);
  };
  const bool backward = options.phase == Phase::backward;
  const Problem problem =
      problem_of(options, {.x = required("x", options.layout),
                           .scale = optional("scale"),
                           .bias = optional("bias"),
                           .mean = backward ? std::nullopt : optional("mean"),
                           .variance = backward ? std::nullopt : optional("variance"),
                           .residual = optional("residual", options.layout),
                           .dy = backward ? optional("dy", options.layout) : std::nullopt});

  Job job{.title = "batchnorm", .problem = problem, .inputs = {}, .outputs = {}};
  for (const tools::Operand& operand : problem.operands()) {
    if (operand.written) job.outputs[operand.name] = operand.name;
    if (!operand.read) continue;
    if (!operand.written) {
      job.inputs[operand.name] = name_of(operand.name);
      continue;
    }
    // A file's mean and variance are the running ones of training, which start at 0 and 1.
    const std::string ours = operand.name.substr(operand.name.find('_') + 1);
    if (names.contains(ours)) {
      job.inputs[operand.name] = names.at(ours);
      // A state dict's are updated under their own names.
      if (names.at(ours) != ours) job.outputs[operand.name] = names.at(ours);
    } else {
      tools::require_memory_for(problem);
      const auto count = static_cast<std::size_t>(operand.tensor.element_count());
      job.given[operand.name] =
          Tensor(operand.tensor, std::vector<double>(count, ours == "mean" ? 0 : 1));
    }
  }
  return {.verb = backward ? "Took the gradients of" : "Normalized",
          .jobs = {job},
          .copied = tensors_to_copy(options, header, job),
          .metadata = header.metadata};
}

}  // namespace kernels::driver
