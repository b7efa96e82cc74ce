// The pointers, workspaces and scalars that execute refuses.
#include "tests/core/samples.hpp"

namespace kernels::tests {
namespace {

TEST(Arguments, ARefusedCallWritesNothing) {
  const Problem training(BatchnormTrainingDescriptor{
      .x = {f32, {20'000, 2}}, .scale = wanted, .saved_mean = wanted, .saved_inv_std = wanted});
  for (const Problem& problem :
       {Problem(ReductionDescriptor{
            .mode = max, .x = {f32, {100'000}}, .axes = {0}, .indices = wanted}),
        Problem(SeqReductionDescriptor{.mode = add, .x = {f32, {2, 3, 4}}}), training,
        Problem(BatchnormBackwardDescriptor{.x = image, .dscale = wanted}),
        Problem(QuantizeDescriptor{.format = BlockFormat::mxfp4, .x = image})}) {
    const tools::DeviceTensors tensors(problem, tools::random_inputs(problem));
    const Workspace workspace = tensors.workspace();
    const auto with = [&](const std::string& name, void* pointer) {
      tools::Pointers pointers = tensors.pointers();
      pointers[name] = pointer;
      return problem.execute(pointers, workspace, nullptr);
    };
    for (const auto& [name, pointer] : tensors.pointers())
      EXPECT_TRUE(refused(with(name, nullptr), invalid, name + " is null"));
    EXPECT_TRUE(refused(with("x", static_cast<char*>(tensors.pointers().at("x")) + 1), invalid,
                        "not aligned"));
    if (problem.as<BatchnormTrainingDescriptor>() != nullptr) {
      EXPECT_TRUE(refused(with("bias", tensors.pointers().at("scale")), invalid, "bias is given"));
      EXPECT_GT(workspace.bytes, 0U);
    }
    if (workspace.bytes > 0) {
      EXPECT_TRUE(refused(
          problem.execute(tensors.pointers(), {workspace.data, workspace.bytes - 1}, nullptr),
          invalid, "workspace.bytes"));
      EXPECT_TRUE(refused(problem.execute(tensors.pointers(), {nullptr, workspace.bytes}, nullptr),
                          invalid, "workspace.data"));
    }
    for (const auto& [name, output] : tensors.outputs())
      EXPECT_EQ(output.bytes, Bytes(output.bytes.size(), tools::poison)) << name;
  }
}

TEST(Arguments, AlphaAndBetaMustBeFiniteInTheArithmetic) {
  const ReductionDescriptor d{.mode = add, .x = {f32, {1}}, .axes = {0}};
  const float x = 0;
  float y = 7;
  EXPECT_TRUE(refused(reference::run(d, {.x = &x, .y = &y, .alpha = 1e39}), invalid, "alpha"));
  EXPECT_TRUE(refused(make_plan(d)->execute({.x = &x, .y = &y, .beta = nan}), invalid, "beta"));
  EXPECT_EQ(y, 7);

  ReductionDescriptor in_f64 = d;
  in_f64.compute_type = f64;
  const Problem problem(in_f64, {.alpha = 1e39});
  for (const Tensors& out : both(problem, {{"x", filled(d.x, 0x1p-100)}})) {
    EXPECT_TRUE(holds(out.at("y"), {7.888609e8}, 1e-6));
  }
}

}  // namespace
}  // namespace kernels::tests
