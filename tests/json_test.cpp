// The library's own format.
#include "src/document/kinds.hpp"
#include "tests/document_support.hpp"
#include "tests/random_operations.hpp"

#include <nlohmann/json.hpp>

#include <map>
#include <set>

namespace kernels::tests {
namespace {

constexpr auto invalid = StatusCode::invalid_value;
constexpr auto not_set = StatusCode::attribute_not_set;

struct Anything {
  template <class T>
  operator T() const {
    return {};
  }
};

template <class Aggregate, class... Members>
constexpr std::size_t member_count() {
  if constexpr (requires { Aggregate{Members{}..., Anything{}}; }) {
    return member_count<Aggregate, Members..., Anything>();
  }
  return sizeof...(Members);
}

/// Equality comes from the tables too, so a round trip would not miss a field that they lack.
template <class... Described>
constexpr bool tables_are_whole =
    ((member_count<Described>() == std::tuple_size_v<decltype(detail::Fields<Described>::all)>) &&
     ...);
static_assert(tables_are_whole<Activation, BlockShape, Scalars>);
static_assert(std::apply([]<class... D>(detail::Kind<D>...) { return tables_are_whole<D...>; },
                         detail::kinds));

TEST(Json, WriteThenReadIsTheIdentity) {
  std::map<std::string, std::set<std::string>> keys_of_kind;
  for_seeds(1500, [&](Random& random) {
    const Document document{.operations = {random_operation(random)},
                            .name = random.pick<std::string>({"", "net"})};
    const std::string json = to_json(document).value();
    const Result<Document> read = from_json(json);
    ASSERT_TRUE(read) << read.status() << "\n" << json;
    EXPECT_EQ(*read, document) << json;
    EXPECT_EQ(json.find('\n'), std::string::npos);

    // This parser sorts the keys.
    const auto sorted = nlohmann::json::parse(json);
    EXPECT_EQ(*from_json(sorted.dump(2)), document) << json;
    const auto& operation = sorted["operations"][0];
    for (const auto& item : operation.items()) keys_of_kind[operation["kind"]].insert(item.key());
  });

  const auto expect_every_field = [&]<class D>(detail::Kind<D> kind) {
    detail::for_each_field<D>([&](const auto& field) {
      EXPECT_TRUE(keys_of_kind[std::string(kind.name)].contains(std::string(field.name)))
          << "no " << kind.name << " had " << field.name;
    });
  };
  std::apply([&](auto... kind) { (expect_every_field(kind), ...); }, detail::kinds);
}

TEST(Json, KeepsWhatValidatesButCannotBePlanned) {
  const QuantizeDescriptor d{.x = {f32, {2, 64}},
                             .y = TensorDescriptor(f32),
                             .scale = TensorDescriptor(f32),
                             .block = {.size = 32},
                             .compute_type = f16};
  EXPECT_EQ(make_plan(d).status().code(), StatusCode::not_supported);
  const Document read = from_json(*to_json({.operations = {d}})).value();
  EXPECT_EQ(*read.operations[0].as<QuantizeDescriptor>(), d);
  EXPECT_EQ(read.operations[0].as<DequantizeDescriptor>(), nullptr);
  EXPECT_EQ(read.operations[0].as<QuantizeDescriptor>()->block.axis, std::nullopt);
  EXPECT_TRUE(refused(
      make_plan(QuantizeDescriptor{.format = BlockFormat::mxfp8, .x = d.x, .compute_type = f16})
          .status(),
      StatusCode::not_supported, "compute_type"));
}

const std::string sum = R"({"kernels_format": 1,
  "tensors": [{"uid": 1, "data_type": "f32", "dims": [2, 3]}, {"uid": 2}],
  "operations": [{"kind": "reduction", "mode": "add", "axes": [1], "x": 1, "y": 2}]})";

std::string replaced(std::string text, const std::string& old, const std::string& replacement) {
  for (std::size_t at = 0; (at = text.find(old, at)) != text.npos; at += replacement.size()) {
    text.replace(at, old.size(), replacement);
  }
  return text;
}

