// A batch that is cut into parts, as several devices would have it.
#include "tests/support/batchnorm.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

namespace kernels::tests {
namespace {

const Activation swish{.mode = ActivationMode::swish};

Tensor samples_of(const Tensor& batch, int64_t first, int64_t count) {
  Dims dims = batch.descriptor.dims();
  const int64_t sample = batch.descriptor.element_count() / std::exchange(dims[0], count);
  const Values all = batch.values();
  return {{f32, dims, Layout::channels_last},
          Values(all.begin() + first * sample, all.begin() + (first + count) * sample)};
}

void append(Values& values, const Tensor& tensor) {
  for (const double value : tensor.values()) values.push_back(value);
}

void add(Values& values, const Tensor& tensor) {
  const Values more = tensor.values();
  values.resize(more.size());
  std::transform(values.begin(), values.end(), more.begin(), values.begin(), std::plus{});
}

/// Runs a step on those of the tensors that it reads, in the layouts that it infers.
Tensors step(const Problem& problem, const Tensors& at_hand) {
  Tensors inputs;
  for (const tools::Operand& operand : problem.operands()) {
    if (operand.read)
      inputs[operand.name] = Tensor(operand.tensor, at_hand.at(operand.name).values());
  }
  return run_checked(problem, inputs);
}

/// Holds the values put together from the parts to the bounds of the whole batch's problem.
void expect_whole(const Problem& whole, const Tensors& inputs,
                  const std::map<std::string, Values>& values) {
  Tensors outputs;
  for (const tools::Operand& operand : whole.operands()) {
    if (operand.written) outputs[operand.name] = Tensor(operand.tensor, values.at(operand.name));
  }
  EXPECT_EQ(check(whole, inputs, outputs).mismatch, "");
}

void expect_parts_give_the_whole(BatchnormMode mode, const Dims& dims,
                                 const std::vector<int64_t>& sizes) {
  const Problem training(BatchnormTrainingDescriptor{.mode = mode,
                                                     .x = {f32, dims},
                                                     .scale = wanted,
                                                     .bias = wanted,
                                                     .saved_mean = wanted,
                                                     .saved_inv_std = wanted,
                                                     .running_mean = wanted,
                                                     .running_variance = wanted,
                                                     .activation = swish});
  const Problem backward(BatchnormBackwardDescriptor{.mode = mode,
                                                     .x = {f32, dims},
                                                     .scale = wanted,
                                                     .bias = wanted,
                                                     .dscale = wanted,
                                                     .dbias = wanted,
                                                     .activation = swish});
  const Tensors forward_inputs = tools::random_inputs(training);
  Tensors backward_inputs = tools::random_inputs(backward, 2);
  for (const char* name : {"x", "scale", "bias"}) backward_inputs[name] = forward_inputs.at(name);

  Tensors shared = forward_inputs;
  const auto for_each_part = [&](const std::function<void(const TensorDescriptor&)>& visit) {
    int64_t first = 0;
    for (const int64_t size : sizes) {
      for (const char* name : {"x", "dy"})
        shared[name] = samples_of(backward_inputs.at(name), first, size);
      visit(shared.at("x").descriptor);
      first += size;
    }
  };
  std::map<std::string, Values> all;
  const int64_t channels = shared.at("scale").descriptor.element_count();

  for_each_part([&](const TensorDescriptor& x) {
    append(all["parts"],
           step(BatchnormStatisticsDescriptor{.mode = mode, .x = x}, shared).at("statistics"));
  });
  shared["parts"] = Tensor({f64, {std::ssize(sizes), 3, channels}}, all["parts"]);
  const BatchnormMergeDescriptor merge{
      .parts = shared["parts"].descriptor, .running_mean = wanted, .running_variance = wanted};
  for (const auto& [name, tensor] : step(merge, shared)) {
    shared[name] = tensor;
    append(all[name], tensor);
  }
  shared["mean"] = shared["saved_mean"];
  shared["inv_std"] = shared["saved_inv_std"];
  for_each_part([&](const TensorDescriptor& x) {
    const BatchnormInferenceDescriptor apply{.mode = mode,
                                             .x = x,
                                             .scale = wanted,
                                             .bias = wanted,
                                             .inv_std = wanted,
                                             .activation = swish};
    append(all["y"], step(apply, shared).at("y"));
  });
  expect_whole(training, forward_inputs, all);

  for_each_part([&](const TensorDescriptor& x) {
    const BatchnormGradientSumsDescriptor sums{.mode = mode,
                                               .x = x,
                                               .scale = wanted,
                                               .bias = wanted,
                                               .dscale = wanted,
                                               .dbias = wanted,
                                               .activation = swish};
    for (const auto& [name, tensor] : step(sums, shared)) add(all[name], tensor);
  });
  shared["sums"] = Tensor({f64, {3, channels}}, all["sums"]);
  for_each_part([&](const TensorDescriptor& x) {
    const BatchnormBackwardDescriptor apply{.mode = mode,
                                            .x = x,
                                            .scale = wanted,
                                            .bias = wanted,
                                            .saved_mean = wanted,
                                            .saved_inv_std = wanted,
                                            .sums = wanted,
                                            .activation = swish};
    append(all["dx"], step(apply, shared).at("dx"));
  });
  expect_whole(backward, backward_inputs, all);
}

TEST(BatchnormParts, UnevenPartsGiveTheWholeBatch) {
  expect_parts_give_the_whole(BatchnormMode::spatial, {45, 5, 17, 19}, {0, 40, 1, 4});
  expect_parts_give_the_whole(BatchnormMode::spatial, {3, 7}, {1, 0, 2});
  expect_parts_give_the_whole(BatchnormMode::per_activation, {9, 3, 4, 5}, {7, 1, 0, 1});
}

TEST(BatchnormParts, InferredStatisticsOfASampleLieAsTheMergeWritesThem) {
  const TensorDescriptor x(f32, {4, 2, 3, 5}, Layout::channels_last);
  const TensorDescriptor row_major(f32, {1, 2, 3, 5});
  const BatchnormMode mode = BatchnormMode::per_activation;
  EXPECT_EQ(infer(BatchnormInferenceDescriptor{.mode = mode, .x = x, .inv_std = wanted})->mean,
            row_major);
  EXPECT_EQ(infer(BatchnormGradientSumsDescriptor{.mode = mode, .x = x})->saved_mean, row_major);
}

TEST(BatchnormParts, StatisticsAreTheCountTheMeanAndTheSquares) {
  const Tensor x({f32, {4, 2}}, {1, 10, 3, 10, 5, 10, 7, 14});
  for (const Tensors& out : both(BatchnormStatisticsDescriptor{.x = x.descriptor}, {{"x", x}})) {
    EXPECT_TRUE(holds(out.at("statistics"), {4, 4, 4, 11, 20, 12}));
  }
}

TEST(BatchnormParts, OneElementInAllLeavesTheRunningStatistics) {
  const Tensor parts({f64, {2, 3, 1}}, {0, 0, 0, 1, 5, 0});
  const Tensor before = filled({f32, {1}}, 2);
  const BatchnormMergeDescriptor d{.parts = parts.descriptor,
                                   .running_mean = wanted,
                                   .running_variance = wanted,
                                   .epsilon = 0.25};
  for (const Tensors& out :
       both(d, {{"parts", parts}, {"running_mean", before}, {"running_variance", before}})) {
    EXPECT_TRUE(holds(out.at("saved_mean"), {5}));
    EXPECT_TRUE(holds(out.at("saved_inv_std"), {2}));
    EXPECT_TRUE(holds(out.at("running_mean"), {2}));
    EXPECT_TRUE(holds(out.at("running_variance"), {2}));
  }
}

}  // namespace
}  // namespace kernels::tests
