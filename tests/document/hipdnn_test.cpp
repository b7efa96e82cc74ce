// hipDNN's graphs, built here with the keys that it writes.
#include "tests/support/document.hpp"

#include <nlohmann/json.hpp>

namespace kernels::tests {
namespace {

using Json = nlohmann::json;

Json with_suffixes(const Json& uids) {
  Json keys = Json::object();
  for (const auto& [name, uid] : uids.items()) keys[name + "_tensor_uid"] = uid;
  return keys;
}

Json node(const std::string& type, const Json& inputs, const Json& outputs,
          Json settings = Json::object()) {
  settings.update({{"name", "n"},
                   {"type", type},
                   {"compute_data_type", "float"},
                   {"inputs", with_suffixes(inputs)},
                   {"outputs", with_suffixes(outputs)}});
  return settings;
}

Json pointwise(const std::string& operation, int in_0, const Json& in_1, int out,
               const Json& parameters = Json::object()) {
  Json made = node("PointwiseAttributes",
                   {{"in_0", in_0}, {"in_1", in_1}, {"in_2", nullptr}, {"axis", nullptr}},
                   {{"out_0", out}});
  made["inputs"].update({{"operation", operation},
                         {"relu_lower_clip", nullptr},
                         {"relu_upper_clip", nullptr},
                         {"relu_lower_clip_slope", nullptr},
                         {"swish_beta", nullptr},
                         {"elu_alpha", nullptr},
                         {"softplus_beta", nullptr}});
  made["inputs"].update(parameters);
  return made;
}

Json reduction(int in, int out, const std::string& mode) {
  return {{"name", "r"},
          {"type", "ReductionAttributes"},
          {"compute_data_type", "unset"},
          {"mode", mode},
          {"in_tensor_uid", in},
          {"out_tensor_uid", out},
          {"is_deterministic", true}};
}

/// Tensors 1 to 9 are data, 10 to 19 virtual data, and 20 to 29 have one value per channel.
class Hipdnn : public testing::Test {
 protected:
  Hipdnn() {
    for (int uid = 1; uid < 30; ++uid) {
      add(uid, uid < 20 ? "unset" : "float", uid < 20 ? Dims{2, 2, 1} : Dims{1, 2, 1})["virtual"] =
          uid / 10 == 1;
    }
    add(30, "double", {1}).update({{"value_type", "Float64Value"}, {"value", 3.0}});
    add(31, "float", {1}).update({{"value_type", "Float32Value"}, {"value", 0.5}});
  }

  Json& add(int uid, const std::string& type, const Dims& dims) {
    return tensors.emplace_back(Json{{"uid", uid},
                                     {"name", ""},
                                     {"data_type", type},
                                     {"dims", dims},
                                     {"strides", TensorDescriptor(f32, dims).strides()},
                                     {"virtual", false}});
  }

  Result<Document> load(const std::vector<Json>& nodes, Json root = Json::object()) const {
    root.update({{"name", "graph"},
                 {"compute_data_type", "float"},
                 {"io_data_type", "half"},
                 {"intermediate_data_type", "float"},
                 {"tensors", tensors},
                 {"nodes", nodes}});
    return from_json(root.dump());
  }

  static Json inference(int y) {
    return node("BatchnormInferenceAttributes",
                {{"x", 1}, {"mean", 20}, {"inv_variance", 21}, {"scale", 22}, {"bias", 23}},
                {{"y", y}});
  }

  static Json backward(int dy, int x = 1) {
    return node("BatchnormBackwardAttributes",
                {{"dy", dy},
                 {"x", x},
                 {"mean", 20},
                 {"inv_variance", 21},
                 {"scale", 22},
                 {"peer_stats", Json::array()}},
                {{"dx", 3}, {"dscale", 24}, {"dbias", 25}});
  }