testing::AssertionResult refuses(const std::string& old, const std::string& replacement,
                                 StatusCode code, const std::string& words) {
  return refused(from_json(replaced(sum, old, replacement)).status(), code, words);
}

TEST(Json, ErrorsNameThePlace) {
  EXPECT_TRUE(refuses(R"("x": 1)", R"("x": 7)", invalid, "operations[0].x is 7, but no tensor"));
  EXPECT_TRUE(refuses(R"("x": 1,)", "", not_set, "operations[0].x is not set"));
  EXPECT_TRUE(refuses(R"("y": 2)", R"("y": null)", not_set, "operations[0].y is not set"));
  EXPECT_TRUE(
      refuses(R"("uid": 2)", R"("uid": 1)", invalid, "tensors[1].uid is 1, as that of tensors[0]"));
  EXPECT_TRUE(refuses(R"("uid": 2)", "", not_set, "tensors[1].uid"));
  EXPECT_TRUE(refuses(R"("y": 2)", R"("y": {"uid": 3})", invalid, "operations[0].y has a uid"));
  EXPECT_TRUE(refuses(R"("y": 2)", R"("y": "2")", invalid, "operations[0].y is \"2\""));

  EXPECT_TRUE(
      refuses("[2, 3]", "[2, 3.5]", invalid, "tensors[0].dims[1] is 3.5, but must be a whole"));
  EXPECT_TRUE(refuses("[2, 3]", "[9223372036854775808]", invalid, "tensors[0].dims[0]"));
  EXPECT_TRUE(refuses("[2, 3]", "6", invalid, "tensors[0].dims is 6, but must be a list"));
  EXPECT_TRUE(refuses("[1]", "[4294967297]", invalid, "operations[0].axes[0]"));
  EXPECT_TRUE(refuses("\"add\"", "1", invalid, "operations[0].mode is 1, but must be a string"));
  EXPECT_TRUE(refuses("add", "sum", invalid, "operations[0].mode: \"sum\" is not one of add,"));
  EXPECT_TRUE(refuses("reduction", "conv", invalid, "operations[0].kind: \"conv\""));
  EXPECT_TRUE(refuses(R"("x")", R"("indices_only": 1, "x")", invalid, "indices_only is 1"));
  EXPECT_TRUE(refuses(R"("x")", R"("alpha": "inf", "x")", invalid, "operations[0]: alpha is inf"));
  EXPECT_TRUE(refuses(R"("x")", R"("momentum": 0.5, "x")", invalid, "reduction has none"));
  EXPECT_TRUE(refuses("[1]", "[2]", invalid, "operations[0]: axes names axis 2"));

  EXPECT_TRUE(refuses("axes", "axis", invalid, "operations[0].axis is an unknown key"));
  EXPECT_TRUE(refuses("dims", "shape", invalid, "tensors[0].shape is an unknown key"));
  EXPECT_TRUE(refuses("2}],", R"(2}, {"uid": 3, "size": 1}],)", invalid, "tensors[2].size"));
  EXPECT_TRUE(refuses(R"("tensors")", R"("x": 0, "tensors")", invalid, "x is an unknown key"));
  EXPECT_TRUE(refuses(R"("uid": 2)", R"("uid": 2, "uid": 3)", invalid, "tensors[1].uid twice"));

  EXPECT_TRUE(refuses("format\": 1", R"(format": 2, "new": 0)", StatusCode::not_supported,
                      "kernels_format is 2"));
  EXPECT_TRUE(refuses("format\": 1", "format\": 0", invalid, "kernels_format is 0"));
  EXPECT_TRUE(refuses("kernels_format", "version", not_set, "kernels_format"));
  EXPECT_TRUE(refuses("[1],", "[1]", invalid, "line 3"));
  EXPECT_TRUE(refused(from_json("[]").status(), invalid, "not a JSON object"));
  EXPECT_TRUE(refused(from_json("").status(), invalid, "not JSON"));
  EXPECT_TRUE(refused(from_json(sum + std::string("\0x", 2)).status(), invalid, "zero byte"));
}

