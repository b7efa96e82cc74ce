// Which way a call goes under the preload. Without a GPU, MIOpen logs a call and then fails it.
#include <dlfcn.h>

#include "tests/support/miopen.hpp"

#include <fmt/format.h>

namespace kernels::tests {
namespace {

/// As TensorFlow finds it, which bypasses a preload.
template <class Function>
Function* looked_up(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libMIOpen.so.1", RTLD_NOW), name));
}

/// A tensor's name in MIOpen's log of a call's arguments.
const std::map<std::string, std::string> logged_names = {
    {"scale", "bnScale"},
    {"bias", "bnBias"},
    {"mean", "estimatedMean"},
    {"variance", "estimatedVariance"},
    {"running_mean", "resultRunningMean"},
    {"running_variance", "resultRunningVariance"},
    {"dscale", "resultBnScaleDiff"},
    {"dbias", "resultBnBiasDiff"}};

TEST(Preloaded, ACallThatWeRunIsLoggedAndStaysHere) {
  const MiopenHandle handle;
  for (const Problem& problem : batchnorm_calls({f16, {2, 3, 4, 5}}, {}, Layout::packed)) {
    const DeviceTensors tensors(problem, tools::random_inputs(problem));
    const std::string log =
        stderr_of([&] { EXPECT_EQ(call_miopen(handle.get(), problem, tensors), success); });
    EXPECT_EQ(count_of(R"("name":"miopenBatchNormalization)", log), 1) << log;
    EXPECT_EQ(count_of("goes to MIOpen", log) + count_of("MIOpenDriver", log), 0) << log;
  }
}

TEST(Preloaded, ACallThatWeRefuseReachesMiopenOnceWithItsArguments) {
  const MiopenHandle handle;
  for (const Form form : {Form::plain, Form::v2}) {
    for (const Problem& problem : batchnorm_calls({f32, {2, 3, 4, 5}}, {}, Layout::packed)) {
      const DeviceTensors tensors(problem, tools::random_inputs(problem));
      const Tensors untouched = tensors.outputs();
      MiopenBatchnorm call(problem, form);
      call.epsilon = 1e-300;
      const std::string log = stderr_of(
          [&] { EXPECT_EQ(call.run(handle.get(), tensors.pointers()), miopenStatusUnknownError); });
      EXPECT_EQ(count_of("goes to MIOpen: epsilon", log), 1) << log;
      EXPECT_EQ(count_of("MIOpenDriver bnorm -n 2 -c 3 -H 4 -W 5", log), 1) << log;
      EXPECT_EQ(count_of("epsilon = 1e-300", log), 1) << log;
      for (const auto& [name, pointer] : tensors.pointers()) {
        if (name.starts_with("saved_")) continue;  // It logs only the first 16 arguments.
        const std::string logged = logged_names.contains(name) ? logged_names.at(name) : name;
        EXPECT_EQ(count_of(fmt::format("{} = {}", logged, pointer), log), 1) << name << log;
      }
      EXPECT_TRUE(same_bits(tensors.outputs(), untouched));
    }
  }
}

TEST(Preloaded, EachKindOfRefusalGetsMiopensOwnStatus) {
  const MiopenHandle handle;
  const Problem problem = training_of({f16, {2, 3, 4, 5}}, Activation{});
  const DeviceTensors tensors(problem, tools::random_inputs(problem));
  const auto status_with = [&](const auto& change, const tools::Pointers& pointers) {
    MiopenBatchnorm call(problem);
    change(call);
    miopenStatus_t status = success;
    const std::string log = stderr_of([&] { status = call.run(handle.get(), pointers); });
    EXPECT_EQ(count_of("goes to MIOpen", log) + count_of("MIOpenDriver", log), 2) << log;
    return status;
  };
  const auto one_element = [](MiopenBatchnorm& call) {
    call.x.set({f16, {1, 3, 1, 1}});
    call.output.set({f16, {1, 3, 1, 1}});
  };
  const auto half_statistics = [](MiopenBatchnorm& call) { call.scale.set({f16, {1, 3, 1, 1}}); };
  EXPECT_EQ(status_with(one_element, tensors.pointers()), miopenStatusUnknownError);
  EXPECT_EQ(status_with(half_statistics, tensors.pointers()), miopenStatusNotImplemented);
  EXPECT_EQ(status_with([](MiopenBatchnorm& /*call*/) {}, {}), bad_parameter);
}

TEST(Preloaded, ACallerThatLooksMiopenUpIsServedThroughTheV2Form) {
  auto* const train = looked_up<decltype(miopenBatchNormalizationForwardTraining)>(
      "miopenBatchNormalizationForwardTraining");
  ASSERT_NE(train, &miopenBatchNormalizationForwardTraining);

  const Problem problem = training_of({f16, {8, 16, 28, 28}, Layout::channels_last}, Activation{});
  const Tensors inputs = tools::random_inputs(problem);
  const DeviceTensors tensors(problem, inputs);
  const tools::Pointers& at = tensors.pointers();
  MiopenBatchnorm c(problem);
  // Its handles are destroyed unseen, and must not leak.
  std::vector<miopenHandle_t> handles(3);
  std::vector<std::size_t> free_bytes;
  for (miopenHandle_t& handle : handles) {
    ASSERT_EQ(looked_up<decltype(miopenCreate)>("miopenCreate")(&handle), success);
    EXPECT_EQ(train(handle, c.mode, &c.alpha, &c.beta, c.x.get(), at.at("x"), c.output.get(),
                    at.at("y"), c.scale.get(), at.at("scale"), at.at("bias"), 0, nullptr, nullptr,
                    c.epsilon, at.at("saved_mean"), at.at("saved_inv_std")),
              success);
    free_bytes.push_back(tools::free_device_bytes());
  }
  EXPECT_EQ(check(problem, inputs, tensors.outputs()).mismatch, "");
  EXPECT_EQ(free_bytes.front(), free_bytes.back());
  for (miopenHandle_t handle : handles)
    EXPECT_EQ(looked_up<decltype(miopenDestroy)>("miopenDestroy")(handle), success);
}

}  // namespace
}  // namespace kernels::tests