  Json tensors = Json::array();
  /// Both channels have the variance 1, and z is {-1, -1, 3, 5}.
  std::map<int64_t, Values> inputs = {{1, {1, 10, 3, 12}}, {2, {1, 2, 3, 4}}, {20, {2, 11}},
                                      {21, {1, 1}},        {22, {2, 3}},      {23, {1, 2}}};
};

TEST_F(Hipdnn, InferenceAndItsActivationAreOneOperation) {
  const Document document =
      load({inference(10),
            pointwise("relu_fwd", 10, nullptr, 3, {{"relu_upper_clip", 4.0}, {"elu_alpha", 1.0}})})
          .value();
  ASSERT_EQ(document.operations.size(), 1U);
  EXPECT_EQ(document.name, "graph");
  EXPECT_TRUE(document.virtual_uids.empty());
  EXPECT_EQ(document.operations[0].as<BatchnormInferenceDescriptor>()->y.data_type(), f16);
  EXPECT_EQ(*from_json(*to_json(document)), document);
  const DocumentRun run(document, inputs);
  ASSERT_TRUE(run.execute());
  EXPECT_TRUE(holds(run.result(3), {0, 0, 3, 4}));
}

TEST_F(Hipdnn, AnAddedTensorIsTheResidual) {
  const Json layer =
      node("BatchnormInferenceAttributesVarianceExt",
           {{"x", 1}, {"mean", 20}, {"variance", 21}, {"scale", 22}, {"bias", 23}, {"epsilon", 30}},
           {{"y", 10}});
  const DocumentRun run(
      *load({layer, pointwise("add", 2, 10, 11), pointwise("abs", 11, nullptr, 3)}), inputs);
  EXPECT_EQ(run.plan.descriptor().operations.size(), 1U);
  ASSERT_TRUE(run.execute());
  EXPECT_TRUE(holds(run.result(3), {1, 2.5, 5, 7.5}));
}

TEST_F(Hipdnn, TrainingTakesEpsilonAndMomentumFromTheGraph) {
  for (const int next_mean : {26, 20}) {
    const Json layer = node("BatchnormAttributes",
                            {{"x", 1},
                             {"scale", 22},
                             {"bias", 23},
                             {"epsilon", 30},
                             {"momentum", 31},
                             {"peer_stats", Json::array()},
                             {"prev_running_mean", 20},
                             {"prev_running_variance", 21}},
                            {{"y", 10},
                             {"mean", 24},
                             {"inv_variance", 25},
                             {"next_running_mean", next_mean},
                             {"next_running_variance", next_mean + 1}});
    const DocumentRun run(
        *load({layer, pointwise("relu_fwd", 10, nullptr, 3, {{"relu_lower_clip", 0.25}})}), inputs);
    ASSERT_TRUE(run.execute());
    EXPECT_TRUE(holds(run.result(3), {0.25, 0.5, 2, 3.5}));
    EXPECT_TRUE(holds(run.result(25), {0.5, 0.5}, 1e-6));
    EXPECT_TRUE(holds(run.result(next_mean + 1), {1.5, 1.5}, 1e-6));
  }
}

TEST_F(Hipdnn, TheThreeNodesOfABackwardPassAreOneOperation) {
  for (const Json& gradient :
       {pointwise("relu_bwd", 10, 2, 11), pointwise("relu_bwd", 2, 10, 11)}) {
    const DocumentRun run(*load({inference(10), gradient, backward(11)}), inputs);
    EXPECT_EQ(run.plan.descriptor().operations.size(), 1U);
    ASSERT_TRUE(run.execute());
    EXPECT_TRUE(holds(run.result(25), {3, 4}));
  }
  const DocumentRun alone(*load({backward(2)}), inputs);
  ASSERT_TRUE(alone.execute());
  EXPECT_TRUE(holds(alone.result(25), {4, 6}));
}

TEST_F(Hipdnn, QuantizationsAndReductionsPassVirtualTensors) {
  add(40, "fp8_e4m3", {2, 2, 1})["virtual"] = true;
  add(41, "fp8_e8m0", {2, 1, 1});
  const Document document =
      load({node("BlockScaleQuantizeAttributes", {{"x", 1}}, {{"y", 40}, {"scale", 41}},
                 {{"block_size", 2}, {"axis", 1}, {"transpose", false}}),
            node("BlockScaleDequantizeAttributes", {{"x", 40}, {"scale", 41}}, {{"y", 10}},
                 {{"block_size", {2, 1}}, {"is_negative_scale", false}}),
            reduction(10, 24, "MUL_NO_ZEROS")})
          .value();
  EXPECT_EQ(document.virtual_uids, (std::vector<int64_t>{40, 10}));
  EXPECT_EQ(document.operations[2].as<ReductionDescriptor>()->compute_type, f32);
  const DocumentRun run(document, inputs);
  ASSERT_TRUE(run.execute());
  EXPECT_TRUE(holds(run.result(24), {3, 120}));
}

TEST_F(Hipdnn, AReductionMayRepeatItsUidsAndComputeInIntegers) {
  add(40, "int32", {2, 2, 1});
  Json sum = reduction(40, 24, "add");
  sum.update({{"compute_data_type", "int32"},
              {"inputs", {{"in_tensor_uid", 40}}},
              {"outputs", {{"out_tensor_uid", 24}}}});
  EXPECT_EQ(load({sum})->operations[0].as<ReductionDescriptor>()->compute_type, f64);
  sum["in_tensor_uid"] = 1;
  EXPECT_TRUE(
      refused(load({sum}).status(), StatusCode::invalid_value, "nodes[0].in_tensor_uid is 1"));
}

TEST_F(Hipdnn, AReductionMayHaveItsModeAmongItsAttributes) {
  Json sum = reduction(1, 24, "ADD");
  const Document plain = load({sum}).value();
  sum.erase("mode");
  sum["attributes"] = {{"mode", "ADD"}};
  EXPECT_EQ(load({sum}).value(), plain);
  sum["attributes"]["keep_dims"] = true;
  EXPECT_TRUE(refused(load({sum}).status(), unsupported, "attributes.keep_dims"));
}

TEST_F(Hipdnn, AnUnknownKeyAtTheRootIsNotSupported) {
  const Json sum = reduction(1, 24, "add");
  EXPECT_TRUE(refused(load({sum}, {{"is_override_shape_enabled", true}}).status(), unsupported,
                      "is_override_shape_enabled"));
  EXPECT_TRUE(load({sum}, {{"is_override_shape_enabled", false}, {"preferred_engine_id", 7}}));
}

TEST_F(Hipdnn, OtherGraphsAreNotSupported) {
  const auto refuses = [&](const std::vector<Json>& nodes, const std::string& words) {
    return refused(load(nodes).status(), unsupported, words);
  };
  const Json relu = pointwise("relu_fwd", 10, nullptr, 3);
  EXPECT_TRUE(refuses({inference(2), node("ConvolutionFwdAttributes", {{"x", 2}}, {{"y", 3}})},
                      "nodes[1] (ConvolutionFwdAttributes \"n\")"));
  EXPECT_TRUE(refuses({pointwise("relu_fwd", 1, nullptr, 3)}, "nodes[0] (PointwiseAttributes"));
  EXPECT_TRUE(refuses({inference(2), pointwise("relu_fwd", 2, nullptr, 3)}, "nodes[1] (Pointwise"));
  EXPECT_TRUE(refuses({inference(10), relu, reduction(10, 24, "add")}, "nodes[1] (Pointwise"));
  EXPECT_TRUE(refuses({inference(10), pointwise("exp", 10, nullptr, 3)}, "operation is \"exp\""));
  EXPECT_TRUE(refuses({inference(10), pointwise("add", 10, 24, 3)}, "dims are not x's"));
  EXPECT_TRUE(refuses({relu, inference(10)}, "which a later node writes"));
  EXPECT_TRUE(
      refuses({inference(10), pointwise("relu_bwd", 10, 2, 11), backward(11, 4)}, "the same x"));

  Json synchronized = backward(2);
  synchronized["inputs"]["peer_stats_tensor_uid"] = {26};
  EXPECT_TRUE(refuses({synchronized}, "nodes[0].inputs.peer_stats_tensor_uid is set"));
  EXPECT_TRUE(refuses({node("BlockScaleDequantizeAttributes", {{"x", 1}, {"scale", 20}}, {{"y", 2}},
                            {{"block_size", {2}}, {"is_negative_scale", true}})},
                      "is_negative_scale"));
  EXPECT_TRUE(refuses({node("BatchnormAttributes",
                            {{"x", 1}, {"scale", 22}, {"bias", 23}, {"epsilon", 24}}, {{"y", 2}})},
                      "epsilon is given at run time"));
  add(41, "double", {2, 2, 1});
  Json in_doubles = inference(2);
  in_doubles["inputs"]["x_tensor_uid"] = 41;
  EXPECT_TRUE(refuses({in_doubles}, "x has the type f64"));
  add(40, "int4", {2, 2, 1});
  EXPECT_TRUE(refuses({reduction(40, 24, "add")}, "\"int4\""));
}

TEST_F(Hipdnn, MistakesNameTheNode) {
  EXPECT_TRUE(refused(load({inference(77)}).status(), StatusCode::invalid_value,
                      "nodes[0].outputs.y_tensor_uid is 77"));
  EXPECT_TRUE(refused(load({reduction(1, 24, "not_set")}).status(), StatusCode::attribute_not_set,
                      "nodes[0].mode"));
  EXPECT_TRUE(refused(load({reduction(1, 2, "add")}).status(), StatusCode::invalid_value,
                      "nodes[0] (ReductionAttributes \"r\"): y has x's own dims"));
  Json named = reduction(1, 2, "add");
  named["name"] = "\x1B[2J\a";
  EXPECT_TRUE(refused(load({named}).status(), StatusCode::invalid_value, R"(\u001b[2J\u0007)"));
}

}  // namespace
}  // namespace kernels::tests