TEST(Json, MarksLineEndsAndLetterCaseMakeNoDifference) {
  const Document plain = from_json(sum).value();
  EXPECT_EQ(*from_json("\xEF\xBB\xBF" + replaced(sum, "\n", "\r\n") + "\r\n"), plain);
  EXPECT_EQ(*from_json(replaced(replaced(replaced(sum, "add", "ADD"), "f32", "F32"), "reduction",
                                "Reduction")),
            plain);
}

TEST(Json, RefusesWhatIsTooLargeOrTooDeep) {
  std::string padded = sum;
  padded.resize(std::size_t{16} << 20, ' ');
  EXPECT_TRUE(from_json(padded));
  EXPECT_TRUE(refused(from_json(padded + ' ').status(), invalid, "16 MiB"));

  // The operation's axes are the fourth level.
  const auto nested = [](std::size_t levels) {
    return std::string(levels, '[') + std::string(levels, ']');
  };
  EXPECT_TRUE(refuses("[1]", nested(61), invalid, "must be a whole number"));
  EXPECT_TRUE(refuses("[1]", nested(62), invalid, "over 64 levels"));
  EXPECT_TRUE(refuses("[1]", nested(4'000'000), invalid, "over 64 levels"));
}

TEST(Json, WritesNothingThatItCouldNotRead) {
  Document document = from_json(sum).value();
  document.name = "\xFF";
  EXPECT_TRUE(refused(to_json(document).status(), invalid, "not UTF-8"));
  document.name = std::string(std::size_t{16} << 20, 'a');
  EXPECT_TRUE(refused(to_json(document).status(), invalid, "16 MiB"));
  EXPECT_TRUE(refused(to_json({}).status(), not_set, "operations"));
  EXPECT_TRUE(refused(to_json({.operations = {ReductionDescriptor{}}}).status(), not_set, "mode"));
}

Document fixture(const std::string& name) {
  return from_json(contents_of(std::string(KERNELS_FIXTURES "/") + name)).value();
}

// The files of a released version never change, and neither do these values.

TEST(Json, ReadsVersion1Reductions) {
  const ReductionDescriptor reduction{
      .mode = ReduceMode::amax,
      .x = labelled(1, {f16, {2, 3, 4}, {12, 1, 3}}).set_name("größe"),
      .y = labelled(-2, TensorDescriptor(f32)),
      .axes = {0, -1},
      .indices = TensorDescriptor(i32),
      .nan = NanPolicy::ignore,
      .compute_type = f64,
      .name = "peak"};
  const SeqReductionDescriptor sequences{
      .mode = ReduceMode::max,
      .x = SeqTensorDescriptor(bf16, {2, 5, 8}, {1, 0, 2}, SeqMemory::packed)
               .set_lengths({5, 2})
               .set_uid(3)
               .set_name("steps"),
      .indices = labelled(9223372036854775807),
      .indices_only = true,
      .nan = NanPolicy::ignore,
      .compute_type = f32,
      .table = labelled(4),
      .name = "pool"};
  EXPECT_EQ(fixture("v1/reduction.json"),
            (Document{.operations = {{reduction, {.alpha = 0.5, .beta = -1}}, sequences},
                      .name = "reductions"}));
}

