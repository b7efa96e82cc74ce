// The library's own format.
#include "src/document/kinds.hpp"
#include "tests/support/document.hpp"
#include "tests/support/random_operations.hpp"

#include <nlohmann/json.hpp>

#include <map>
#include <set>

namespace kernels::tests {
namespace {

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
  for_seeds(600, [&](Random& random) {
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

const std::string sum = R"({"kernels_format": 2,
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

  EXPECT_TRUE(refuses("format\": 2", R"(format": 3, "new": 0)", StatusCode::not_supported,
                      "kernels_format is 3"));
  EXPECT_TRUE(refuses("format\": 2", "format\": 0", invalid, "kernels_format is 0"));
  EXPECT_TRUE(refuses("kernels_format", "version", not_set, "kernels_format"));
  EXPECT_TRUE(refuses("[1],", "[1]", invalid, "line 3"));
  EXPECT_TRUE(refused(from_json("[]").status(), invalid, "not a JSON object"));
  EXPECT_TRUE(refused(from_json("").status(), invalid, "not JSON"));
  EXPECT_TRUE(refused(from_json(sum + std::string("\0x", 2)).status(), invalid, "zero byte"));
}

TEST(Json, ControlCharactersAreEscapedWhereverTextComesBack) {
  // ESC, BEL, DEL and the one-character CSI.
  const std::string escaped = R"(\u001b]0;x\u0007\u007f\u009b)";
  EXPECT_TRUE(refuses("axes", escaped, invalid, escaped + " is an unknown key"));
  EXPECT_TRUE(refuses("add", escaped, invalid, escaped));

  const Document named =
      from_json(replaced(replaced(sum, R"("kind")", R"("name": ")" + escaped + R"(", "kind")"),
                         R"("uid": 1)", R"("uid": 1, "name": ")" + escaped + '"'))
          .value();
  for (const std::string& text :
       {*to_json(named), to_string(*named.operations[0].as<ReductionDescriptor>())}) {
    EXPECT_NE(text.find(escaped), text.rfind(escaped)) << text;
  }
  EXPECT_EQ(*from_json(*to_json(named)), named);
}

TEST(Json, AMessageStaysShortHoweverLongTheKey) {
  const Status status = from_json(replaced(sum, "axes", std::string(1'000'000, 'k'))).status();
  EXPECT_TRUE(refused(status, invalid, "is an unknown key"));
  EXPECT_LT(status.message().size(), 1000U);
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

}  // namespace
}  // namespace kernels::tests
