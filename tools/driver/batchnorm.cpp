#include "tools/driver/commands.hpp"
#include "tools/harness/room.hpp"

#include <utility>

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
  require_unquantized(options, input);
  const auto required = [&](const std::string& name, Layout layout) {
    const Entry& entry = input.entry(name);
    if (entry.type() == DataType::unset || entry.shape.empty()) {
      throw BadInput("the tensor " + in_quotes(name) + " is a scalar, or its type " +
                     in_quotes(entry.dtype) + " is not a floating one");
    }
    return on_device(entry, layout);
  };
  const auto optional = [&](const std::string& name,
                            Layout layout = Layout::packed) -> OptionalTensor {
    if (!input.header().entries.contains(name)) return std::nullopt;
    return required(name, layout);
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
    // A file's mean and variance are the running ones of training, which start at 0 and 1.
    const bool running = operand.name.starts_with("running_");
    const std::string name =
        running ? operand.name.substr(operand.name.find('_') + 1) : operand.name;
    if (running && !input.header().entries.contains(name)) {
      tools::require_memory_for(problem);
      const auto count = static_cast<std::size_t>(operand.tensor.element_count());
      job.given[operand.name] =
          Tensor(operand.tensor, std::vector<double>(count, name == "mean" ? 0 : 1));
    } else {
      job.inputs[operand.name] = name;
    }
  }
  return {.jobs = {std::move(job)}, .copies_the_rest = false, .metadata = input.header().metadata};
}

}  // namespace kernels::driver