TEST(Json, ReadsVersion1Batchnorms) {
  const auto x = labelled(1, {bf16, {4, 3, 2}});
  const auto dy = labelled(2, {bf16, {4, 3, 2}});
  const auto p = labelled(3, {f32, {3}});
  const TensorDescriptor w(f32);
  const TensorDescriptor any;
  const Activation relu{.mode = ActivationMode::relu, .lower = 0.1F, .upper = inf, .slope = 0.25F};
  const auto each = BatchnormMode::per_activation;
  const std::vector<Operation> operations = {
      BatchnormInferenceDescriptor{.x = x,
                                   .scale = p,
                                   .bias = p,
                                   .mean = p,
                                   .variance = p,
                                   .residual = dy,
                                   .epsilon = 0.001,
                                   .activation = relu,
                                   .name = "eval"},
      BatchnormInferenceDescriptor{.mode = each,
                                   .x = x,
                                   .mean = w,
                                   .inv_std = w,
                                   .activation = {.mode = ActivationMode::elu, .alpha = 2}},
      {BatchnormTrainingDescriptor{.x = x,
                                   .scale = p,
                                   .bias = p,
                                   .saved_mean = w,
                                   .saved_inv_std = w,
                                   .running_mean = w,
                                   .running_variance = w,
                                   .next_running_mean = w,
                                   .next_running_variance = w,
                                   .residual = dy,
                                   .epsilon = 0,
                                   .activation = {.mode = ActivationMode::swish, .beta = 1.5}},
       {.momentum = 0.01}},
      BatchnormBackwardDescriptor{.x = x,
                                  .dy = dy,
                                  .scale = p,
                                  .bias = p,
                                  .dscale = w,
                                  .dbias = w,
                                  .residual = dy,
                                  .dresidual = any,
                                  .frozen_mean = p,
                                  .frozen_variance = p},
      BatchnormBackwardDescriptor{.x = x, .dy = dy, .frozen_mean = p, .frozen_inv_std = p},
      BatchnormBackwardDescriptor{.x = x,
                                  .dy = dy,
                                  .saved_mean = p,
                                  .saved_inv_std = p,
                                  .y = dy,
                                  .sums = TensorDescriptor(f64),
                                  .activation = relu},
      BatchnormStatisticsDescriptor{.mode = each, .x = x},
      {BatchnormMergeDescriptor{
           .parts = {f64, {2, 3, 3}}, .running_mean = w, .running_variance = w},
       {.momentum = 1}},
      BatchnormGradientSumsDescriptor{
          .x = x, .dy = dy, .saved_mean = p, .saved_inv_std = p, .dbias = w}};
  EXPECT_EQ(fixture("v1/batchnorm.json"), Document{.operations = operations});
}

TEST(Json, ReadsVersion1Quantizations) {
  const auto x = labelled(1, {bf16, {64, 128}});
  const auto codes = labelled(2, {e2m1, {64, 128}});
  const auto scale = labelled(3, TensorDescriptor(e4m3));
  const auto global = labelled(4, TensorDescriptor(f32));
  const TensorDescriptor any;
  const std::vector<Operation> operations = {
      QuantizeDescriptor{.format = BlockFormat::nvfp4,
                         .x = x,
                         .y = codes,
                         .scale = scale,
                         .scale_layout = ScaleLayout::tile128x4,
                         .computed_tensor_scale = global},
      DequantizeDescriptor{.format = BlockFormat::nvfp4,
                           .x = codes,
                           .scale = scale,
                           .scale_layout = ScaleLayout::tile128x4,
                           .tensor_scale = global,
                           .compute_type = f32,
                           .name = "back"},
      QuantizeDescriptor{.format = BlockFormat::nvfp4,
                         .x = x,
                         .tensor_scale = global,
                         .column_y = any,
                         .column_scale = any},
      QuantizeDescriptor{.format = BlockFormat::mxfp6_e3m2,
                         .x = x,
                         .block = {.size = 16, .axis = 0},
                         .transpose = true,
                         .rounding = ScaleRounding::even},
      QuantizeDescriptor{.x = x,
                         .y = TensorDescriptor(f32),
                         .scale = TensorDescriptor(f32),
                         .block = {.extents = {8, 32}},
                         .power_of_two_scale = true,
                         .compute_type = f16}};
  EXPECT_EQ(fixture("v1/quantization.json"),
            (Document{.operations = operations, .virtual_uids = {2, 3}}));
}

}  // namespace
}  // namespace kernels::tests
