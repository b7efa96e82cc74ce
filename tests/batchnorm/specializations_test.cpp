// The fast paths take only a network's usual layers, which random settings seldom come to.
#include "tests/support/batchnorm.hpp"

#include <regex>
#include <set>

namespace kernels::tests {
namespace {

const char* const prefer_registers =
    "min_register_cached_packs=1,second_pass_percent=400,small_percent=0";

/// The schedule without its sizes, except for those that are 1.
std::string kernels_of(const Problem& problem) {
  static const std::regex size("[0-9]{2,}|[2-9]");
  return std::regex_replace(problem.schedule(), size, "N");
}

TEST(BatchnormSpecializations, EveryFastPath) {
  const int64_t units = platform::facts_of(platform::current_device()).compute_units;
  if (tools::emulated && units > 4)
    GTEST_SKIP() << "This takes too long on a large emulated device.";

  for (const DataType type : {f16, bf16, f32}) {
    int unaligned = 0;
    std::set<std::string> checked;
    const int64_t step = 4096 * 8 / bits_of(type);
    // Tiles of one channel and of several, aligned and unaligned.
    for (const auto& [channels, plane] : {std::pair{1, 1024}, {1, 1001}, {256, 1}, {10, 49}}) {
      // A tile in registers for each compute unit, and then one tile that is split.
      const int64_t samples = 10 * step / (channels * plane);
      for (const auto& [dims, settings] :
           {std::pair{Dims{samples, units * channels, plane}, prefer_registers},
            {Dims{2 * samples + 1, channels, plane}, always_split},
            {Dims{2 * samples + 1, channels, plane}, prefer_register_stages}}) {
        const BatchnormTuning tuning(settings);
        for (const Activation& activation : {relu, swish}) {
          const TensorDescriptor x(type, dims);
          std::vector<Problem> problems = {inference_of(x, activation)};
          for (const bool waits : {false, true}) {
            problems.push_back({training_of(x, activation), {}, {.blocks_may_wait = waits}});
            problems.push_back({backward_of(x, activation), {}, {.blocks_may_wait = waits}});
          }
          for (const Problem& problem : problems) {
            if (checked.insert(kernels_of(problem)).second)
              run_checked(problem, tools::random_inputs(problem));
            const bool is_relu = activation == relu;
            // Odd planes leave the choice of an alignment to the tiling.
            if (plane % 2 == 0 || channels == 256) {
              EXPECT_TRUE(scheduled_as(problem, is_relu ? "relu_aligned" : "swish_aligned"));
            }
            if (is_relu) {
              EXPECT_FALSE(scheduled_as(problem, "generic"));
            }
            unaligned += scheduled_as(problem, "relu_unaligned") ? 1 : 0;
          }
        }
      }
    }
    EXPECT_GE(unaligned, 10) << type;
  }
}

TEST(BatchnormSpecializations, WithoutAnActivationTheResidualsGradientIsDy) {
  const BatchnormTuning tuning("small_percent=0");
  BatchnormBackwardDescriptor d = backward_of({f16, {4, 16, 10, 10}}, {});
  d.dresidual = wanted;
  BatchnormBackwardDescriptor given_sums = d;
  given_sums.dscale = given_sums.dbias = std::nullopt;
  given_sums.sums = wanted;
  for (const Problem& problem : {Problem(d), Problem(given_sums)}) {
    const Tensors inputs = tools::random_inputs(problem);
    for (const Placement& placement : {Placement{}, Placement{.shifts = {{"dy", 1}}}}) {
      EXPECT_TRUE(
          holds(run_checked(problem, inputs, placement).at("dresidual"), inputs.at("dy").values()));
    }
  }
}

TEST(BatchnormSpecializations, EveryGenericKernelWithRegisterStages) {
  if (!platform::facts_of(platform::current_device()).has_async_copy)
    GTEST_SKIP() << "This device has no asynchronous copies.";
  const BatchnormTuning tuning(prefer_register_stages);
  const Activation relu6{.mode = ActivationMode::relu, .upper = 6};
  const PlanOptions waits{.blocks_may_wait = true};
  for (const DataType type : {f16, bf16, f32}) {
    const TensorDescriptor x(type, {1000, 64});
    for (const Problem& problem :
         {Problem(training_of(x, relu6), {}, waits), Problem(backward_of(x, relu6), {}, waits)}) {
      EXPECT_TRUE(scheduled_as(problem, "generic"));
      EXPECT_TRUE(scheduled_as(problem, "more in registers"));
      run_checked(problem, tools::random_inputs(problem));
    }
  }
}

TEST(BatchnormSpecializations, EveryPassWithStrides) {
  const BatchnormTuning tuning("small_percent=0");
  for (const DataType type : {f16, bf16, f32}) {
    // Tiles of one channel, and of several.
    for (const Dims& dims : {Dims{2, 2, 3000}, Dims{100, 32, 1}}) {
      Dims strides = TensorDescriptor(type, dims).strides();
      for (int64_t& stride : strides) stride *= 2;
      const TensorDescriptor x(type, dims, strides);
      BatchnormBackwardDescriptor given_sums = backward_of(x);
      given_sums.dscale = given_sums.dbias = std::nullopt;
      given_sums.sums = wanted;
      for (const Problem& problem :
           std::vector<Problem>{inference_of(x), training_of(x), backward_of(x), given_sums}) {
        EXPECT_TRUE(scheduled_as(problem, "x strided"));
        run_checked(problem, tools::random_inputs(problem));
      }
    }
  }
}

}  // namespace
}  // namespace kernels::tests
